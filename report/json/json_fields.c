#include "report/json/json_fields.h"

#include <inttypes.h>
#include <math.h>

static void *allocate_or_exit(size_t size)
{
    return xcalloc(size, 1);
}

cJSON *json_root_new(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){allocate_or_exit, free});
    cJSON *root = cJSON_CreateObject();
    add_int(root, "schema", SCHEMA);
    return root;
}

void json_root_print(FILE *out, cJSON *root)
{
    char *text = cJSON_Print(root);
    fprintf(out, "%s\n", text);
    free(text);
    cJSON_Delete(root);
}

/* cJSON's numbers are doubles, which cannot hold every nanosecond count. */
void add_int(cJSON *object, const char *key, int64_t value)
{
    char digits[32];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    cJSON_AddRawToObject(object, key, value == UNKNOWN ? "null" : digits);
}

void add_string(cJSON *object, const char *key, const char *value)
{
    cJSON_AddItemToObject(object, key, value ? cJSON_CreateString(value) : cJSON_CreateNull());
}

void add_rounded(cJSON *object, const char *key, double value, int decimals)
{
    double scale = pow(10, decimals);
    cJSON_AddNumberToObject(object, key, round(value * scale) / scale);
}

void add_text(cJSON *object, const char *key, char *text)
{
    add_string(object, key, text);
    free(text);
}

void add_ranks(cJSON *object, const char *key, const int_vec *ranks)
{
    cJSON *list = cJSON_AddArrayToObject(object, key);
    VEC_EACH (rank, *ranks)
        cJSON_AddItemToArray(list, cJSON_CreateNumber(*rank));
}

void add_warnings(cJSON *object, const struct job *job)
{
    cJSON *warnings = cJSON_AddArrayToObject(object, "warnings");
    VEC_EACH (warning, job->warnings)
        cJSON_AddItemToArray(warnings, cJSON_CreateString(*warning));
}

cJSON *add_entry(cJSON *array)
{
    cJSON *entry = cJSON_CreateObject();
    cJSON_AddItemToArray(array, entry);
    return entry;
}

static struct short_text joined(const char *first, const char *second)
{
    struct short_text key;
    snprintf(key.text, sizeof key.text, "%s%s", first, second);
    return key;
}

void add_breakdown(cJSON *object, const char *key, const struct breakdown *breakdown)
{
    if (breakdown_length(breakdown) == 0) {
        cJSON_AddNullToObject(object, key);
        return;
    }
    cJSON *entry = cJSON_AddObjectToObject(object, key);
    add_int(entry, "step_ns", breakdown_length(breakdown));
    for (int part = 0; part < PART_COUNT; part++)
        add_int(entry, joined(part_name(part), "_ns").text, breakdown->parts[part]);
    add_int(entry, "communication_ns", breakdown->communication);
    add_rounded(entry, "overlap", breakdown_overlap(breakdown), 4);
}

static void add_usage(cJSON *entry, const char *prefix, struct usage usage)
{
    add_int(entry, joined(prefix, "_ns").text, (int64_t)fmin(usage.time, (double)MAX_TIME));
    add_rounded(entry, joined(prefix, "_calls").text, usage.count, 2);
}

void add_evidence(cJSON *object, const char *key, const evidence_vec *items, const char *own,
                  const char *other)
{
    cJSON *list = cJSON_AddArrayToObject(object, key);
    VEC_EACH (item, *items) {
        cJSON *entry = add_entry(list);
        add_string(entry, "kind", total_kind_name(item->kind));
        add_string(entry, "name", item->name);
        add_usage(entry, own, item->own);
        add_usage(entry, other, item->other);
        add_rounded(entry, "size_ratio", evidence_size_ratio(item), 3);
    }
}
