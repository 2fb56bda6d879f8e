#include "trace/watchdog/attempts.h"

#include "trace/watchdog/pattern.h"

#define DAY (86400 * SECOND)
#define YEAR (366 * DAY)
/* A failure that begins so long after another is not its effect. */
#define UNRELATED (3600 * SECOND)
/* After one node's launcher has given up, the other nodes' ranks may take this long to notice. */
#define LONG_STEP (300 * SECOND)
#define RESTART_TAKES (5 * SECOND)

struct file_facts {
    int64_t job, attempt; /* by its path, or -1 */
    bool has_failure;
};

static int64_t number_in_path(const char *path, const char *pattern)
{
    struct captures found;
    int64_t number = -1;
    for (struct text rest = text_of(path); pattern_find(&rest, pattern, &found);)
        number = found.numbers[0];
    return number;
}

static bool is_older(const struct file_facts *file, const struct file_facts *newest)
{
    return (file->job >= 0 && file->job < newest->job) ||
           (file->attempt >= 0 && file->attempt < newest->attempt);
}

/* Files with no failure may be of any job, so they count only for the size, if nothing else does.
 */
static void keep_newest_job(struct job_log *log, string_vec *warnings)
{
    struct file_facts *files = xcalloc(log->files.count, sizeof *files), newest = {-1, -1, true};
    bool has_size = false;
    VEC_EACH (fact, log->facts)
        files[fact->file].has_failure |= fact_is_failure(fact);
    for (size_t i = 0; i < log->files.count; i++) {
        files[i].job = number_in_path(log->sources.items[i]->path, "slurm-#");
        files[i].attempt = number_in_path(log->sources.items[i]->path, "attempt_#/");
        newest.job = max64(newest.job, files[i].has_failure ? files[i].job : -1);
    }
    for (size_t i = 0; i < log->files.count; i++)
        if (files[i].has_failure && !is_older(&files[i], &newest))
            newest.attempt = max64(newest.attempt, files[i].attempt);
    size_t older = 0, example = 0;
    for (size_t i = 0; i < log->files.count; i++)
        if (files[i].has_failure && is_older(&files[i], &newest))
            older++, example = i;
    if (older)
        WARN(warnings, "Left out %zu log%s of earlier jobs or attempts, such as %s.", older,
             plural(older), log->sources.items[example]->path);
    VEC_KEEP(fact, log->facts,
             !is_older(&files[fact->file], &newest) && files[fact->file].job <= newest.job);
    VEC_EACH (fact, log->facts)
        has_size |= fact->kind == FACT_SIZE && files[fact->file].has_failure;
    VEC_KEEP(fact, log->facts, files[fact->file].has_failure || !has_size);
    VEC_EACH (fact, log->facts)
        if (!files[fact->file].has_failure)
            fact->time = UNKNOWN;
    free(files);
}

/* Times have no year, so each is taken to be within half a year of one of them. */
static int64_t in_year_of(int64_t time, int64_t reference)
{
    int64_t ahead = time - reference;
    return time + (ahead > YEAR / 2 ? 0 : ahead < -YEAR / 2 ? 2 * YEAR : YEAR);
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(((const struct log_fact *)a)->time, ((const struct log_fact *)b)->time);
}

void attempts_order(struct job_log *log, string_vec *warnings)
{
    keep_newest_job(log, warnings);
    int64_t reference = UNKNOWN, latest = 0, newest_start = 0;
    VEC_EACH (fact, log->facts)
        reference = fact->time != UNKNOWN ? fact->time : reference;
    VEC_EACH (fact, log->facts) {
        if (fact->time == UNKNOWN)
            continue;
        fact->time = in_year_of(fact->time, reference);
        if (fact->time > latest && fact_is_failure(fact)) {
            latest = fact->time;
            newest_start = in_year_of(log->files.items[fact->file].times.start, reference);
        }
    }
    /* What ends a file could have been written at any later time, if the file is of the last job.
     */
    VEC_EACH (fact, log->facts)
        if (fact->time == UNKNOWN || (fact->is_floating && fact->time > newest_start - UNRELATED))
            fact->time = max64(fact->time, latest ? latest : YEAR);
    VEC_SORT(log->facts, by_time);
}

