#include "report/json/json_history.h"

#include "report/common/format.h"
#include "report/prose/earlier_text.h"

static void add_period(cJSON *list, const struct earlier_steps *earlier,
                       const struct earlier_period *period)
{
    cJSON *entry = add_entry(list);
    add_int(entry, "first_step", period->first_step);
    add_int(entry, "count", period->count);
    add_int(entry, "time_ns", period->start - earlier->start);
    add_int(entry, "step_ns", period->means.length);
    add_int(entry, "in_calls_ns", period->means.in_calls);
    add_int(entry, "input_ns", period->means.input);
    add_int(entry, "gc_ns", period->means.gc);
    add_int(entry, "paused_ns", period->means.paused);
    add_int(entry, "longest_ns", period->longest);
    add_int(entry, "longest_step", period->longest_step);
}

static void add_event(cJSON *list, const struct earlier_steps *earlier,
                      const struct earlier_event *event)
{
    static const char *const kinds[] = {EARLIER_KINDS(AS_NAME)};
    static const char *const causes[] = {EARLIER_CAUSES(AS_NAME)};
    cJSON *entry = add_entry(list);
    add_string(entry, "kind", kinds[event->kind]);
    add_int(entry, "first_step", event->first_step);
    add_int(entry, "last_step", event->last_step);
    add_int(entry, "time_ns", event->start - earlier->start);
    add_int(entry, "duration_ns", event->end - event->start);
    add_int(entry, "step_ns", event->step);
    add_int(entry, "lost_ns", event->lost);
    cJSON_AddBoolToObject(entry, "lasts", event->lasts);
    add_ranks(entry, "ranks", &event->ranks);
    add_string(entry, "cause", causes[event->cause]);
    add_text(entry, "summary", earlier_text_of_event(earlier, event));
}

void json_history_add(cJSON *root, const struct earlier_steps *earlier)
{
    if (earlier->periods.count == 0) {
        cJSON_AddNullToObject(root, "history");
        return;
    }
    cJSON *history = cJSON_AddObjectToObject(root, "history");
    add_string(history, "unit", earlier->of_steps ? "step" : "call");
    add_string(history, "start", format_time_of_day(earlier->start).text);
    add_int(history, "duration_ns", earlier->end - earlier->start);
    add_int(history, "usual_step_ns", earlier->usual_step);
    cJSON *detail = cJSON_AddObjectToObject(history, "detail");
    bool has_steps = earlier->last_step >= earlier->first_detailed_step;
    add_int(detail, "first_step", has_steps ? earlier->first_detailed_step : UNKNOWN);
    add_int(detail, "last_step", has_steps ? earlier->last_step : UNKNOWN);
    add_int(detail, "time_ns", earlier->detail_start - earlier->start);
    cJSON *events = cJSON_AddArrayToObject(history, "events");
    VEC_EACH (event, earlier->events)
        add_event(events, earlier, event);
    cJSON *periods = cJSON_AddArrayToObject(history, "periods");
    VEC_EACH (period, earlier->periods)
        add_period(periods, earlier, period);
}
