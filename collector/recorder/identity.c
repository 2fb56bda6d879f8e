#include "collector/recorder/identity.h"

#include <cJSON.h>
#include <sched.h>
#include <unistd.h>

#include "base/process.h"
#include "base/text.h"
#include "base/version.h"
#include "collector/ranges.h"

#define MAX_CPUS 8192

static void add_affinity(cJSON *json, pid_t pid)
{
    cpu_set_t cpus[MAX_CPUS / CPU_SETSIZE];
    int numbers[MAX_CPUS], count = 0;
    if (sched_getaffinity(pid, sizeof cpus, cpus) != 0)
        return;
    for (int cpu = 0; cpu < MAX_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof cpus, cpus))
            numbers[count++] = cpu;
    char *list = xcalloc(RANGES_SIZE(count), 1);
    write_ranges(list, numbers, count);
    cJSON_AddStringToObject(json, "affinity", list);
    free(list);
}

static void add_nccl_settings(cJSON *json, char *const *environment)
{
    cJSON *settings = cJSON_AddObjectToObject(json, "nccl");
    for (; *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (!equals || !text_starts(text_of(*environment), "NCCL_"))
            continue;
        char *name = xstrndup(*environment, equals - *environment);
        cJSON_AddStringToObject(settings, name, equals + 1);
        free(name);
    }
}

static char *print_and_delete(cJSON *json)
{
    char *printed = cJSON_PrintUnformatted(json), *text = xstrdup(printed ? printed : "");
    cJSON_free(printed);
    cJSON_Delete(json);
    return text;
}

char *identity_assume_rank(const struct record *identity, const struct job_key *key)
{
    cJSON *json = cJSON_ParseWithLength(identity->text, identity->text_length);
    cJSON_DeleteItemFromObject(json, "is_starting");
    cJSON_ReplaceItemInObject(json, "rank_is_assumed", cJSON_CreateTrue());
    cJSON_ReplaceItemInObject(json, "job", cJSON_CreateString(key->name));
    return print_and_delete(json);
}

char *identity_describe(const struct recording_setup *setup)
{
    char host[HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "rank", setup->rank);
    cJSON_AddNumberToObject(json, "world_size", setup->world_size);
    cJSON_AddBoolToObject(json, "rank_is_assumed",
                          setup->assumed && (!setup->is_starting || setup->follows_rank));
    if (setup->is_starting)
        cJSON_AddTrueToObject(json, "is_starting");
    cJSON_AddStringToObject(json, "job", setup->key.name);
    cJSON_AddBoolToObject(json, "job_is_unique", setup->key.unique);
    cJSON_AddStringToObject(json, "launcher", setup->launcher_id);
    cJSON_AddStringToObject(json, "host", host);
    cJSON_AddNumberToObject(json, "pid", setup->pid);
    char *mark = process_unique_id(setup->pid);
    if (mark)
        cJSON_AddStringToObject(json, "process", mark);
    free(mark);
    add_affinity(json, setup->pid);
    add_nccl_settings(json, setup->environment);
    cJSON_AddStringToObject(json, "detail",
                            setup->config->plan.inside == DETAIL_FULL ? "full" : "light");
    cJSON_AddStringToObject(json, "ddptrace", DDPTRACE_VERSION);
    return print_and_delete(json);
}
