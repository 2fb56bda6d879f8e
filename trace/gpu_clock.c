#include "trace/gpu_clock.h"

#include <math.h>

#define LARGEST_OFFSET (20 * MILLISECOND) /* more is a damaged record, or a queue */
#define LARGEST_DRIFT 0.01
#define SLICES 16
#define MIN_SLICES 3
#define AGREEMENT (30 * MICROSECOND) /* how much the shortest latency of a launch varies */
#define USUAL_RETURN (10 * MICROSECOND)
#define SLOW_RETURN (100 * MICROSECOND) /* from a synchronisation, once the work is done */

/* From a launch to the start of its kernel: the offset, the latency, and any time in the queue. */
struct lag {
    int64_t time, length;
};

struct evidence_of_offset {
    const struct launches *launches;
    const struct rank_summary *summary;
    const interval_set *syncs;
    struct interval span;
    bool has_guesses;          /* then a call's issue may be one */
    struct lag prompt[SLICES]; /* the shortest in each slice of the span */
    int64_t shortest;          /* of all */
    int64_t *awaited;          /* by sync: the last end of what was launched since the one before */
};

static void note_task(struct evidence_of_offset *evidence, int64_t issued, int64_t start,
                      int64_t end)
{
    struct lag lag = {issued, start - issued};
    if (lag.length < -LARGEST_OFFSET || start == 0)
        return;
    size_t sync = VEC_PARTITION(call, *evidence->syncs, call->start <= issued);
    evidence->awaited[sync] = max64(evidence->awaited[sync], end);
    evidence->shortest = min64(evidence->shortest, lag.length);
    struct interval span = evidence->span;
    int64_t slice = (issued - span.start) / ((span.end - span.start) / SLICES + 1);
    struct lag *least = &evidence->prompt[min64(max64(slice, 0), SLICES - 1)];
    if (lag.length < least->length &&
        launches_is_prompt(evidence->launches, evidence->summary, start))
        *least = lag;
}

static void note_tasks(struct evidence_of_offset *evidence)
{
    const struct rank_summary *summary = evidence->summary;
    VEC_EACH (entry, evidence->launches->device) {
        const struct kept_event *launch = launch_of(evidence->launches, entry);
        if (launch && !launch_is_guessed(launch))
            note_task(evidence, launch->start, entry->start, entry->end);
    }
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            if (summary->groups.items[call->group].on_device && call->issued != call->start &&
                !evidence->has_guesses && call->end != UNKNOWN && !(call->flags & CALL_ROUGH))
                note_task(evidence, call->issued, call->start, call->end);
}

/* Lowers the line onto the lags that lie near it, and returns how many do. */
static size_t level(struct gpu_clock *line, const struct lag *lags, size_t count)
{
    int64_t residuals[SLICES];
    for (size_t i = 0; i < count; i++)
        residuals[i] = lags[i].length - gpu_clock_offset_at(line, lags[i].time);
    int64_t usual = lower_median64(residuals, count), lowest = usual;
    size_t near = 0;
    for (size_t i = 0; i < count; i++) {
        if (abs64(residuals[i] - usual) <= AGREEMENT) {
            near++;
            lowest = min64(lowest, residuals[i]);
        }
    }
    line->offset += lowest;
    return near;
}

static double median_slope(const struct lag *lags, size_t count)
{
    const double scale = 1e12;
    int64_t slopes[SLICES * SLICES / 2];
    size_t pairs = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i + 1; j < count; j++) {
            double slope =
                (double)(lags[j].length - lags[i].length) / (double)(lags[j].time - lags[i].time);
            slopes[pairs++] = llround(scale * fmax(-LARGEST_DRIFT, fmin(slope, LARGEST_DRIFT)));
        }
    }
    return (double)median64(slopes, pairs) / scale;
}

/* A kernel that finds the device idle starts a fixed latency after its launch. False unless the
 * shortest such lags lie on one line throughout the file. */
