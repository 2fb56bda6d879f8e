#include "trace/ddpt/rank_identity.h"

#include <cJSON.h>

#include "trace/ddpt/rank_scanner.h"

static char *copy_string(const cJSON *object, const char *key)
{
    const char *value = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
    return value ? make_printable(xstrdup(value)) : NULL;
}

static int count_or_negative(const cJSON *object, const char *key)
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNumber(item) && item->valueint <= MAX_RANKS ? item->valueint : -1;
}

bool rank_identity_parse(const struct record *record, struct rank_identity *identity)
{
    cJSON *json = record->kind == RECORD_IDENTITY
                      ? cJSON_ParseWithLength(record->text, record->text_length)
                      : NULL;
    const cJSON *pid = cJSON_GetObjectItemCaseSensitive(json, "pid");
    *identity = (struct rank_identity){
        .rank = count_or_negative(json, "rank"),
        .world_size = count_or_negative(json, "world_size"),
        .rank_is_assumed = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(json, "rank_is_assumed")),
        .is_starting = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(json, "is_starting")),
        .pid = cJSON_IsNumber(pid) && pid->valueint > 0 ? pid->valueint : 0,
        .job = copy_string(json, "job"),
        .job_is_unique = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(json, "job_is_unique")),
        .launcher = copy_string(json, "launcher"),
        .host = copy_string(json, "host"),
        .affinity = copy_string(json, "affinity"),
        .process = copy_string(json, "process"),
    };
    cJSON_Delete(json);
    if (identity->rank >= 0 && identity->rank < identity->world_size && identity->job &&
        identity->launcher)
        return true;
    rank_identity_free(identity);
    return false;
}

void rank_identity_free(struct rank_identity *identity)
{
    free(identity->job);
    free(identity->launcher);
    free(identity->host);
    free(identity->affinity);
    free(identity->process);
    *identity = (struct rank_identity){0};
}

/* A launcher's first probe comes within seconds, or not at all. */
#define PROBE_SEARCH_TIME (5 * SECOND)
#define PROBE_SEARCH_RECORDS 20000

static void find_hub(struct rank_scanner *scanner, struct file_identity *file)
{
    struct record record;
    for (int i = 0; i < PROBE_SEARCH_RECORDS && rank_scanner_next(scanner, &record) &&
                    (file->part || record.time < file->start + PROBE_SEARCH_TIME);
         i++) {
        int64_t offset = record.fields[PROBE_OFFSET];
        if (record.kind == RECORD_PROBE && offset > -MAX_TIME && offset < MAX_TIME) {
            file->hub = record.fields[PROBE_HUB];
            file->start -= offset;
            file->end -= offset;
            return;
        }
    }
}

bool rank_identity_of_file(const struct record *record, struct file_identity *file)
{
    struct rank_identity identity;
    if (!rank_identity_parse(record, &identity))
        return false;
    *file = (struct file_identity){.rank = identity.rank,
                                   .world_size = identity.world_size,
                                   .rank_is_assumed = identity.rank_is_assumed,
                                   .is_starting = identity.is_starting,
                                   .job_is_unique = identity.job_is_unique,
                                   .job = xstrdup(identity.job),
                                   .launcher = xstrdup(identity.launcher),
                                   .part = record->fields[IDENTITY_PART],
                                   .created = record->time,
                                   .start = record->time,
                                   .end = record->time};
    rank_identity_free(&identity);
    return true;
}

bool rank_identity_read(const char *path, struct file_identity *file, struct error *error)
{
    struct rank_scanner scanner;
    struct record record;
    if (!rank_scanner_open(&scanner, path, error))
        return false;
    bool known = rank_scanner_next(&scanner, &record) && rank_identity_of_file(&record, file);
    if (known) {
        file->end = max64(file->end, rank_scanner_last_time(path));
        find_hub(&scanner, file);
    }
    rank_scanner_close(&scanner);
    return known || FAIL(error, "%s: the record that names the rank is cut or corrupt", path);
}
