#include "watch/views/lines.h"

#include <math.h>

#include "report/common/format.h"
#include "report/json/json_fields.h"

static struct short_text time_of_day(void)
{
    return format_time_of_day(clock_now_ns(CLOCK_REALTIME));
}

void lines_write_events(FILE *out, const struct watch_state *state)
{
    VEC_EACH (event, state->events) {
        if (event->kind == EVENT_WARNING)
            say("warning: %s", event->text);
        else
            fprintf(out, "%s %s: %s\n", time_of_day().text, watch_event_name(event->kind),
                    event->text);
    }
}

/* The fields of a report, for a run that has none yet. */
static cJSON *empty_report(const struct watch_state *state)
{
    static const char *const lists[] = {"missing_ranks",     "heavy_stage_ranks", "ranks",
                                        "worst_collectives", "traffic",           "slow_groups",
                                        "warnings"};
    static const char *const unknown[] = {"collectives", "sends",           "what_if", "steps",
                                          "stall",       "unsampled_steps", "hang",    "waiting",
                                          "crash",       "history"};
    cJSON *root = json_root_new();
    add_string(root, "run", state->run);
    add_int(root, "world_size", state->run ? (int64_t)state->ranks.count : UNKNOWN);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        cJSON_AddArrayToObject(root, lists[i]);
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        cJSON_AddNullToObject(root, unknown[i]);
    return root;
}

static void add_findings(cJSON *root, const struct watch_state *state)
{
    cJSON *findings = cJSON_AddArrayToObject(root, "findings"),
          *stragglers = cJSON_AddArrayToObject(root, "stragglers");
    bool *is_listed = xcalloc(state->ranks.count + 1, sizeof *is_listed);
    int64_t step = state->step_time, gain = 0;
    VEC_EACH (finding, state->findings) {
        cJSON_AddItemReferenceToArray(findings, finding->json);
        gain = finding->stragglers.count ? max64(gain, finding->gain) : gain;
        VEC_EACH (straggler, finding->stragglers) {
            if (!is_listed[straggler->rank])
                cJSON_AddItemReferenceToArray(stragglers, straggler->json);
            is_listed[straggler->rank] = true;
        }
    }
    free(is_listed);
    /* A rank that has recovered stays named for a while, and then has nothing to gain. */
    bool is_known = step > gain && state->verdict != VERDICT_INCONCLUSIVE && !state->is_hung;
    cJSON *what_if = cJSON_AddObjectToObject(root, "what_if");
    add_int(what_if, "step_ns", step);
    add_int(what_if, "step_without_stragglers_ns", is_known ? step - gain : UNKNOWN);
    add_rounded(what_if, "throughput_gain", is_known ? (double)gain / (double)(step - gain) : NAN,
                4);
}

static void add_watch(cJSON *root, const struct watch_state *state)
{
    cJSON *watch = cJSON_AddObjectToObject(root, "watch");
    add_string(watch, "time", time_of_day().text);
    add_string(watch, "status", watch_status_name(state->status));
    add_int(watch, "step", state->step);
    add_int(watch, "step_ns", state->step_time);
    add_int(watch, "data_age_ns", state->data_age);
    add_int(watch, "unconfirmed", (int64_t)state->unconfirmed);
    add_int(watch, "skipped_ns", state->skipped);
    cJSON *silent = cJSON_AddArrayToObject(watch, "silent_ranks");
    VEC_EACH (rank, state->ranks)
        if (rank->is_silent)
            cJSON_AddItemToArray(silent, cJSON_CreateNumber((double)(rank - state->ranks.items)));
    cJSON *events = cJSON_AddArrayToObject(watch, "events");
    VEC_EACH (event, state->events) {
        cJSON *entry = add_entry(events);
        add_string(entry, "kind", watch_event_name(event->kind));
        add_string(entry, "text", event->text);
    }
}

/* Borrows the fields of `from` that the root still lacks. */
static void add_other_fields(cJSON *root, const cJSON *from)
{
    for (cJSON *field = from ? from->child : NULL; field; field = field->next)
        if (!cJSON_GetObjectItemCaseSensitive(root, field->string))
            cJSON_AddItemReferenceToObject(root, field->string, field);
}

void lines_write_json(FILE *out, const struct watch_state *state)
{
    cJSON *root = json_root_new(), *empty = empty_report(state);
    add_watch(root, state);
    add_string(root, "verdict", verdict_name(state->verdict));
    add_text(root, "summary", state_describe(state));
    add_findings(root, state);
    add_other_fields(root, state->trouble.json);
    add_other_fields(root, state->report);
    add_other_fields(root, empty);
    char *line = cJSON_PrintUnformatted(root);
    fprintf(out, "%s\n", line);
    free(line);
    cJSON_Delete(root);
    cJSON_Delete(empty);
}
