#include "trace/nsight/database.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/input.h"
#include "base/limits.h"
#include "base/numbers.h"

#define COPY_WINDOW (256 << 10)
#define JOURNAL_MODE_OFFSET 18
#define MAX_TEXT_LENGTH 16384
/* A real export takes less than one unit of work for each of its bytes. */
#define FREE_WORK 10000000
#define WORK_PER_BYTE 16
#define WORK_BETWEEN_CHECKS 1000
#define DAMAGED "it is cut short or damaged"

bool database_recognizes(struct text head)
{
    return text_starts(head, "SQLite format 3");
}

void database_refuse(struct database *database, const char *reason)
{
    if (!database->fault[0])
        snprintf(database->fault, sizeof database->fault, "%s", reason);
}

static bool succeeds(struct database *database, int status)
{
    if (status == SQLITE_NOMEM)
        out_of_memory();
    if (status == SQLITE_OK || status == SQLITE_ROW || status == SQLITE_DONE)
        return true;
    char *reason = xformat(DAMAGED " (%s); export it again", sqlite3_errstr(status));
    database_refuse(database, reason);
    free(reason);
    return false;
}

bool database_spend(struct database *database, int64_t work)
{
    database->work_left -= work;
    if (database->work_left < 0)
        database_refuse(database, "its tables give far more than a file of its size can hold");
    return database->work_left >= 0;
}

static int is_overspent(void *database)
{
    return !database_spend(database, WORK_BETWEEN_CHECKS);
}

static bool connect_to(struct database *database, const char *path, const char *options)
{
    byte_vec uri = {0};
    bytes_add(&uri, text_of(path[0] == '/' ? "file://" : "file:./"));
    for (const char *at = path; *at; at++) {
        char escape[4];
        snprintf(escape, sizeof escape, "%%%02x", (unsigned char)*at);
        bytes_add(&uri, strchr("%?#", *at) ? text_of(escape) : (struct text){at, 1});
    }
    bytes_add(&uri, text_of(options));
    VEC_PUSH(uri, 0);
    int status =
        sqlite3_open_v2(uri.items, &database->handle,
                        SQLITE_OPEN_READONLY | SQLITE_OPEN_URI | SQLITE_OPEN_NOMUTEX, NULL);
    VEC_FREE(uri);
    if (status != SQLITE_OK)
        database_close(database);
    return status == SQLITE_OK;
}

/* SQLite opens the copy while it is empty, so that it has no name by the time it is filled. */
static int64_t connect_to_copy(struct database *database, struct input *input)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && folder[0] ? folder : "/tmp";
    char *path = xformat("%s/ddptrace-XXXXXX", folder);
    signal(SIGXFSZ, SIG_IGN); /* so that a file-size limit is a write error */
    int descriptor = mkostemp(path, O_CLOEXEC);
    bool works = descriptor >= 0 && connect_to(database, path, "?nolock=1");
    int64_t size = 0;
    if (descriptor >= 0)
        unlink(path);
    while (works && (input->at < input->end || input_refill(input))) {
        ssize_t written = write(descriptor, input->at, (size_t)(input->end - input->at));
        works = written > 0;
        input->at += works ? written : 0;
        size += works ? written : 0;
    }
    /* The copy has no write-ahead log, whatever its header says. */
    works = works && pwrite(descriptor, "\1\1", 2, JOURNAL_MODE_OFFSET) == 2;
    if (!works)
        snprintf(database->fault, sizeof database->fault,
                 "cannot unpack it in %s: %s; set TMPDIR to another folder", folder,
                 strerror(errno));
    else if (input->fault[0] || input->is_corrupt || input->broken_members)
        snprintf(database->fault, sizeof database->fault, "%s%s",
                 input->is_refused ? "" : DAMAGED ": ",
                 input->fault[0] ? input->fault : "wrong checksum");
    if (descriptor >= 0)
        close(descriptor);
    free(path);
    return size;
}

