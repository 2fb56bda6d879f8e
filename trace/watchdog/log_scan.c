#include "trace/watchdog/log_scan.h"

#include <ctype.h>
#include <pthread.h>

#include "base/limits.h"
#include "trace/text/log_prefix.h"
#include "trace/text/rank_word.h"

/* Past this, the older half is dropped. An attempt has about ten for each rank. */
#define MAX_FACTS 1000000
#define MAX_LISTED_RANKS (4 * MAX_RANKS)
#define MAX_WRITERS 200000
#define LONGEST_NAME 400
/* A label far above all before it is rather a process id, a year or a step. */
#define MAX_TASK_LEAP 256

#define SLOT_BITS 13
#define MAX_PHRASES 128

/* The phrases by a hash of their first four bytes, so that a line is searched once for them all. */
static struct {
    uint8_t first[1 << SLOT_BITS], next[MAX_PHRASES]; /* numbers from 1, or 0 */
    const struct phrase *phrases[MAX_PHRASES];
} index_of_phrases;

static size_t slot_of(const char *bytes)
{
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return (uint32_t)((uint64_t)word * 0x9e3779b1) >> (32 - SLOT_BITS);
}

static void index_phrases(void)
{
    const struct phrase *tables[] = {torch_phrases, launcher_phrases, traceback_phrases};
    uint8_t number = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct phrase *phrase = tables[i]; phrase->pattern; phrase++) {
            uint8_t *link = &index_of_phrases.first[slot_of(phrase->pattern)];
            while (*link)
                link = &index_of_phrases.next[*link];
            if (++number == MAX_PHRASES)
                abort();
            index_of_phrases.phrases[ *link = number] = phrase;
        }
    }
}

/* srun's "3: " and MPICH's "[3] ". Line numbers look alike, and are told apart later. */
static int take_bare_task(struct text *line)
{
    struct captures found;
    struct text rest = *line;
    if (!(pattern_take(&rest, " #:", &found) || pattern_take(&rest, "[#]", &found)) ||
        (rest.length && isdigit((unsigned char)rest.bytes[0])))
        return -1;
    *line = text_after(rest, text_starts(rest, " "));
    return rank_or_none(found.numbers[0]);
}

static void find_labels(struct log_scan *scan)
{
    if (scan->has_labels)
        return;
    struct text rest = scan->line;
    int task = take_bare_task(&rest);
    struct log_prefix prefix = log_labels_take(&rest);
    task = prefix.task >= 0 ? prefix.task : task;
    task = rank_or_none(task >= 0 ? task : scan->lines.writer.rank);
    if (!scan->lines.continues || task >= 0)
        scan->labels.task = task >= 0 ? task : scan->task_of_file;
    if (!scan->lines.continues || prefix.local >= 0)
        scan->labels.local = prefix.local;
    if (rest.length < scan->body.length)
        scan->body = rest;
    scan->has_labels = true;
}

struct open_block *log_scan_block(struct log_scan *scan, bool with_rank)
{
    find_labels(scan);
    const struct log_fact *labels = &scan->labels;
    /* So many labels are line numbers. */
    size_t index = scan->blocks.count >= MAX_WRITERS ? 0
                   : with_rank && labels->rank >= 0
                       ? KEY_INDEX(&scan->block_keys, labels->rank)
                       : KEY_INDEX(&scan->block_keys, labels->task, labels->local);
    if (index >= scan->blocks.count)
        index = VEC_PUSH(scan->blocks, (struct open_block){.exit = log_fact_empty()});
    return &scan->blocks.items[index];
}

struct log_fact log_scan_begin(struct log_scan *scan, enum fact_kind kind)
{
    find_labels(scan);
    struct log_fact fact = scan->heading;
    scan->heading = log_fact_empty();
    fact.kind = kind;
    fact.task = scan->labels.task;
    fact.local = scan->labels.local;
    return fact;
}

static void drop_older_half(struct log_scan *scan)
{
    fact_vec *facts = &scan->file->facts;
    size_t half = facts->count / 2;
    facts->count -= half;
    memmove(facts->items, facts->items + half, facts->count * sizeof *facts->items);
    scan->dropped += half;
    scan->untimed = scan->untimed > half ? scan->untimed - half : 0;
}

