#include "trace/gpu_clock.h"

#include <math.h>

#define LARGEST_OFFSET (20 * MILLISECOND) /* more is a damaged record, or a queue */
#define LARGEST_DRIFT 0.01
#define SLICES GPU_CLOCK_SLICES
#define MIN_SLICES 3
#define AGREEMENT (30 * MICROSECOND) /* how much the shortest latency of a launch varies */
#define USUAL_RETURN (10 * MICROSECOND)
#define SLOW_RETURN (100 * MICROSECOND) /* from a synchronisation, once the work is done */

struct gathering {
    struct gpu_clock_evidence *evidence;
    const struct launches *launches;
    const struct rank_summary *summary;
    const interval_set *syncs;
    const struct stretch *stretch;
    int64_t *awaited; /* by sync: the last end of what was launched since the one before */
};

struct gpu_clock_evidence gpu_clock_no_evidence(void)
{
    struct gpu_clock_evidence evidence = {
        .shortest = LARGEST_OFFSET, .earliest_return = INT64_MIN, .unawaited = INT64_MIN};
    for (size_t i = 0; i < SLICES; i++)
        evidence.prompt[i].length = LARGEST_OFFSET;
    return evidence;
}

static void note_task(const struct gathering *gathering, int64_t issued, int64_t start, int64_t end)
{
    struct gpu_clock_evidence *evidence = gathering->evidence;
    struct lag lag = {issued, start - issued};
    if (lag.length < -LARGEST_OFFSET || start == 0 || !stretch_owns(gathering->stretch, issued))
        return;
    size_t sync = VEC_PARTITION(call, *gathering->syncs, call->start <= issued);
    gathering->awaited[sync] = max64(gathering->awaited[sync], end);
    evidence->shortest = min64(evidence->shortest, lag.length);
    struct interval span = gathering->launches->span;
    int64_t slice = (issued - span.start) / ((span.end - span.start) / SLICES + 1);
    struct lag *least = &evidence->prompt[min64(max64(slice, 0), SLICES - 1)];
    if (lag.length < least->length &&
        launches_is_prompt(gathering->launches, gathering->summary, start))
        *least = lag;
}

static void note_tasks(const struct gathering *gathering)
{
    const struct rank_summary *summary = gathering->summary;
    const struct launches *launches = gathering->launches;
    VEC_EACH (entry, launches->device) {
        const struct kept_event *launch = launch_of(launches, entry);
        if (launch && !launch_is_guessed(launch))
            note_task(gathering, launch->start, entry->start, entry->end);
    }
    /* With guesses, a call's issue may be one. */
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists) && !launches->has_guesses; i++)
        VEC_EACH (call, *lists[i])
            if (summary->groups.items[call->group].on_device && call->issued != call->start &&
                call->end != UNKNOWN && !(call->flags & CALL_ROUGH))
                note_task(gathering, call->issued, call->start, call->end);
}

void gpu_clock_gather(struct gpu_clock_evidence *evidence, const struct launches *launches,
                      const struct rank_summary *summary, const interval_set *device_syncs,
                      const struct stretch *stretch)
{
    if (launches->span.start > launches->span.end)
        return;
    int64_t *awaited = xcalloc(device_syncs->count + 1, sizeof *awaited);
    for (size_t i = 0; i <= device_syncs->count; i++)
        awaited[i] = INT64_MIN;
    size_t first = VEC_PARTITION(sync, *device_syncs, sync->start < stretch->own.start);
    size_t end = VEC_PARTITION(sync, *device_syncs, sync->start < stretch->own.end);
    awaited[first] = evidence->unawaited;
    note_tasks(&(struct gathering){evidence, launches, summary, device_syncs, stretch, awaited});
    for (size_t i = first; i < end; i++) {
        int64_t sync_end = device_syncs->items[i].end;
        if (awaited[i] != INT64_MIN && awaited[i] - sync_end < LARGEST_OFFSET)
            evidence->earliest_return = max64(evidence->earliest_return, awaited[i] - sync_end);
    }
    evidence->unawaited = awaited[end];
    free(awaited);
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
static bool fit_prompt_starts(const struct gpu_clock_evidence *evidence, struct interval span,
                              struct gpu_clock *line)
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
    int64_t lowest =
        min64(gpu_clock_offset_at(line, span.start), gpu_clock_offset_at(line, span.end));
    /* A far shorter lag shows that these kernels were waiting for something after all. */
    return near >= MIN_SLICES && 2 * near > count &&
           (lowest <= 0 || evidence->shortest > lowest / 2 - AGREEMENT);
}

/* A kernel cannot start before its launch, and a synchronisation cannot return before the work has
 * ended. A late return proves nothing, as the thread may have been kept off the CPU. */
static int64_t offset_within_bounds(const struct gpu_clock_evidence *evidence)
{
    int64_t most = evidence->shortest - LAUNCH_LATENCY, least = evidence->earliest_return;
    bool is_prompt = false;
    for (size_t i = 0; i < SLICES; i++)
        is_prompt |=
            evidence->prompt[i].length < min64(evidence->shortest + AGREEMENT, LARGEST_OFFSET);
    if (is_prompt && (most < AGREEMENT || least > most - SLOW_RETURN))
        return most;
    return min64(most, least > 0 ? least + USUAL_RETURN : 0);
}

struct gpu_clock gpu_clock_fit(const struct gpu_clock_evidence *evidence, struct interval span)
{
    struct gpu_clock clock = {0};
    if (span.start > span.end)
        return clock;
    if (fit_prompt_starts(evidence, span, &clock))
        clock.offset -= LAUNCH_LATENCY;
    else
        clock = (struct gpu_clock){.offset = offset_within_bounds(evidence)};
    if (clock.slope == 0 && abs64(clock.offset) <= LAUNCH_LATENCY)
        clock.offset = 0;
    return clock;
}
