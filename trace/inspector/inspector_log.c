#include "trace/inspector/inspector_log.h"

#include "base/limits.h"
#include "trace/format/rank_format_gpu.h"
#include "trace/inspector/inspector_line.h"
#include "trace/text/log_lines.h"
#include "trace/text/table_cells.h"

/* A job takes longer than this to start again. */
#define RESTART_TIME (2 * SECOND)
#define MAX_MEMBERSHIPS 1000000

struct process {
    size_t name; /* of its host and pid */
    int64_t last_dump;
    int_vec ranks; /* one for each of its GPUs */
};

/* One GPU of a process in one communicator. */
struct membership {
    size_t process;
    struct inspector_comm comm;
    size_t rank;
    unsigned place; /* among that rank's communicators */
};

struct reading {
    struct names process_names, membership_keys;
    index_vec latest; /* by name: the process that has it now */
    VEC(struct process) processes;
    VEC(struct membership) memberships;
    VEC(struct inspector_record) records; /* whose `comm` is a membership */
    byte_vec key;

    size_t membership; /* of the last header */
    int64_t dumped, announced;
    size_t bad_lines, first_bad_line, timed_by_host;
    bool has_short_dump, may_omit_small;
};

/* The first line may be cut, as by tail -c. */
static bool holds_records(struct text lines)
{
    return text_has(lines, "\"inspector_output_format_version\"") ||
           text_has(lines, "\n{\"coll_perf\":") || text_has(lines, "\n{\"p2p_perf\":");
}

static bool holds_metrics(struct text lines)
{
    return text_has(lines, "nccl_bus_bandwidth_gbs{") ||
           text_has(lines, "nccl_p2p_bus_bandwidth_gbs{");
}

bool inspector_log_begins(struct text head)
{
    byte_vec lines = log_lines_of_head(head);
    bool begins = holds_records(text_in(&lines)) || holds_metrics(text_in(&lines));
    VEC_FREE(lines);
    return begins;
}

/* Containers give each run the same pids. So in joined files, a process that comes back at another
 * time with a new communicator is a new one. */
static size_t find_process(struct reading *reading, size_t name, int64_t dumped)
{
    if (name < reading->latest.count) {
        size_t known = reading->latest.items[name];
        if (reading->memberships.items[reading->membership].process == known ||
            abs64(dumped - reading->processes.items[known].last_dump) < RESTART_TIME)
            return known;
    } else {
        VEC_PUSH(reading->latest, 0);
    }
    return reading->latest.items[name] =
               VEC_PUSH(reading->processes, (struct process){.name = name});
}

static void take_header(struct reading *reading, const struct inspector_header *header)
{
    byte_vec *key = &reading->key;
    key->count = 0;
    bytes_add(key, (struct text){(const char *)&header->pid, sizeof header->pid});
    bytes_add(key, text_of(header->host));
    size_t name = names_intern(&reading->process_names, text_in(key));
    key->count = 0;
    bytes_add(key, (struct text){(const char *)&name, sizeof name});
    bytes_add(key, (struct text){(const char *)&header->comm, sizeof header->comm});
    size_t index = names_intern(&reading->membership_keys, text_in(key));
    if (index == reading->memberships.count) {
        size_t process = find_process(reading, name, header->dumped);
        VEC_PUSH(reading->memberships, (struct membership){process, .comm = header->comm});
    }
    reading->membership = index;
    reading->may_omit_small |= header->has_comm_name;
    reading->dumped = header->dumped;
    reading->processes.items[reading->memberships.items[index].process].last_dump = header->dumped;
}

static void keep_record(struct reading *reading, struct inspector_record record)
{
    int size = reading->memberships.items[reading->membership].comm.size;
    if (op_counts_shares(record.op) && record.bytes != UNKNOWN &&
        __builtin_mul_overflow(record.bytes, size, &record.bytes))
        record.bytes = UNKNOWN;
    record.comm = (unsigned)reading->membership;
    record.dumped = reading->dumped;
    VEC_PUSH(reading->records, record);
}

/* A record with no header counts only while the last `dump_stats` still announces one. After a line
 * that cannot be read, it might be of another communicator. */
static bool take_line(struct reading *reading, struct text text)
{
    struct inspector_line line;
    if (!inspector_line_read(text, &line) ||
        (line.has_record && !line.has_header && reading->announced == 0)) {
        reading->announced = 0;
        return false;
    }
    if (line.has_header)
        take_header(reading, &line.header);
    if (line.announced != UNKNOWN) {
        reading->has_short_dump |= reading->announced > 0;
        reading->announced = line.has_header ? line.announced : 0;
    }
    if (line.has_record) {
        reading->announced -= reading->announced > 0;
        reading->timed_by_host += line.is_timed_by_host;
        keep_record(reading, line.record);
    }
    return true;
}

static int by_comm_and_index(const void *a, const void *b)
{
    const struct membership *left = *(struct membership *const *)a,
                            *right = *(struct membership *const *)b;
    int order = COMPARE(left->process, right->process);
    order = order ? order : strcmp(left->comm.id, right->comm.id);
    return order ? order : COMPARE(left->comm.index, right->comm.index);
}

typedef VEC(struct membership *) membership_list;

