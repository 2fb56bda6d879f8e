#include "watch/alerts/alerts.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "watch/alerts/commands.h"
#include "watch/alerts/server.h"

struct alerts {
    const struct alert_options *options;
    struct server *server; /* or NULL */
    struct commands commands;
    bool file_has_failed;
};

struct alerts *alerts_open(const struct alert_options *options, bool has_screen,
                           struct error *error)
{
    struct output output;
    if (options->file && !options->file[0]) {
        error_set(error, "--prometheus takes the name of a file");
        return NULL;
    }
    if (options->file && !output_open(&output, options->file, error))
        return NULL;
    if (options->file)
        output_discard(&output);
    struct server *server = options->address ? server_open(options->address, error) : NULL;
    if (options->address && !server)
        return NULL;
    struct alerts *alerts = xmalloc(sizeof *alerts);
    *alerts = (struct alerts){options, server,
                              .commands.drops_output = has_screen && isatty(STDERR_FILENO)};
    return alerts;
}

static bool write_file(const char *path, struct text metrics, struct error *error)
{
    struct output output;
    if (!output_open(&output, path, error))
        return false;
    /* node_exporter runs as a user of its own. A file that exists keeps its mode. */
    if (output.temporary && access(path, F_OK) != 0)
        fchmod(fileno(output.stream), 0644);
    output_write(&output, metrics, error);
    return output_commit(&output, error);
}

static void run_command(struct alerts *alerts, const struct watch_state *state,
                        const struct watch_event *event, string_vec *warnings)
{
    const char *kind = event->kind == EVENT_HANG ? "hang" : "finding";
    cJSON *json = event->json ? cJSON_Duplicate(event->json, true) : cJSON_CreateObject();
    cJSON_AddStringToObject(json, "event", kind);
    cJSON_AddItemToObject(json, "run",
                          state->run ? cJSON_CreateString(state->run) : cJSON_CreateNull());
    if (!cJSON_HasObjectItem(json, "summary"))
        cJSON_AddStringToObject(json, "summary", event->text);
    char *text = cJSON_PrintUnformatted(json);
    char *line = xformat("%s\n", text ? text : "{}");
    commands_start(&alerts->commands, alerts->options->command, line, warnings);
    free(line);
    cJSON_free(text);
    cJSON_Delete(json);
}

static void publish(struct alerts *alerts, const struct watch_state *state, string_vec *warnings)
{
    const struct alert_options *options = alerts->options;
    byte_vec metrics = metrics_format(state, &options->labels);
    struct error error;
    bool has_failed = options->file && !write_file(options->file, text_in(&metrics), &error);
    if (has_failed && !alerts->file_has_failed)
        WARN(warnings, "%s.", error.text);
    alerts->file_has_failed = has_failed;
    if (alerts->server)
        server_publish(alerts->server, text_in(&metrics), warnings);
    VEC_FREE(metrics);
}

void alerts_update(struct alerts *alerts, struct watch_state *state)
{
    string_vec warnings = {0};
    if (alerts->options->file || alerts->server)
        publish(alerts, state, &warnings);
    commands_reap(&alerts->commands, &warnings);
    VEC_EACH (event, state->events)
        if (alerts->options->command && (event->kind == EVENT_FINDING || event->kind == EVENT_HANG))
            run_command(alerts, state, event, &warnings);
    VEC_EACH (warning, warnings)
        state_tell(state, EVENT_WARNING, *warning, NULL);
    VEC_FREE(warnings);
}

bool alerts_close(struct alerts *alerts)
{
    string_vec warnings = {0};
    commands_finish(&alerts->commands, &warnings);
    VEC_EACH (warning, warnings)
        say("warning: %s", *warning);
    string_vec_free(&warnings);
    if (alerts->server)
        server_close(alerts->server);
    bool is_written = !alerts->file_has_failed;
    free(alerts);
    return is_written;
}
