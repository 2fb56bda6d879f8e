#include "trace/nsight/export_cache.h"

#include "trace/nsight/table_scan.h"

#define MAX_IDLE 2

/* Every export has the first, but scripts that cut one down may keep only what they need. */
static bool is_export(struct database *database)
{
    return database_has_table(database, "StringIds") || database_has_table(database, "NVTX_EVENTS");
}

bool export_may_be_in(const char *path)
{
    struct database database;
    struct error ignored;
    bool is_other =
        database_open(&database, path, &ignored) && !is_export(&database) && !database.fault[0];
    database_close(&database);
    return !is_other;
}

struct nsight_export *export_read(const char *path, struct error *error)
{
    struct table_scan scan = {.export = export_new()};
    bool is_read = database_open(&scan.database, path, error);
    if (is_read && !is_export(&scan.database))
        database_refuse(&scan.database,
                        "it is an SQLite database, but no export of Nsight Systems");
    if (is_read) {
        table_scan_begin(&scan);
        nvtx_table_read(&scan);
        mpi_tables_read(&scan);
        cuda_tables_read(&scan);
        session_tables_read(&scan);
        is_read = database_check(&scan.database, path, error);
    }
    table_scan_free(&scan);
    if (is_read)
        return scan.export;
    export_free(scan.export);
    return NULL;
}

struct entry {
    char *path;
    struct nsight_export *export; /* NULL while it is read */
    size_t borrowers;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_been_read = PTHREAD_COND_INITIALIZER;
static VEC(struct entry) entries; /* the oldest first */

static struct entry *entry_of(const char *path)
{
    VEC_EACH (entry, entries)
        if (strcmp(entry->path, path) == 0)
            return entry;
    return NULL;
}

static void drop_idle(size_t spared)
{
    for (size_t i = entries.count; i--;) {
        struct entry *entry = &entries.items[i];
        if (entry->borrowers)
            continue;
        if (entry->export && spared) {
            spared--;
            continue;
        }
        export_free(entry->export);
        free(entry->path);
        memmove(entry, entry + 1, (--entries.count - i) * sizeof *entry);
    }
}

const struct nsight_export *export_borrow(const char *path, struct error *error)
{
    struct entry *entry;
    pthread_mutex_lock(&lock);
    while ((entry = entry_of(path)) && !entry->export)
        pthread_cond_wait(&has_been_read, &lock);
    struct nsight_export *export = entry ? entry->export : NULL;
    if (entry)
        entry->borrowers++;
    else
        VEC_PUSH(entries, (struct entry){xstrdup(path), .borrowers = 1});
    pthread_mutex_unlock(&lock);
    if (export)
        return export;

    export = export_read(path, error);
    pthread_mutex_lock(&lock);
    VEC_EACH (own, entries) {
        if (strcmp(own->path, path) == 0) {
            own->export = export;
            own->borrowers = export != NULL;
        }
    }
    drop_idle(MAX_IDLE);
    pthread_cond_broadcast(&has_been_read);
    pthread_mutex_unlock(&lock);
    return export;
}

void export_give_back(const struct nsight_export *export)
{
    pthread_mutex_lock(&lock);
    VEC_EACH (entry, entries)
        entry->borrowers -= entry->export == export;
    drop_idle(MAX_IDLE);
    pthread_mutex_unlock(&lock);
}

void exports_forget(void)
{
    pthread_mutex_lock(&lock);
    drop_idle(0);
    pthread_mutex_unlock(&lock);
}
