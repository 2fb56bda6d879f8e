#include "watch/trend.h"

#include <inttypes.h>
#include <math.h>

#include "report/common/format.h"
#include "report/json/json_fields.h"
#include "watch/thresholds.h"

#define MAX_POINTS 256
/* With windows of a second, the past then reaches back over two hours. */
#define PAST_DOUBLINGS 5
#define MIN_BASELINE_POINTS 5

static void add_share(struct trend_point *sum, const struct trend_point *point, double share)
{
    sum->step_time += share * (point->step_time - sum->step_time);
    sum->quick_time += share * (point->quick_time - sum->quick_time);
    for (int part = 0; part < PART_COUNT; part++)
        sum->parts[part] += share * (point->parts[part] - sum->parts[part]);
    sum->window = point->window;
}

static void drop_oldest(trend_point_vec *points)
{
    memmove(points->items, points->items + 1, --points->count * sizeof *points->items);
}

static void add_to_past(struct trend *trend, const struct trend_point *point)
{
    trend_point_vec *past = &trend->past;
    add_share(&trend->sum, point, 1 / (double)++trend->summed);
    if (trend->summed < 1U << trend->doublings)
        return;
    VEC_PUSH(*past, trend->sum);
    trend->summed = 0;
    if (past->count < MAX_POINTS)
        return;
    if (trend->doublings == PAST_DOUBLINGS) {
        drop_oldest(past);
        return;
    }
    trend->doublings++;
    past->count /= 2;
    for (size_t i = 0; i < past->count; i++) {
        past->items[i] = past->items[2 * i];
        add_share(&past->items[i], &past->items[2 * i + 1], 0.5);
    }
}

static struct trend_level level_of(const struct trend_point *points, size_t count)
{
    struct trend_level level = {.least = INFINITY};
    double times[MAX_POINTS];
    for (size_t i = 0; i < count; i++) {
        add_share(&level.usual, &points[i], 1 / (double)(i + 1));
        times[i] = points[i].step_time;
        level.least = fmin(level.least, times[i]);
        level.most = fmax(level.most, times[i]);
    }
    level.usual.window = points[count / 2].window;
    level.usual.step_time = stats_median(times, count);
    level.sigma = stats_robust_sigma(times, count);
    return level;
}

/* Work that a rank is not seen to do may be anything, so more of it names no cause. */
static const char *cause_of(const struct trend_level *before, const struct trend_level *now)
{
    static const struct {
        enum part part;
        enum cause cause;
    } causes[] = {{PART_TRANSFER, CAUSE_NETWORK},
                  {PART_INPUT, CAUSE_INPUT},
                  {PART_IDLE, CAUSE_HOST},
                  {PART_COPIES, CAUSE_MEMCPY}};
    for (size_t i = 0; i < COUNT_OF(causes); i++)
        if (2 * (now->usual.parts[causes[i].part] - before->usual.parts[causes[i].part]) >
            now->usual.step_time - before->usual.step_time)
            return cause_name(causes[i].cause);
    return cause_name(CAUSE_UNKNOWN);
}

static cJSON *slowdown_json(const struct trend_point *onset, const struct trend_level *before,
                            const struct trend_level *now)
{
    static const char *const unknown[] = {"where",
                                          "count",
                                          "size_correlation",
                                          "host",
                                          "host_load",
                                          "bubble_gain_ns_per_step",
                                          "link_errors",
                                          "tcp_retransmitted"};
    double usual = before->usual.step_time, gain = now->usual.step_time - usual;
    cJSON *json = cJSON_CreateObject();
    add_string(json, "kind", finding_kind_name(FINDING_SLOWDOWN));
    add_ranks(json, "ranks", &(int_vec){0});
    add_string(json, "cause", cause_of(before, now));
    add_int(json, "gain_ns_per_step", to_time(gain));
    add_int(json, "gain_low_ns", to_time(fmax(now->least - usual - before->sigma, 0)));
    add_int(json, "gain_high_ns", to_time(now->most - usual + before->sigma));
    add_rounded(json, "gain_share", gain / now->usual.step_time, 4);
    add_string(json, "gain_basis", gain_basis_name(GAIN_BY_STEPS));
    add_text(json, "title",
             onset->step == UNKNOWN ? xstrdup("The job got slower")
                                    : xformat("The job got slower at step %" PRId64, onset->step));
    add_text(json, "summary",
             xformat("A step took %s earlier and takes %s now, and no other finding explains it.",
                     format_time(usual).text, format_time(now->usual.step_time).text));
    add_string(json, "check",
               "Look in your logs and monitoring for what changed then; 'ddptrace report' shows "
               "which part of the step grew.");
    cJSON *start = cJSON_AddObjectToObject(json, "onset");
    add_int(start, "step", onset->step);
    add_int(start, "time_ns", UNKNOWN);
    add_string(start, "time_of_day",
               onset->wall_time == UNKNOWN ? NULL : format_time_of_day(onset->wall_time).text);
    add_int(start, "gain_ns_per_step", to_time(gain));
    add_int(json, "own_ns", to_time(now->usual.step_time));
    add_int(json, "usual_ns", to_time(usual));
    for (size_t i = 0; i < COUNT_OF(unknown); i++)
        cJSON_AddNullToObject(json, unknown[i]);
    cJSON_AddArrayToObject(json, "evidence");
    return json;
}

