/* Reads CUPTI's tables. Synchronizations have one too, but it repeats the calls that made them. */
#include "base/numbers.h"
#include "trace/format/rank_format_comm.h"
#include "trace/nsight/table_scan.h"

#define TABLE(kind) "CUPTI_ACTIVITY_KIND_" kind

static void read_calls(struct table_scan *scan)
{
    sqlite3_stmt *query = database_select(&scan->database, TABLE("RUNTIME"),
                                          "start end globalTid correlationId nameId ", NULL);
    while (database_next(&scan->database, query)) {
        struct row row = table_scan_row(scan, query, ROW_CUDA_CALL);
        int64_t thread = database_integer(query, 2);
        row.track = thread_of(thread);
        row.correlation = database_integer(query, 3);
        row.name = table_scan_string(scan, database_integer(query, 4));
        export_add_row(scan->export, table_scan_process(scan, thread), row, (struct text){0},
                       (struct text){0});
    }
    sqlite3_finalize(query);
}

#define WORK_COLUMNS "start end globalPid correlationId deviceId streamId "
#define OWN_COLUMN 6 /* the first after those */

static uint32_t count_at(sqlite3_stmt *query, int column)
{
    return (uint32_t)min64(max64(database_integer(query, column), 0), UINT32_MAX);
}

static void add_work(struct table_scan *scan, sqlite3_stmt *query, struct row row, bool is_of_nccl)
{
    struct process *process = table_scan_process(scan, database_integer(query, 2));
    row.correlation = database_integer(query, 3);
    row.device = (int)min64(count_at(query, 4), MAX_DEVICES - 1);
    row.track = count_at(query, 5);
    if (row.correlation > 0) {
        process->first_correlation = process->first_correlation
                                         ? min64(process->first_correlation, row.correlation)
                                         : row.correlation;
        process->last_correlation = max64(process->last_correlation, row.correlation);
    }
    size_t place = 0;
    while (place < process->devices.count && process->devices.items[place].device != row.device)
        place++;
    if (place == process->devices.count)
        VEC_PUSH(process->devices, (struct device_use){.device = row.device});
    process->devices.items[place].work++;
    process->has_whole_graphs |= row.kind == ROW_GRAPH;
    process->devices.items[place].nccl_kernels += is_of_nccl;
    export_add_row(scan->export, process, row, (struct text){0}, (struct text){0});
}

static void read_kernels(struct table_scan *scan)
{
    sqlite3_stmt *query = database_select(
        &scan->database, TABLE("KERNEL"),
        WORK_COLUMNS "demangledName shortName gridX gridY gridZ blockX blockY blockZ ", NULL);
    VEC(bool) is_of_nccl = {0}; /* by name */
    while (database_next(&scan->database, query)) {
        struct row row = table_scan_row(scan, query, ROW_KERNEL);
        for (int column = OWN_COLUMN; column <= OWN_COLUMN + 1 && !row.name; column++)
            row.name = table_scan_string(scan, database_integer(query, column));
        for (int axis = 0; axis < 3; axis++) {
            row.grid[axis] = count_at(query, OWN_COLUMN + 2 + axis);
            row.block[axis] = count_at(query, OWN_COLUMN + 5 + axis);
        }
        while (is_of_nccl.count <= row.name) {
            struct text name = names_get(&scan->export->names, is_of_nccl.count);
            VEC_PUSH(is_of_nccl,
                     comm_kernel_named(name.bytes, name.length, NULL)->kind == COMM_OF_NCCL);
        }
        add_work(scan, query, row, is_of_nccl.items[row.name]);
    }
    VEC_FREE(is_of_nccl);
    sqlite3_finalize(query);
}

/* These two spell ENUM_CUDA_MEM_KIND and ENUM_CUDA_MEMCPY_OPER as PyTorch's profiler does. */
static const char *memory_at(sqlite3_stmt *query, int column)
{
    static const char *const kinds[] = {"Pageable", "Pinned",        "Device",        "Array",
                                        "Managed",  "Device Static", "Managed Static"};
    uint64_t kind = (uint64_t)database_integer(query, column);
    return kind < COUNT_OF(kinds) ? kinds[kind] : "Unknown";
}

static const char *direction_at(sqlite3_stmt *query, int column)
{
    static const char *const kinds[] = {"Unknown", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD",
                                        "DtoA",    "DtoD", "HtoH", "PtoP", "HtoD", "DtoH", "DtoD"};
    uint64_t kind = (uint64_t)database_integer(query, column);
    return kinds[kind < COUNT_OF(kinds) ? kind : 0];
}

static void read_other_work(struct table_scan *scan, enum row_kind kind, const char *table,
                            const char *columns)
{
    sqlite3_stmt *query = database_select(&scan->database, table, columns, NULL);
    while (database_next(&scan->database, query)) {
        struct row row = table_scan_row(scan, query, kind);
        int64_t number = max64(database_integer(query, OWN_COLUMN), 0);
        char name[64];
        if (kind == ROW_COPY)
            snprintf(name, sizeof name, "Memcpy %s (%s -> %s)", direction_at(query, OWN_COLUMN + 1),
                     memory_at(query, OWN_COLUMN + 2), memory_at(query, OWN_COLUMN + 3));
        else if (kind == ROW_FILL)
            snprintf(name, sizeof name, "Memset (%s)", memory_at(query, OWN_COLUMN + 1));
        else
            snprintf(name, sizeof name, "CUDA graph %lld", (long long)number);
        row.bytes = kind == ROW_GRAPH ? 0 : number;
        row.name = table_scan_name(scan, text_of(name));
        add_work(scan, query, row, false);
    }
    sqlite3_finalize(query);
}

void cuda_tables_read(struct table_scan *scan)
{
    read_calls(scan);
    read_kernels(scan);
    read_other_work(scan, ROW_COPY, TABLE("MEMCPY"),
                    WORK_COLUMNS "bytes copyKind srcKind dstKind ");
    read_other_work(scan, ROW_FILL, TABLE("MEMSET"), WORK_COLUMNS "bytes memKind ");
    read_other_work(scan, ROW_GRAPH, TABLE("GRAPH_TRACE"), WORK_COLUMNS "graphId ");
}
