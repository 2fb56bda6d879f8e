/* Reads MPI's ranks, communicators and calls. A call's payload has the arguments that a profiler
 * trace would give a collective. */
#include <inttypes.h>

#include "base/numbers.h"
#include "trace/nsight/table_scan.h"

struct communicator {
    int64_t root, number; /* the same in all its members; the root is UNKNOWN in the world's */
    int size;
    bool is_world;
};

struct communicators {
    struct names handles; /* with their ranks */
    VEC(struct communicator) list;
    int world_size;
};

static bool is_rank(int64_t number)
{
    return number >= 0 && number < MAX_RANKS;
}

/* A handle that is used again for another communicator tells neither. */
static void read_communicators(struct table_scan *scan, struct communicators *known)
{
    sqlite3_stmt *query =
        database_select(&scan->database, "MPI_COMMUNICATORS",
                        "rank commHandle parentHandle size groupRoot groupRootUid ", NULL);
    while (database_next(&scan->database, query)) {
        const int64_t key[] = {database_integer(query, 0), database_integer(query, 1)},
                      size = database_integer(query, 3), root = database_integer(query, 4);
        struct communicator communicator = {root, database_integer(query, 5), 0,
                                            database_integer(query, 2) == 0 && root == UNKNOWN};
        if (size > 0 && size <= MAX_RANKS && (communicator.is_world || root != UNKNOWN))
            communicator.size = (int)size;
        if (communicator.is_world)
            known->world_size = (int)max64(known->world_size, communicator.size);
        size_t index = names_intern(&known->handles, (struct text){(const char *)key, sizeof key});
        if (index == known->list.count)
            VEC_PUSH(known->list, communicator);
        else
            known->list.items[index].size = 0;
    }
    sqlite3_finalize(query);
}

static void read_ranks(struct table_scan *scan, int world_size)
{
    sqlite3_stmt *query = database_select(&scan->database, "MPI_RANKS", "globalTid rank ", NULL);
    while (database_next(&scan->database, query)) {
        int64_t rank = database_integer(query, 1);
        if (!is_rank(rank))
            continue;
        struct process *process = table_scan_process(scan, database_integer(query, 0));
        process->rank = (int)rank;
        process->world_size = rank < world_size ? world_size : 0;
    }
    sqlite3_finalize(query);
}

enum column {
    THREAD = 2,
    NAME,
    HANDLE,
    PEER,
    BYTES
};

/* Sizes of collectives are left out: the profiler multiplies some by the number of members. */
static void describe(char *payload, size_t size, sqlite3_stmt *query, struct text name,
                     const struct communicator *communicator)
{
    struct short_text group = {"world"};
    if (!communicator->is_world)
        snprintf(group.text, sizeof group.text, "%d.%d", (int)communicator->root,
                 (int)communicator->number);
    int64_t peer = database_integer(query, PEER), bytes = database_integer(query, BYTES);
    const char *operation = text_is(name, "MPI_Bcast")  ? "broadcast"
                            : text_is(name, "MPI_Recv") ? "recv"
                            : peer != UNKNOWN           ? "send"
                                                        : NULL;
    struct text collective = operation ? text_of(operation) : name;
    snprintf(payload, size,
             "{\"Collective name\":\"%.*s\",\"Process Group Name\":\"%s\",\"Group size\":%d,"
             "\"Dst Rank\":%" PRId64 ",\"In msg nelems\":%" PRId64 ",\"dtype\":\"Byte\"}",
             (int)collective.length, collective.bytes, group.text, communicator->size,
             communicator->is_world && is_rank(peer) ? peer : -1,
             peer == UNKNOWN ? -1 : max64(bytes, -1));
}

static bool blocks_on_known_peers(struct text name)
{
    static const char *const starts[] = {"MPI_All",    "MPI_Barrier", "MPI_Bcast",
                                         "MPI_Gather", "MPI_Reduce",  "MPI_Scatter"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (text_starts(name, starts[i]))
            return name.length < 32 && !text_has(name, "_init");
    return text_is(name, "MPI_Send") || text_is(name, "MPI_Ssend") || text_is(name, "MPI_Recv");
}

static void read_calls(struct table_scan *scan, const struct communicators *known,
                       const char *table)
{
    sqlite3_stmt *query = database_select(
        &scan->database, table, "start end globalTid textId commHandle remoteRank size ", NULL);
    while (database_next(&scan->database, query)) {
        struct row row = table_scan_row(scan, query, ROW_RANGE);
        int64_t thread = database_integer(query, THREAD);
        struct process *process = table_scan_process(scan, thread);
        row.track = thread_of(thread);
        row.name = table_scan_string(scan, database_integer(query, NAME));
        struct text name = names_get(&scan->export->names, row.name);
        const int64_t key[] = {process->rank, database_integer(query, HANDLE)};
        size_t index = names_find(&known->handles, (struct text){(const char *)key, sizeof key});
        char payload[256] = "";
        bool blocks = blocks_on_known_peers(name) && key[1] != UNKNOWN;
        if (blocks && index < known->list.count && known->list.items[index].size)
            describe(payload, sizeof payload, query, name, &known->list.items[index]);
        if (blocks || text_starts(name, "MPI_Wait") || text_starts(name, "MPI_Sendrecv"))
            row.kind = ROW_MPI_CALL;
        if (database_integer(query, 1) == UNKNOWN)
            row.kind = ROW_OPEN_RANGE;
        process->calls_mpi |= row.kind == ROW_MPI_CALL;
        export_add_row(scan->export, process, row, (struct text){0}, text_of(payload));
    }
    sqlite3_finalize(query);
}

void mpi_tables_read(struct table_scan *scan)
{
    static const char *const tables[] = {"MPI_COLLECTIVES_EVENTS", "MPI_P2P_EVENTS",
                                         "MPI_START_WAIT_EVENTS", "MPI_OTHER_EVENTS"};
    struct communicators known = {0};
    read_communicators(scan, &known);
    read_ranks(scan, known.world_size);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        read_calls(scan, &known, tables[i]);
    names_free(&known.handles);
    VEC_FREE(known.list);
}
