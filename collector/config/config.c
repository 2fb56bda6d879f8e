#include "collector/config/config.h"

#include <cJSON.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/input.h"
#include "base/text.h"
#include "collector/config/installation.h"

#define LARGEST_CONFIG (1 << 20)
#define LAST_POSSIBLE_STEP 1e15
#define LONGEST_JOB_S 1e8

enum key_type {
    KEY_TEXT,
    KEY_PATH,
    KEY_PATTERNS,
    KEY_SIGNAL,
    KEY_FLAG,
    KEY_NUMBER,
    KEY_DETAIL,
    KEY_WINDOW
};

struct key {
    const char *name;
    enum key_type type;
    size_t offset;
    double least, most; /* of a number or a detail */
};

#define AT(member) offsetof(struct record_config, member)

static const struct key top_keys[] = {
    {"description", KEY_TEXT, 0, 0, 0},
    {"detail", KEY_DETAIL, AT(plan.inside), DETAIL_LIGHT, DETAIL_FULL},
    {"window", KEY_WINDOW, 0, 0, 0},
    {"sample_steps", KEY_NUMBER, AT(plan.sampling.steps), 2, LAST_POSSIBLE_STEP},
    {"sample_every", KEY_NUMBER, AT(plan.sampling.every), 1, LAST_POSSIBLE_STEP},
    {"sample_every_s", KEY_NUMBER, AT(plan.sampling.every_s), 1, 86400},
    {"stack_hz", KEY_NUMBER, AT(stack_hz), 0, 1000},
    {"buffer_kb", KEY_NUMBER, AT(buffer_kb), 4, 1 << 20},
    {"max_file_mb", KEY_NUMBER, AT(max_file_mb), 1, 1 << 30},
    {"drop_oldest", KEY_FLAG, AT(drop_oldest), 0, 0},
    {"probe_clocks", KEY_FLAG, AT(probe_clocks), 0, 0},
    {"probe_interval_s", KEY_NUMBER, AT(probe_interval_s), 1, 86400},
    {"rendezvous_timeout_s", KEY_NUMBER, AT(rendezvous_timeout_s), 0, 3600},
    {"set_environment", KEY_FLAG, AT(set_environment), 0, 0},
    {"cupti", KEY_FLAG, AT(cupti), 0, 0},
    {"cupti_library", KEY_PATH, AT(cupti_library), 0, 0},
    {"stall_flush_s", KEY_NUMBER, AT(stall_flush_s), 1, 86400},
    {"nccl_plugin", KEY_FLAG, AT(nccl_plugin), 0, 0},
    {"channel_timing", KEY_FLAG, AT(channel_timing), 0, 0},
    {"comm_kernels", KEY_PATTERNS, AT(comm_kernels), 0, 0},
    {0},
};

static const struct key window_keys[] = {
    {"first_step", KEY_NUMBER, AT(plan.first_step), 0, LAST_POSSIBLE_STEP},
    {"last_step", KEY_NUMBER, AT(plan.last_step), 0, LAST_POSSIBLE_STEP},
    {"start_s", KEY_NUMBER, AT(window_start_s), 0, LONGEST_JOB_S},
    {"duration_s", KEY_NUMBER, AT(window_duration_s), 1, LONGEST_JOB_S},
    {"signal", KEY_SIGNAL, AT(window_signal), 0, 0},
    {"outside", KEY_DETAIL, AT(plan.outside), DETAIL_OFF, DETAIL_LIGHT},
    {0},
};

static const char *const detail_names[] = {"off", "light", "full"};

struct record_config config_defaults(void)
{
    return (struct record_config){.plan = {0, INT64_MAX, DETAIL_FULL, DETAIL_OFF, {10, 200, 60}},
                                  .window_start_s = -1,
                                  .stack_hz = 20,
                                  .buffer_kb = 8192,
                                  .max_file_mb = 1024,
                                  .probe_interval_s = 10,
                                  .rendezvous_timeout_s = 15,
                                  .drop_oldest = true,
                                  .probe_clocks = true,
                                  .set_environment = true,
                                  .cupti = true,
                                  .nccl_plugin = true,
                                  .stall_flush_s = 5};
}

struct parsing {
    struct record_config *config;
    const char *file, *section;
    struct error *error;
};

static bool wrong_value(const struct parsing *parsing, const cJSON *item, const char *wanted)
{
    char *value = cJSON_PrintUnformatted(item);
    error_set(parsing->error, "%s: \"%s%s\" must be %s, not %.80s", parsing->file, parsing->section,
              item->string, wanted, value ? value : "that");
    cJSON_free(value);
    return false;
}

static bool unknown_key(const struct parsing *parsing, const cJSON *item, const struct key *keys)
{
    char known[512] = "";
    for (const struct key *key = keys; key->name; key++)
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
                 key > keys ? ", " : "", key->name);
    return FAIL(parsing->error, "%s: unknown key \"%s%s\"; the keys are %s", parsing->file,
                parsing->section, item->string, known);
}

static bool parse_object(struct parsing parsing, const cJSON *object, const struct key *keys);

static bool parse_patterns(struct comm_patterns *patterns, const cJSON *list)
{
    for (const cJSON *item = list->child; item; item = item->next)
        if (!cJSON_IsString(item) || !comm_patterns_add(patterns, item->valuestring))
            return false;
    return cJSON_IsArray(list);
}