void log_scan_add(struct log_scan *scan, struct log_fact fact)
{
    if (scan->file->facts.count >= MAX_FACTS)
        drop_older_half(scan);
    fact.line = scan->lines.number;
    if (fact.has_own_time)
        scan->stamp.start = min64(scan->stamp.start, fact_start(&fact));
    else
        fact.time = scan->file->times.end;
    VEC_PUSH(scan->file->facts, fact);
    if (!fact_is_failure(&fact))
        return;
    scan->highest_rank = scan->largest_size = -1;
    /* Any program may print a traceback, or be run by Slurm. */
    scan->has_failure |= (fact.kind != FACT_EXCEPTION && fact.kind != FACT_EXIT) ||
                         fact.rank >= 0 || fact.index >= 0 || fact.role >= EXCEPTION_TRANSPORT;
}

void log_scan_add_each(struct log_scan *scan, struct text list, struct log_fact *fact, int *field)
{
    int_vec ranks = {0};
    byte_vec packed = {0};
    for (size_t i = 0; i < list.length; i++)
        if (list.bytes[i] != ' ')
            VEC_PUSH(packed, list.bytes[i]);
    bool is_list = rank_list_parse(text_in(&packed), &ranks);
    scan->listed += ranks.count;
    if (scan->listed > MAX_LISTED_RANKS)
        input_refuse(&scan->lines.input, "its launcher's lines list over four million ranks");
    for (size_t i = 0; is_list && scan->listed <= MAX_LISTED_RANKS && i < ranks.count; i++) {
        if ((*field = rank_or_none(ranks.items[i])) >= 0)
            log_scan_add(scan, *fact);
    }
    VEC_FREE(ranks);
    VEC_FREE(packed);
}

uint32_t log_scan_name(struct log_scan *scan, struct text name)
{
    struct stacks *stacks = &scan->file->stacks;
    name.length = name.length < LONGEST_NAME ? name.length : LONGEST_NAME;
    while (name.length && name.bytes[name.length - 1] == ' ')
        name.length--;
    if (names_are_too_many(names_count(&stacks->names) + stacks->frames.count,
                           stacks->names.bytes.count))
        input_refuse(&scan->lines.input, TOO_MANY_NAMES);
    return stacks_intern(stacks, name);
}

void log_scan_set_time(struct log_scan *scan, const int64_t month_day_and_time[5])
{
    static const int days_before[] = {0, 31, 60, 91, 121, 152, 182, 213, 244, 274, 305, 335};
    static const int highest[] = {12, 31, 23, 59, 60};
    const int64_t *part = month_day_and_time;
    for (size_t i = 0; i < COUNT_OF(highest); i++)
        if (part[i] < (i < 2) || part[i] > highest[i])
            return;
    int64_t day = days_before[part[0] - 1] + part[1];
    int64_t time = (((day * 24 + part[2]) * 60 + part[3]) * 60 + part[4]) * SECOND;
    scan->heading.time = time;
    scan->heading.has_own_time = true;
    scan->stamp = (struct interval){time, time};
}

void log_scan_note_rank(struct log_scan *scan, int rank)
{
    if (rank <= scan->highest_rank)
        return;
    struct log_fact fact = log_fact_empty();
    fact.kind = FACT_RANK;
    fact.rank = scan->highest_rank = rank;
    log_scan_add(scan, fact);
}

void log_scan_note_cut(struct log_scan *scan)
{
    if (!scan->cut_lines++)
        scan->first_cut_line = scan->lines.number;
}

/* A rank's own words are followed closely by a line with a time, or else by a wait for that rank.
 * A launcher's words follow what it has seen. */
static void pass_time_back(struct log_scan *scan)
{
    struct log_file *file = scan->file;
    for (; scan->untimed < file->facts.count; scan->untimed++) {
        struct log_fact *fact = &file->facts.items[scan->untimed];
        if (!fact->has_own_time && (fact->kind <= FACT_EXCEPTION || fact->time == UNKNOWN))
            fact->time = max64(fact->time, scan->stamp.start);
    }
    if (file->times.start == UNKNOWN)
        file->times.start = scan->stamp.end;
    file->times.end = scan->stamp.end;
}

/* Returns how much of the line is done with. */
static size_t try_phrases(struct log_scan *scan, size_t at, uint8_t number)
{
    for (; number; number = index_of_phrases.next[number]) {
        const struct phrase *phrase = index_of_phrases.phrases[number];
        struct captures found;
        scan->rest = text_after(scan->line, at);
        scan->phrase = scan->rest.bytes;
        if (memcmp(scan->phrase, phrase->pattern, 4) == 0 &&
            pattern_take(&scan->rest, phrase->pattern, &found)) {
            phrase->take(scan, &found);
            return scan->line.length - scan->rest.length;
        }
    }
    return at + 1;
}