static void restrict_to_reading(struct database *database, int64_t size)
{
    sqlite3 *handle = database->handle;
    database->work_left = FREE_WORK + WORK_PER_BYTE * size;
    sqlite3_progress_handler(handle, WORK_BETWEEN_CHECKS, is_overspent, database);
    sqlite3_limit(handle, SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES);
    sqlite3_limit(handle, SQLITE_LIMIT_SQL_LENGTH, 1 << 20);
    sqlite3_db_config(handle, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
    succeeds(database,
             sqlite3_exec(handle, "PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON", NULL,
                          NULL, NULL));
}

bool database_open(struct database *database, const char *path, struct error *error)
{
    struct input input;
    struct stat status;
    *database = (struct database){0};
    if (!input_open(&input, path, COPY_WINDOW, error))
        return false;
    int64_t size = 0;
    /* As immutable, a file needs no lock and no journal, and so no right to write. */
    if (!database_recognizes(input_head(&input)))
        database_refuse(database, "it is no SQLite database, or its start is lost");
    else if (input_is_plain_file(&input) && stat(path, &status) == 0 &&
             connect_to(database, path, "?immutable=1"))
        size = status.st_size;
    else
        size = connect_to_copy(database, &input);
    /* SQLite would read the rest of a last page as zeroes. No page is smaller than this. */
    if (size % 512)
        database_refuse(database, DAMAGED "; export it again");
    input_close(&input);
    if (!database->fault[0])
        restrict_to_reading(database, size);
    return database_check(database, path, error);
}

/* Frees the text. */
static sqlite3_stmt *prepare(struct database *database, char *sql)
{
    sqlite3_stmt *query = NULL;
    if (!database->fault[0])
        succeeds(database, sqlite3_prepare_v2(database->handle, sql, -1, &query, NULL));
    free(sql);
    return query;
}

static bool gives_row(struct database *database, char *sql)
{
    sqlite3_stmt *query = prepare(database, sql);
    bool gives = database_next(database, query);
    sqlite3_finalize(query);
    return gives;
}

bool database_has_table(struct database *database, const char *table)
{
    return gives_row(database, xformat("SELECT 1 FROM sqlite_master WHERE name = '%s' AND "
                                       "sql LIKE 'CREATE TABLE%%'",
                                       table));
}

sqlite3_stmt *database_select(struct database *database, const char *table, const char *columns,
                              const char *condition)
{
    if (!database_has_table(database, table))
        return NULL;
    /* This leaves out generated columns, which run code too. */
    sqlite3_stmt *names = prepare(database, xformat("PRAGMA table_info(%s)", table));
    uint64_t present = 0;
    while (database_next(database, names)) {
        char *name = xformat("%s ", (const char *)sqlite3_column_text(names, 1));
        int place = 0;
        for (const char *at = columns; *at; at += strcspn(at, " ") + 1, place++)
            present |= (uint64_t)(strncasecmp(at, name, strlen(name)) == 0 &&
                                  strlen(name) == strcspn(at, " ") + 1)
                       << place;
        free(name);
    }
    sqlite3_finalize(names);
    byte_vec list = {0};
    for (const char *at = columns; *at; at += strcspn(at, " ") + 1, present >>= 1) {
        bytes_add(&list, text_of(at == columns ? "" : ", "));
        bytes_add(&list, text_of(present & 1 ? "[" : "NULL AS ["));
        bytes_add(&list, (struct text){at, strcspn(at, " ")});
        bytes_add(&list, text_of("]"));
    }
    char *sql = xformat("SELECT * FROM (SELECT %.*s FROM %s) WHERE %s", (int)list.count, list.items,
                        table, condition ? condition : "1");
    VEC_FREE(list);
    return prepare(database, sql);
}

bool database_next(struct database *database, sqlite3_stmt *query)
{
    if (!query || database->fault[0])
        return false;
    int status = sqlite3_step(query);
    return succeeds(database, status) && status == SQLITE_ROW;
}

int64_t database_integer(sqlite3_stmt *query, int column)
{
    sqlite3_value *value = sqlite3_column_value(query, column);
    return sqlite3_value_type(value) == SQLITE_INTEGER ? sqlite3_value_int64(value) : UNKNOWN;
}

struct text database_text(struct database *database, sqlite3_stmt *query, int column)
{
    const char *bytes = sqlite3_column_blob(query, column);
    int length = bytes ? sqlite3_column_bytes(query, column) : 0;
    database_spend(database, length);
    return (struct text){bytes ? bytes : "", (size_t)min64(length, MAX_TEXT_LENGTH)};
}

bool database_check(const struct database *database, const char *path, struct error *error)
{
    return !database->fault[0] || FAIL(error, "%s: %s", path, database->fault);
}

void database_close(struct database *database)
{
    sqlite3_close(database->handle);
    database->handle = NULL;
}
