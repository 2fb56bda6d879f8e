/* Reads what an export says of its host, its environment and its processes. */
#include "base/numbers.h"
#include "trace/json/json.h"
#include "trace/nsight/table_scan.h"

/* The first that is set holds: torchrun may run under mpirun, and that under Slurm. */
static const struct {
    const char *rank, *size;
} launchers[] = {{"RANK=", "WORLD_SIZE="},
                 {"OMPI_COMM_WORLD_RANK=", "OMPI_COMM_WORLD_SIZE="},
                 {"PMI_RANK=", "PMI_SIZE="},
                 {"SLURM_PROCID=", "SLURM_STEP_NUM_TASKS="}};

struct placement {
    int64_t rank_plus_1, size;
};

static int64_t value_of(struct text entry, const char *name)
{
    int64_t value = text_starts(entry, name) ? json_int(text_after(entry, strlen(name))) : -1;
    return value >= 0 && value <= MAX_RANKS ? value : -1;
}

static void take_variable(struct placement *placements, struct text entry)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++) {
        int64_t rank = value_of(entry, launchers[i].rank),
                size = value_of(entry, launchers[i].size);
        placements[i].rank_plus_1 =
            rank >= 0 && rank < MAX_RANKS ? rank + 1 : placements[i].rank_plus_1;
        placements[i].size = size > 0 ? size : placements[i].size;
    }
}

/* One table has the environment as "A=1;B=2", and the other has a row for each A="1". */
static void read_properties(struct table_scan *scan, const char *table,
                            struct placement *placements)
{
    struct database *database = &scan->database;
    sqlite3_stmt *query = database_select(database, table, "name value ", NULL);
    while (database_next(database, query)) {
        struct text name = database_text(database, query, 0),
                    value = database_text(database, query, 1);
        if (text_is(name, "Hostname") && value.length && !scan->export->host)
            scan->export->host = make_printable(xstrndup(value.bytes, value.length));
        if (text_is(name, "PROCESS_0:ENVIRONMENT_VARIABLE"))
            take_variable(placements, value);
        if (!text_is(name, "DeviceEnvironment"))
            continue;
        value.length = (size_t)sqlite3_column_bytes(query, 1);
        while (value.length) {
            const char *end = memchr(value.bytes, ';', value.length);
            size_t length = end ? (size_t)(end - value.bytes) : value.length;
            take_variable(placements, (struct text){value.bytes, length});
            value = text_after(value, length + (end != NULL));
        }
    }
    sqlite3_finalize(query);
}

static void read_host(struct table_scan *scan)
{
    struct placement placements[COUNT_OF(launchers)] = {0};
    read_properties(scan, "TARGET_INFO_SYSTEM_ENV", placements);
    read_properties(scan, "META_DATA_CAPTURE", placements);
    VEC(struct placement) all = {placements, .count = COUNT_OF(placements)};
    VEC_EACH (placement, all) {
        if (!placement->rank_plus_1)
            continue;
        scan->export->rank = (int)placement->rank_plus_1 - 1;
        scan->export->world_size =
            placement->size >= placement->rank_plus_1 ? (int)placement->size : 0;
        return;
    }
}

/* Such as "Not all CUDA events might have been collected" and "CUPTI dropped 9 records". */
static bool tells_of_loss(struct text text)
{
    return (text_has(text, "CUDA") || text_has(text, "CUPTI")) &&
           (text_has(text, "dropped") || text_starts(text, "Not all"));
}

static void read_processes(struct table_scan *scan)
{
    struct database *database = &scan->database;
    sqlite3_stmt *query = database_select(database, "PROCESSES", "globalPid name ", NULL);
    while (database_next(database, query)) {
        struct process *process = export_find_process(scan->export, database_integer(query, 0));
        if (process && !process->name)
            process->name = json_escape(database_text(database, query, 1));
    }
    sqlite3_finalize(query);
    query = database_select(database, "DIAGNOSTIC_EVENT", "globalPid text ", NULL);
    while (database_next(database, query)) {
        struct process *process = export_find_process(scan->export, database_integer(query, 0));
        struct text text = database_text(database, query, 1);
        const char *stop = memchr(text.bytes, '.', text.length);
        if (process && !process->loss && tells_of_loss(text))
            process->loss = make_printable(xstrndup(
                text.bytes, (size_t)min64(stop ? stop - text.bytes : (int64_t)text.length, 200)));
    }
    sqlite3_finalize(query);
}

static void read_thread_names(struct table_scan *scan)
{
    sqlite3_stmt *query =
        database_select(&scan->database, "ThreadNames", "globalTid nameId ", NULL);
    while (database_next(&scan->database, query)) {
        int64_t thread = database_integer(query, 0);
        struct process *process = export_find_process(scan->export, thread);
        uint32_t name = process ? table_scan_string(scan, database_integer(query, 1)) : 0;
        if (name)
            export_add_row(scan->export, process,
                           (struct row){UNKNOWN, UNKNOWN, .track = thread_of(thread), name,
                                        .kind = ROW_THREAD_NAME},
                           (struct text){0}, (struct text){0});
    }
    sqlite3_finalize(query);
}

void session_tables_read(struct table_scan *scan)
{
    read_host(scan);
    read_processes(scan);
    read_thread_names(scan);
}