/* A rank that prints only its losses is one of the job all the same. */
static void note_task(struct log_scan *scan)
{
    char first = scan->line.length ? scan->line.bytes[0] : 0;
    if (first != '[' && first != ' ' && !isdigit((unsigned char)first))
        return;
    find_labels(scan);
    int task = scan->labels.task;
    if (task <= scan->highest_task || task > scan->highest_task + MAX_TASK_LEAP)
        return;
    struct log_fact fact = log_fact_empty();
    fact.kind = FACT_RANK;
    fact.task = scan->highest_task = task;
    log_scan_add(scan, fact);
}

static void scan_line(struct log_scan *scan, struct text line)
{
    scan->line = scan->body = line;
    scan->labels.rank = -1;
    scan->has_labels = scan->has_opened_block = false;
    scan->heading = log_fact_empty();
    scan->stamp.end = UNKNOWN;
    for (size_t at = 0; at + 4 <= line.length;) {
        uint8_t number = index_of_phrases.first[slot_of(line.bytes + at)];
        at = number ? try_phrases(scan, at, number) : at + 1;
    }
    scan->line_is_open = scan->lines.of_file.is_in_line && !scan->lines.of_file.after_return;
    /* What follows a progress bar's carriage return is by the same writer. */
    if (scan->lines.of_file.is_in_line)
        find_labels(scan);
    if (scan->open_blocks && !scan->has_opened_block)
        log_scan_continue_block(scan);
    note_task(scan);
    if (scan->stamp.end != UNKNOWN)
        pass_time_back(scan);
}

static void warn_of_damage(const struct log_scan *scan, const char *path, string_vec *warnings)
{
    const struct log_lines *lines = &scan->lines;
    bool ends_early = scan->line_is_open && !lines->has_records && !lines->is_notebook;
    if (scan->cut_lines)
        WARN(warnings, "%s:%zu: a message about a failure is cut or garbled (%zu in all).", path,
             scan->first_cut_line, scan->cut_lines);
    else if (ends_early && scan->has_failure)
        WARN(warnings, "%s: it ends in the middle of a line, so it may be cut short.", path);
    if (scan->dropped)
        WARN(warnings, "%s: it tells of too many failures; those before line %zu were left out.",
             path, scan->file->facts.items->line);
}

static bool scan_lines(struct log_scan *scan, const char *path, bool stops_at_failure,
                       string_vec *warnings, struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, index_phrases);
    struct log_file *file = scan->file;
    *file = (struct log_file){.times = {UNKNOWN, UNKNOWN}};
    stacks_intern(&file->stacks, text_of(""));
    if (!log_lines_open(&scan->lines, path, error))
        return false;
    scan->task_of_file = rank_or_none(rank_in_name(path));
    scan->labels = log_fact_empty();
    scan->highest_rank = scan->largest_size = -1;
    log_scan_note_rank(scan, scan->task_of_file);
    for (struct text line;
         !(stops_at_failure && scan->has_failure) && log_lines_next(&scan->lines, &line);)
        scan_line(scan, line);
    VEC_EACH (block, scan->blocks) {
        log_scan_close_block(scan, block);
        VEC_FREE(block->frames);
    }
    for (size_t i = scan->untimed; i < file->facts.count; i++)
        file->facts.items[i].is_floating = true;
    warn_of_damage(scan, path, warnings);
    VEC_FREE(scan->blocks);
    names_free(&scan->frame_keys);
    names_free(&scan->block_keys);
    names_free(&scan->reports);
    return log_lines_close(&scan->lines, path, warnings, error);
}

bool log_scan_file(const char *path, struct log_file *file, string_vec *warnings,
                   struct error *error)
{
    return scan_lines(&(struct log_scan){.file = file}, path, false, warnings, error);
}

bool log_scan_finds_failure(const char *path)
{
    struct log_file file;
    struct log_scan scan = {.file = &file};
    string_vec warnings = {0};
    scan_lines(&scan, path, true, &warnings, &(struct error){0});
    string_vec_free(&warnings);
    log_file_free(&file);
    return scan.has_failure || scan.cut_lines;
}
