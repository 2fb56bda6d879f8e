/* Nsight Systems' exports. Changed bytes mostly break a page, so a part that is no database is
 * taken for the SQL that makes one. */
#include <sqlite3.h>

#include "tests/fuzz/commands.h"

#define MAX_INSTRUCTIONS 1000000

static int interrupt(void *context)
{
    (void)context;
    return 1;
}

static void make_database(struct text part, byte_vec *file)
{
    sqlite3 *database;
    sqlite3_int64 size = 0;
    if (text_starts(part, "SQLite") || text_starts(part, "\x1f\x8b")) {
        bytes_add(file, part);
        return;
    }
    if (sqlite3_open(":memory:", &database) != SQLITE_OK)
        abort();
    char *sql = xstrndup(part.bytes ? part.bytes : "", part.length);
    sqlite3_limit(database, SQLITE_LIMIT_ATTACHED, 0);
    sqlite3_limit(database, SQLITE_LIMIT_LENGTH, 1 << 16);
    sqlite3_progress_handler(database, MAX_INSTRUCTIONS, interrupt, NULL);
    /* A line that is broken does not spoil the rest. */
    for (char *rest = sql; rest;)
        sqlite3_exec(database, strsep(&rest, "\n"), NULL, NULL, NULL);
    unsigned char *bytes = sqlite3_serialize(database, "main", &size, 0);
    bytes_add(file, (struct text){(const char *)bytes, bytes ? (size_t)size : 0});
    sqlite3_free(bytes);
    sqlite3_close(database);
    free(sql);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    run_command((struct text){(const char *)data, size}, ALL_COMMANDS, ".sqlite", make_database);
    return 0;
}
