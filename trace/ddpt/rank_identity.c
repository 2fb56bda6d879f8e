#include "trace/ddpt/rank_identity.h"

#include <cJSON.h>

#include "base/text.h"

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
    *identity = (struct rank_identity){
        .rank = count_or_negative(json, "rank"),
        .world_size = count_or_negative(json, "world_size"),
        .rank_is_assumed = cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(json, "rank_is_assumed")),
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