/* The state of a pass through the facts. */
struct splitter {
    const struct job_log *log;
    size_t start, earlier_start, attempts; /* as indices of facts */
    size_t last_by_rank;
    size_t searched; /* no attempt is sought to start before this */
    const struct log_fact *last_failure, *restart, *end;
    struct names summed_up; /* the processes that are in a launcher's last words */
    struct names keys;
    index_vec last_of_key;
    size_t *last_exit_in_file; /* plus 1 */
};

static bool is_by_rank(const struct log_fact *fact)
{
    return (fact->kind == FACT_TIMEOUT || fact->kind == FACT_EXCEPTION) && !fact->is_repeat;
}

static void split_at(struct splitter *splitter, size_t index, size_t now)
{
    splitter->earlier_start = splitter->start;
    splitter->start = index;
    splitter->searched = now;
    splitter->attempts++;
    splitter->restart = splitter->end = NULL;
}

/* Where an attempt began between two facts: after the longest pause, or else after an exit. */
static size_t likeliest_start(const struct splitter *splitter, size_t earlier, size_t later)
{
    const struct log_fact *facts = splitter->log->facts.items;
    size_t best = later;
    int64_t longest = 0;
    earlier = earlier > splitter->searched ? earlier : splitter->searched;
    for (size_t i = earlier + 1, last = earlier; i <= later; i++) {
        if (!fact_is_failure(&facts[i]))
            continue;
        bool follows_end = facts[last].kind > FACT_EXCEPTION || facts[last].file != facts[i].file;
        int64_t pause = facts[i].time - facts[last].time + (follows_end && is_by_rank(&facts[i]));
        if (pause > longest)
            longest = pause, best = i;
        last = i;
    }
    return best;
}

/* Whether one process cannot have written both timeouts. */
static bool times_out_again(const struct splitter *splitter, size_t index,
                            const struct log_fact *later)
{
    const struct log_fact *earlier = &splitter->log->facts.items[index];
    if (earlier->has_own_time && later->has_own_time)
        return fact_start(later) > earlier->time;
    if (earlier->file == later->file)
        return splitter->last_exit_in_file[later->file] > index;
    return !later->rank_is_assumed &&
           (earlier->sequence != later->sequence || earlier->waited != later->waited);
}

/* Slurm may tell of one exit in two ways, and a log may have each line twice. */
static bool exits_again(const struct splitter *splitter, size_t index, const struct log_fact *later)
{
    const struct log_fact *earlier = &splitter->log->facts.items[index];
    if (earlier->pid != UNKNOWN && later->pid != UNKNOWN)
        return earlier->pid != later->pid;
    return earlier->file == later->file && splitter->last_by_rank > index &&
           !later->is_out_of_memory;
}

/* Notes the fact under that key, and returns the one of this attempt that had it, or SIZE_MAX. */
static size_t swap_last(struct splitter *splitter, size_t key, size_t index)
{
    if (key >= splitter->last_of_key.count)
        key = VEC_PUSH(splitter->last_of_key, SIZE_MAX);
    size_t earlier = splitter->last_of_key.items[key];
    splitter->last_of_key.items[key] = index;
    return earlier >= splitter->start ? earlier : SIZE_MAX;
}

/* An earlier fact of this attempt that cannot be of the same one, or SIZE_MAX. */
static size_t find_conflict(struct splitter *splitter, size_t index)
{
    const struct log_fact *facts = splitter->log->facts.items, *fact = &facts[index];
    size_t earlier = SIZE_MAX;
    if (fact->kind == FACT_EXIT && fact->is_first && fact->host) {
        int64_t host = (int64_t)text_hash(fact_text(splitter->log, fact, fact->host), 0);
        earlier = swap_last(splitter, KEY_INDEX(&splitter->keys, 0, host), index);
        if (earlier != SIZE_MAX && facts[earlier].pid != fact->pid)
            return earlier;
    }
    if (fact->rank < 0 || fact->is_repeat ||
        (fact->kind != FACT_TIMEOUT && fact->kind != FACT_EXIT))
        return SIZE_MAX;
    earlier = swap_last(splitter, KEY_INDEX(&splitter->keys, 1, fact->rank, fact->kind), index);
    if (earlier == SIZE_MAX)
        return SIZE_MAX;
    bool conflicts = fact->kind == FACT_TIMEOUT ? times_out_again(splitter, earlier, fact)
                                                : exits_again(splitter, earlier, fact);
    return conflicts ? earlier : SIZE_MAX;
}