static size_t count_alike(const membership_list *sorted, size_t first)
{
    size_t end = first + 1;
    while (end < sorted->count && sorted->items[end]->process == sorted->items[first]->process &&
           strcmp(sorted->items[end]->comm.id, sorted->items[first]->comm.id) == 0)
        end++;
    return end - first;
}

static void add_rank(struct reading *reading, struct process *process, inspector_rank_vec *ranks)
{
    struct text name = names_get(&reading->process_names, process->name);
    struct inspector_rank rank = {.is_damaged = reading->bad_lines || reading->has_short_dump,
                                  .may_omit_small = reading->may_omit_small};
    memcpy(&rank.pid, name.bytes, sizeof rank.pid);
    name = text_after(name, sizeof rank.pid);
    rank.host = make_printable(xstrndup(name.bytes, name.length));
    VEC_PUSH(process->ranks, (int)VEC_PUSH(*ranks, rank));
}

/* The log names no GPU. A process has as many as it has members in one communicator, and they are
 * taken to be in the same order in each. */
static void find_ranks(struct reading *reading, inspector_rank_vec *ranks)
{
    membership_list sorted = {0};
    VEC_EACH (membership, reading->memberships)
        VEC_PUSH(sorted, membership);
    VEC_SORT(sorted, by_comm_and_index);
    for (size_t first = 0, count; first < sorted.count; first += count) {
        struct process *process = &reading->processes.items[sorted.items[first]->process];
        for (count = count_alike(&sorted, first); process->ranks.count < count;)
            add_rank(reading, process, ranks);
    }
    for (size_t first = 0, count; first < sorted.count; first += count) {
        const struct process *process = &reading->processes.items[sorted.items[first]->process];
        count = count_alike(&sorted, first);
        for (size_t i = 0; i < count; i++) {
            struct membership *membership = sorted.items[first + i];
            struct inspector_rank *rank = &ranks->items[process->ranks.items[i]];
            rank->lacks_comms |= count < process->ranks.count;
            membership->rank =
                count < process->ranks.count ? SIZE_MAX : (size_t)process->ranks.items[i];
            if (membership->rank != SIZE_MAX)
                membership->place = (unsigned)VEC_PUSH(rank->comms, membership->comm);
        }
    }
    VEC_FREE(sorted);
}

static void hand_out_records(struct reading *reading, inspector_rank_vec *ranks)
{
    find_ranks(reading, ranks);
    VEC_EACH (record, reading->records) {
        const struct membership *membership = &reading->memberships.items[record->comm];
        record->comm = membership->place;
        if (membership->rank != SIZE_MAX)
            VEC_PUSH(ranks->items[membership->rank].records, *record);
    }
}

static void warn_of_losses(const struct reading *reading, const char *path, string_vec *warnings)
{
    if (reading->bad_lines)
        WARN(warnings, "%s:%zu: left out a line that is cut or damaged (%zu in all).", path,
             reading->first_bad_line, reading->bad_lines);
    else if (reading->has_short_dump)
        WARN(warnings, "%s: a dump has fewer records than it announces, so the file is cut.", path);
    if (reading->timed_by_host)
        WARN(warnings, "%s: %zu of its %zu records were timed on the host, and so are rough.", path,
             reading->timed_by_host, reading->records.count);
}

static void reading_free(struct reading *reading)
{
    VEC_EACH (process, reading->processes)
        VEC_FREE(process->ranks);
    VEC_FREE(reading->processes);
    VEC_FREE(reading->memberships);
    VEC_FREE(reading->records);
    VEC_FREE(reading->latest);
    VEC_FREE(reading->key);
    names_free(&reading->process_names);
    names_free(&reading->membership_keys);
}

bool inspector_log_read(const char *path, inspector_rank_vec *ranks, string_vec *warnings,
                        struct error *error)
{
    struct reading reading = {0};
    struct log_lines lines;
    bool has_metrics = false;
    if (!log_lines_open(&lines, path, error))
        return false;
    for (struct text line; log_lines_next(&lines, &line);) {
        if (text_trimmed(line).length && !take_line(&reading, line) && !reading.bad_lines++)
            reading.first_bad_line = lines.number;
        has_metrics |= !reading.records.count && holds_metrics(line);
        if (reading.memberships.count > MAX_MEMBERSHIPS)
            input_refuse(&lines.input, "it names over a million members of communicators");
    }
    reading.has_short_dump |= reading.announced > 0;
    bool is_cut = lines.input.fault[0] || lines.input.broken_members;
    bool read = log_lines_close(&lines, path, warnings, error);
    if (read && !reading.records.count)
        read =
            FAIL(error, "%s: %s", path,
                 has_metrics ? "these are NCCL Inspector's Prometheus metrics, which do not tell "
                               "single collectives apart; run with NCCL_INSPECTOR_PROM_DUMP=0"
                             : "no line of it is a whole record of NCCL Inspector");
    if (read) {
        warn_of_losses(&reading, path, warnings);
        hand_out_records(&reading, ranks);
    }
    VEC_EACH (rank, *ranks)
        rank->is_damaged |= is_cut;
    reading_free(&reading);
    return read;
}

void inspector_ranks_free(inspector_rank_vec *ranks)
{
    VEC_EACH (rank, *ranks) {
        free(rank->host);
        VEC_FREE(rank->comms);
        VEC_FREE(rank->records);
    }
    VEC_FREE(*ranks);
}