static bool parse_value(struct parsing parsing, const cJSON *item, const struct key *key)
{
    void *member = (char *)parsing.config + key->offset;
    double number = item->valuedouble;
    const char *text = cJSON_IsString(item) ? item->valuestring : "";
    char wanted[96];
    switch (key->type) {
    case KEY_TEXT:
        return cJSON_IsString(item) || wrong_value(&parsing, item, "a string");
    case KEY_PATH:
        return (text[0] &&
                snprintf(member, LONGEST_CONFIG_PATH, "%s", text) < LONGEST_CONFIG_PATH) ||
               wrong_value(&parsing, item, "a path");
    case KEY_PATTERNS:
        return parse_patterns(member, item) ||
               wrong_value(&parsing, item, "a list of " COMM_PATTERN_RULE);
    case KEY_SIGNAL:
        *(int *)member = !strcmp(text, "SIGUSR1")   ? SIGUSR1
                         : !strcmp(text, "SIGUSR2") ? SIGUSR2
                                                    : 0;
        return *(int *)member || wrong_value(&parsing, item, "\"SIGUSR1\" or \"SIGUSR2\"");
    case KEY_FLAG:
        *(bool *)member = cJSON_IsTrue(item);
        return cJSON_IsBool(item) || wrong_value(&parsing, item, "true or false");
    case KEY_NUMBER:
        snprintf(wanted, sizeof wanted, "a whole number from %.0f to %.0f", key->least, key->most);
        if (!cJSON_IsNumber(item) || number != floor(number) || number < key->least ||
            number > key->most)
            return wrong_value(&parsing, item, wanted);
        *(int64_t *)member = (int64_t)number;
        return true;
    case KEY_DETAIL:
        for (int detail = (int)key->least; detail <= (int)key->most; detail++) {
            *(enum detail *)member = detail;
            if (strcmp(text, detail_names[detail]) == 0)
                return true;
        }
        snprintf(wanted, sizeof wanted, "\"%s\" or \"%s\"", detail_names[(int)key->least],
                 detail_names[(int)key->most]);
        return wrong_value(&parsing, item, wanted);
    case KEY_WINDOW:
        if (!cJSON_IsObject(item))
            return wrong_value(&parsing, item, "an object");
        parsing.section = "window.";
        return parse_object(parsing, item, window_keys);
    }
    return false;
}

static bool parse_object(struct parsing parsing, const cJSON *object, const struct key *keys)
{
    for (const cJSON *item = object->child; item; item = item->next) {
        const struct key *key = keys;
        while (key->name && strcmp(key->name, item->string) != 0)
            key++;
        if (!key->name)
            return unknown_key(&parsing, item, keys);
        if (cJSON_GetObjectItemCaseSensitive(object, item->string) != item)
            return FAIL(parsing.error, "%s: \"%s%s\" is given twice", parsing.file, parsing.section,
                        item->string);
        if (!parse_value(parsing, item, key))
            return false;
    }
    return true;
}

static bool settle_window(struct record_config *config, const cJSON *window, const char *name,
                          struct error *error)
{
    bool has_steps =
        cJSON_HasObjectItem(window, "first_step") || cJSON_HasObjectItem(window, "last_step");
    if (has_steps && config->plan.last_step < config->plan.first_step)
        return FAIL(error, "%s: \"window.last_step\" lies before \"window.first_step\"", name);
    if (config->window_duration_s && config->window_start_s < 0 && !config->window_signal) {
        if (has_steps)
            return FAIL(error,
                        "%s: beside steps, \"window.duration_s\" needs \"start_s\" or \"signal\"",
                        name);
        config->window_start_s = 0;
    }
    /* With no step given, every step would be inside. */
    if (window && !has_steps && (config->window_start_s >= 0 || config->window_signal))
        config->plan.first_step = INT64_MAX;
    return true;
}

bool config_parse(struct record_config *config, const char *text, const char *name,
                  struct error *error)
{
    const char *fault = text;
    cJSON *root = cJSON_ParseWithOpts(text, &fault, true);
    if (!root) {
        int line = 1;
        for (const char *at = text; at < fault; at++)
            line += *at == '\n';
        return FAIL(error, "%s: line %d: not valid JSON", name, line);
    }
    bool parsed = cJSON_IsObject(root)
                      ? parse_object((struct parsing){config, name, "", error}, root, top_keys)
                      : FAIL(error, "%s: a config is a JSON object", name);
    parsed = parsed && settle_window(config, cJSON_GetObjectItem(root, "window"), name, error);
    cJSON_Delete(root);
    return parsed;
}

static bool load_file(struct record_config *config, const char *path, struct error *error)
{
    struct input input;
    if (!input_open(&input, path, 4096, error))
        return false;
    bool too_large = input_need(&input, LARGEST_CONFIG);
    char *text = xstrndup(input.at, input.end - input.at);
    bool loaded =
        too_large || input.fault[0]
            ? FAIL(error, "%s: %s", path, too_large ? "too large for a config" : input.fault)
            : config_parse(config, text, path, error);
    free(text);
    input_close(&input);
    return loaded;
}

bool config_load(struct record_config *config, const char *name, struct error *error)
{
    char *place =
        xformat("share/ddptrace/configs/%s%s", name, string_ends(name, ".json") ? "" : ".json");
    char *preset = installation_path(place);
    struct stat status;
    bool is_file = stat(name, &status) == 0 && !S_ISDIR(status.st_mode);
    bool is_preset = !is_file && !strchr(name, '/') && stat(preset, &status) == 0;
    bool loaded = load_file(config, is_preset ? preset : name, error);
    free(place);
    free(preset);
    return loaded;
}