static bool starts_after(const struct log_fact *fact, const struct log_fact *earlier, int64_t pause)
{
    return earlier && !fact->is_floating && fact_start(fact) - earlier->time > pause;
}

static void examine(struct splitter *splitter, size_t index)
{
    const struct log_fact *fact = &splitter->log->facts.items[index], *restart = splitter->restart;
    bool may_start = is_by_rank(fact) || fact->kind == FACT_WORKER_FAILED;
    bool follows_restart = restart && fact->kind == FACT_TIMEOUT && !fact->has_own_time &&
                           fact->file == restart->file && fact->task == restart->task &&
                           restart->kind == FACT_RESTART;
    if (may_start && (follows_restart || starts_after(fact, restart, RESTART_TAKES) ||
                      starts_after(fact, splitter->end, LONG_STEP) ||
                      starts_after(fact, splitter->last_failure, UNRELATED)))
        split_at(splitter, index, index);
    size_t conflict = find_conflict(splitter, index);
    if (conflict != SIZE_MAX)
        split_at(splitter, likeliest_start(splitter, conflict, index), index);

    /* torchrun sums up at once, unless it will try again. */
    size_t known = names_count(&splitter->summed_up);
    if (fact->kind == FACT_RESTART || (fact->kind == FACT_WORKER_FAILED && fact->pid != UNKNOWN &&
                                       KEY_INDEX(&splitter->summed_up, fact->pid) >= known))
        splitter->restart = splitter->last_failure || fact_is_failure(fact) ? fact : NULL;
    if (fact->kind == FACT_EXIT && fact->is_first)
        splitter->end = fact;
    if (fact->kind == FACT_EXIT || fact->kind == FACT_WORKER_FAILED)
        splitter->last_exit_in_file[fact->file] = index + 1;
    if (is_by_rank(fact))
        splitter->last_by_rank = index;
    if (fact_is_failure(fact))
        splitter->last_failure = fact;
}

static const struct log_fact *first_failure(const struct job_log *log, size_t from)
{
    while (from + 1 < log->facts.count && !fact_is_failure(&log->facts.items[from]))
        from++;
    return &log->facts.items[from];
}

void attempts_keep_last(struct job_log *log, string_vec *warnings)
{
    struct splitter splitter = {log, .attempts = 1,
                                .last_exit_in_file = xcalloc(log->files.count, sizeof(size_t))};
    VEC_EACH (fact, log->facts)
        if (fact->kind == FACT_EXIT)
            KEY_INDEX(&splitter.summed_up, fact->pid);
    for (size_t i = 0; i < log->facts.count; i++)
        examine(&splitter, i);
    if (splitter.attempts > 1) {
        const struct log_fact *last = first_failure(log, splitter.start),
                              *earlier = first_failure(log, splitter.earlier_start);
        WARN(warnings,
             "The logs tell of %zu failed attempts or jobs. Read the last, which fails at %s:%zu; "
             "the one before it fails at %s:%zu.",
             splitter.attempts, fact_path(log, last), last->line, fact_path(log, earlier),
             earlier->line);
        /* What the last one said as it started comes before its failure. */
        const struct log_fact *start = &log->facts.items[splitter.start], *end = start;
        while (end > log->facts.items && !fact_is_failure(end - 1))
            end--;
        VEC_KEEP(fact, log->facts,
                 fact >= start ||
                     (fact >= end && (fact->kind == FACT_SIZE || fact->kind == FACT_RANK)));
    }
    names_free(&splitter.summed_up);
    names_free(&splitter.keys);
    VEC_FREE(splitter.last_of_key);
    free(splitter.last_exit_in_file);
}