static struct watch_finding slowdown_of(const struct trend_point *onset,
                                        const struct trend_level *before,
                                        const struct trend_level *now)
{
    double gain = now->usual.step_time - before->usual.step_time;
    struct watch_finding told = {
        FINDING_SLOWDOWN, .gain = to_time(gain), .share = gain / now->usual.step_time,
        .json = slowdown_json(onset, before, now), .topic = FINDING_SLOWDOWN};
    told.text = xformat("%s: fixing that gains %s of a %s step (%.0f%%).\n  %s\n  %s\n",
                        cJSON_GetObjectItem(told.json, "title")->valuestring,
                        format_time(gain).text, format_time(now->usual.step_time).text,
                        100 * told.share, cJSON_GetObjectItem(told.json, "summary")->valuestring,
                        cJSON_GetObjectItem(told.json, "check")->valuestring);
    return told;
}

/* By findings that are newer than the steps that it is compared with. */
static bool is_explained(const struct watch_state *state, const struct trend_level *before,
                         double gain)
{
    double explained = 0;
    VEC_EACH (told, state->findings)
        if (told->kind != FINDING_SLOWDOWN && told->gain != UNKNOWN &&
            told->first_window > before->usual.window)
            explained += (double)told->gain;
    return 2 * explained > gain;
}

static void look_for_slowdown(struct trend *trend, struct watch_state *state,
                              const struct trend_level *now)
{
    struct trend_level before = level_of(trend->past.items, trend->past.count / 2);
    double usual = before.usual.step_time, gain = now->usual.step_time - usual;
    if (now->least <= usual + fmax(SLOWDOWN_SHARE * usual, BURST_SIGMAS * before.sigma))
        return;
    /* Where every few steps are long, windows of another length get another share of those. */
    if (now->usual.quick_time <= (1 + SLOWDOWN_SHARE / 2) * before.usual.quick_time)
        return;
    const struct trend_point *first = &VEC_LAST(state->history);
    /* A finding shrinks in the very window in which it ends, and the level only later. */
    if (is_explained(state, &before, gain))
        trend->explained = first->window;
    if (first->window < trend->explained + SLOWDOWN_WINDOWS)
        return;
    while (first > state->history.items && first[-1].step_time > usual + gain / 2)
        first--;
    trend->onset = *first;
    trend->before = before;
    struct watch_finding told = slowdown_of(first, &before, now);
    VEC_PUSH(state->findings, told);
    state_tell(state, EVENT_FINDING, xstrdup(told.text), told.json);
}

/* Once the past holds nothing else, it is the job's new pace. */
static void follow_slowdown(const struct trend *trend, struct watch_state *state,
                            struct watch_finding *told, const struct trend_level *now)
{
    double usual = trend->before.usual.step_time, gain = now->usual.step_time - usual;
    bool stays = gain >= SLOWDOWN_SHARE / 2 * usual && !is_explained(state, &trend->before, gain) &&
                 trend->past.items->window < trend->onset.window;
    if (!stays)
        state_tell(
            state, EVENT_CLEARED,
            xformat("No longer told: slowdown, of the job. A step takes %s, against %s before.",
                    format_time(now->usual.step_time).text, format_time(usual).text),
            told->json);
    watch_finding_free(told);
    *told = stays ? slowdown_of(&trend->onset, &trend->before, now)
                  : state->findings.items[--state->findings.count];
}

static void judge(struct trend *trend, struct watch_state *state)
{
    const trend_point_vec *recent = &state->history;
    if (trend->past.count / 2 < MIN_BASELINE_POINTS || recent->count < SLOWDOWN_WINDOWS)
        return;
    struct trend_level now =
        level_of(recent->items + recent->count - SLOWDOWN_WINDOWS, SLOWDOWN_WINDOWS);
    VEC_EACH (told, state->findings) {
        if (told->kind == FINDING_SLOWDOWN) {
            follow_slowdown(trend, state, told, &now);
            return;
        }
    }
    look_for_slowdown(trend, state, &now);
}

void trend_add(struct trend *trend, struct watch_state *state, struct trend_point point)
{
    if (state->history.count == MAX_POINTS)
        drop_oldest(&state->history);
    VEC_PUSH(state->history, point);
    add_to_past(trend, &point);
    judge(trend, state);
}

void trend_free(struct trend *trend)
{
    VEC_FREE(trend->past);
}