static bool fit_prompt_starts(const struct evidence_of_offset *evidence, struct gpu_clock *line)
{
    struct lag lags[SLICES];
    size_t count = 0;
    for (size_t i = 0; i < SLICES; i++)
        if (evidence->prompt[i].length < LARGEST_OFFSET)
            lags[count++] = evidence->prompt[i];
    if (count < MIN_SLICES)
        return false;
    struct gpu_clock sloped = {lags[count / 2].time, .slope = median_slope(lags, count)};
    *line = (struct gpu_clock){0};
    size_t near = level(line, lags, count), near_sloped = level(&sloped, lags, count);
    double drift = fabs(sloped.slope) * (double)(lags[count - 1].time - lags[0].time);
    if (drift > AGREEMENT && near_sloped >= near && near_sloped > MIN_SLICES) {
        *line = sloped;
        near = near_sloped;
    }
    int64_t lowest = min64(gpu_clock_offset_at(line, evidence->span.start),
                           gpu_clock_offset_at(line, evidence->span.end));
    /* A far shorter lag shows that these kernels were waiting for something after all. */
    return near >= MIN_SLICES && 2 * near > count &&
           (lowest <= 0 || evidence->shortest > lowest / 2 - AGREEMENT);
}

/* A kernel cannot start before its launch, and a synchronisation cannot return before the work has
 * ended. A late return proves nothing, as the thread may have been kept off the CPU. */
static int64_t offset_within_bounds(const struct evidence_of_offset *evidence)
{
    int64_t most = evidence->shortest - LAUNCH_LATENCY, least = INT64_MIN;
    for (size_t i = 0; i < evidence->syncs->count; i++) {
        struct interval sync = evidence->syncs->items[i];
        if (evidence->awaited[i] == INT64_MIN)
            continue;
        int64_t early = evidence->awaited[i] - sync.end;
        if (early < LARGEST_OFFSET)
            least = max64(least, early);
    }
    bool is_prompt = false;
    for (size_t i = 0; i < SLICES; i++)
        is_prompt |=
            evidence->prompt[i].length < min64(evidence->shortest + AGREEMENT, LARGEST_OFFSET);
    if (is_prompt && (most < AGREEMENT || least > most - SLOW_RETURN))
        return most;
    return min64(most, least > 0 ? least + USUAL_RETURN : 0);
}

struct gpu_clock gpu_clock_fit(const struct launches *launches, const struct rank_summary *summary,
                               const interval_set *device_syncs)
{
    struct evidence_of_offset evidence = {
        launches, summary, device_syncs, {INT64_MAX, INT64_MIN}, .shortest = LARGEST_OFFSET};
    VEC_EACH (launch, launches->calls)
        if (launch->start != 0 && !launch_is_guessed(launch))
            evidence.span = (struct interval){min64(evidence.span.start, launch->start),
                                              max64(evidence.span.end, launch->start)};
    VEC_EACH (launch, launches->calls)
        evidence.has_guesses |= launch_is_guessed(launch);
    struct gpu_clock clock = {0};
    if (evidence.span.start > evidence.span.end)
        return clock;
    evidence.awaited = xcalloc(device_syncs->count + 1, sizeof *evidence.awaited);
    for (size_t i = 0; i <= device_syncs->count; i++)
        evidence.awaited[i] = INT64_MIN;
    for (size_t i = 0; i < SLICES; i++)
        evidence.prompt[i].length = LARGEST_OFFSET;
    note_tasks(&evidence);
    if (fit_prompt_starts(&evidence, &clock))
        clock.offset -= LAUNCH_LATENCY;
    else
        clock = (struct gpu_clock){.offset = offset_within_bounds(&evidence)};
    free(evidence.awaited);
    if (clock.slope == 0 && abs64(clock.offset) <= LAUNCH_LATENCY)
        clock.offset = 0;
    return clock;
}
