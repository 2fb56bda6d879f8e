#include "trace/launch_queue.h"

#include "base/search.h"

#define LONGEST_FREE_LAUNCH (20 * MICROSECOND)
#define LONG_KERNEL (300 * MICROSECOND)
#define SAME_MOMENT (100 * MICROSECOND)

struct depth_finder {
    const struct activity *activity;
    int64_vec issues; /* of its work, made to rise */
    size_t issue_hint, end_hint;
    bool ends_rise; /* or else a search would depend on its hint */
};

static size_t queued_at(struct depth_finder *finder, int64_t time)
{
    const struct activity *activity = finder->activity;
    size_t issued = VEC_PARTITION_NEAR(issue, finder->issues, &finder->issue_hint, *issue <= time);
    size_t done = finder->ends_rise ? VEC_PARTITION_NEAR(work, activity->work, &finder->end_hint,
                                                         work->end <= time)
                                    : VEC_PARTITION(work, activity->work, work->end <= time);
    return issued > done ? issued - done : 0;
}

static void note_depths(struct launch_queue *queue, struct depth_finder *finder,
                        const struct stretch *stretch, const interval_set *spans)
{
    VEC_EACH (span, *spans) {
        size_t depth = stretch_owns(stretch, span->end) ? queued_at(finder, span->end) : 0;
        queue->deepest = depth > queue->deepest ? depth : queue->deepest;
    }
}

static void note_lengths(struct launch_queue *queue, const struct stretch *stretch,
                         const interval_set *launches)
{
    VEC_EACH (launch, *launches) {
        if (!stretch_owns(stretch, launch->start))
            continue;
        if (!queue->lengths)
            queue->lengths = xcalloc(LONGEST_FREE_LAUNCH + 1, sizeof *queue->lengths);
        queue->lengths[min64(max64(launch->end - launch->start, 0), LONGEST_FREE_LAUNCH)]++;
        queue->length_count++;
    }
}

/* The tenth percentile. */
static int64_t usual_length(const struct launch_queue *queue)
{
    int64_t length = 0;
    for (size_t passed = 0; queue->lengths && length < LONGEST_FREE_LAUNCH; length++)
        if ((passed += queue->lengths[length]) > queue->length_count / 10)
            break;
    return length;
}

/* A full queue shows as a long launch call while over half of the greatest depth is queued. */
static void find_waits(const struct launch_queue *queue, struct depth_finder *finder,
                       const interval_set *launches, const interval_set *lead_ups,
                       interval_set *waits)
{
    VEC_EACH (span, *lead_ups)
        if (span->end - span->start > 2 * LONGEST_FREE_LAUNCH &&
            queued_at(finder, span->end) * 2 > queue->deepest)
            intervals_add(waits, span->start + LONGEST_FREE_LAUNCH, span->end);
    int64_t usual = usual_length(queue);
    VEC_EACH (launch, *launches)
        if (launch->end - launch->start > usual + LONGEST_FREE_LAUNCH &&
            queued_at(finder, launch->start) * 2 > queue->deepest)
            intervals_add(waits, launch->start + usual, launch->end);
}

static bool next_call_is_launched_at(const call_vec *calls, int64_t time)
{
    size_t next = VEC_PARTITION(call, *calls, call->start < time);
    return next < calls->count && calls->items[next].issued < calls->items[next].start &&
           abs64(calls->items[next].issued - time) < SAME_MOMENT;
}

/* A wait that the trace shows explains why the next launch came only then. */
static bool is_awaited(const struct activity *activity, const struct work *work)
{
    struct interval last_part = {work->end - LONG_KERNEL / 2, work->end - SAME_MOMENT};
    return intervals_uncovered(&activity->device_waits, last_part) == 0;
}

static bool is_in_lockstep(const struct rank_summary *summary, const struct work *work)
{
    return work->end - work->start >= LONG_KERNEL && work != &VEC_LAST(summary->activity.work) &&
           ((work[1].issued != UNKNOWN && abs64(work[1].issued - work->end) < SAME_MOMENT) ||
            next_call_is_launched_at(&summary->calls, work->end) ||
            next_call_is_launched_at(&summary->p2p, work->end)) &&
           !is_awaited(&summary->activity, work);
}

void launch_queue_analyze(struct launch_queue *queue, struct rank_summary *summary,
                          const struct stretch *stretch, const interval_set *launches,
                          const interval_set *lead_ups)
{
    struct activity *activity = &summary->activity;
    struct depth_finder finder = {activity, .ends_rise = true};
    int64_t issued = INT64_MIN;
    VEC_EACH (work, activity->work) {
        VEC_PUSH(finder.issues, issued = max64(work->issued, issued));
        finder.ends_rise &= work == activity->work.items || work[-1].end <= work->end;
    }
    if (stretch->learns) {
        note_depths(queue, &finder, stretch, launches);
        note_depths(queue, &finder, stretch, lead_ups);
        note_lengths(queue, stretch, launches);
    }
    if (queue->deepest >= MIN_QUEUE_DEPTH)
        find_waits(queue, &finder, launches, lead_ups, &activity->device_waits);
    intervals_normalise(&activity->device_waits);
    VEC_FREE(finder.issues);
    /* By time, so that a few long kernels among thousands of short ones decide nothing. */
    VEC_EACH (work, activity->work)
        if (stretch->learns && stretch_owns(stretch, work->start))
            queue->balance +=
                (is_in_lockstep(summary, work) ? 1 : -1) * min64(work->end - work->start, SECOND);
    if (queue->balance > 0)
        VEC_EACH (work, activity->work)
            work->issued = UNKNOWN;
}

void launch_queue_free(struct launch_queue *queue)
{
    free(queue->lengths);
    *queue = (struct launch_queue){0};
}
