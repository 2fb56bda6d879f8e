#include "trace/nsight/table_scan.h"

#include "base/limits.h"
#include "trace/event.h"
#include "trace/json/json.h"

/* For exports that do not say when they began. Times before the start are negative. */
#define ASSUMED_START MAX_DURATION

void table_scan_begin(struct table_scan *scan)
{
    struct database *database = &scan->database;
    sqlite3_stmt *query =
        database_select(database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs ", NULL);
    int64_t start = database_next(database, query) ? database_integer(query, 0) : UNKNOWN;
    sqlite3_finalize(query);
    scan->session_start = start > ASSUMED_START && start < MAX_TIME ? start : ASSUMED_START;
    scan->strings = database_select(database, "StringIds", "id value ", "id = ?");
    table_scan_name(scan, text_of("(unnamed)")); /* so a row of zeroes has this name */
}

uint32_t table_scan_name(struct table_scan *scan, struct text text)
{
    struct names *names = &scan->export->names;
    char *escaped = json_escape(text);
    size_t index = text.length ? names_intern(names, text_of(escaped)) : 0;
    free(escaped);
    if (names_are_too_many(names_count(names), names->bytes.count))
        database_refuse(&scan->database, TOO_MANY_NAMES);
    return (uint32_t)index;
}

/* The table also holds the job's output and every symbol of its stacks, so it is not loaded. */
uint32_t table_scan_string(struct table_scan *scan, int64_t id)
{
    if (id == UNKNOWN || !scan->strings)
        return 0;
    size_t index = names_intern(&scan->string_ids, (struct text){(const char *)&id, sizeof id});
    if (index == scan->string_names.count) {
        sqlite3_bind_int64(scan->strings, 1, id);
        uint32_t name =
            database_next(&scan->database, scan->strings)
                ? table_scan_name(scan, database_text(&scan->database, scan->strings, 1))
                : 0;
        VEC_PUSH(scan->string_names, name);
        sqlite3_reset(scan->strings);
    }
    return scan->string_names.items[index];
}

/* With --ts-normalize, times count from 1970 already. */
static int64_t time_of(const struct table_scan *scan, int64_t time)
{
    if (time <= -MAX_DURATION || time >= MAX_TIME)
        return UNKNOWN;
    return time < MAX_DURATION ? min64(scan->session_start + time, MAX_TIME) : time;
}

struct row table_scan_row(const struct table_scan *scan, sqlite3_stmt *query, enum row_kind kind)
{
    int64_t start = time_of(scan, database_integer(query, 0)),
            end = time_of(scan, database_integer(query, 1));
    bool has_end = start != UNKNOWN && end >= start && end - start <= MAX_DURATION;
    return (struct row){start, has_end ? end : UNKNOWN, UNKNOWN, .kind = kind};
}

struct process *table_scan_process(struct table_scan *scan, int64_t global_id)
{
    struct process *process = export_process(scan->export, global_id);
    if (scan->export->processes.count > MAX_PROCESSES)
        database_refuse(&scan->database, "it has over 65,535 processes");
    return process;
}

void table_scan_free(struct table_scan *scan)
{
    sqlite3_finalize(scan->strings);
    names_free(&scan->string_ids);
    VEC_FREE(scan->string_names);
    database_close(&scan->database);
}
