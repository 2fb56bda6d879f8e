#include "trace/launch_queue.h"

#define LONGEST_FREE_LAUNCH (20 * MICROSECOND)
#define LONG_KERNEL (300 * MICROSECOND)
#define SAME_MOMENT (100 * MICROSECOND)

static size_t queued_at(const struct activity *activity, const int64_vec *issues, int64_t time)
{
    size_t issued = VEC_PARTITION(issue, *issues, *issue <= time);
    size_t done = VEC_PARTITION(work, activity->work, work->end <= time);
    return issued > done ? issued - done : 0;
}

/* A full queue shows as a long launch call while over half of the greatest depth is queued. */
void launch_queue_find_waits(struct activity *activity, const interval_set *launches,
                             const interval_set *lead_ups)
{
    int64_vec issues = {0}, lengths = {0};
    VEC_EACH (work, activity->work)
        VEC_PUSH(issues, max64(work->issued, issues.count ? VEC_LAST(issues) : INT64_MIN));
    size_t deepest = 0;
    VEC_EACH (launch, *launches) {
        size_t depth = queued_at(activity, &issues, launch->end);
        deepest = depth > deepest ? depth : deepest;
        VEC_PUSH(lengths, launch->end - launch->start);
    }
    VEC_EACH (span, *lead_ups) {
        size_t depth = queued_at(activity, &issues, span->end);
        deepest = depth > deepest ? depth : deepest;
    }
    VEC_EACH (span, *lead_ups)
        if (deepest >= MIN_QUEUE_DEPTH && span->end - span->start > 2 * LONGEST_FREE_LAUNCH &&
            queued_at(activity, &issues, span->end) * 2 > deepest)
            intervals_add(&activity->device_waits, span->start + LONGEST_FREE_LAUNCH, span->end);
    sort64(lengths.items, lengths.count);
    int64_t usual =
        lengths.count ? min64(lengths.items[lengths.count / 10], LONGEST_FREE_LAUNCH) : 0;
    VEC_EACH (launch, *launches)
        if (deepest >= MIN_QUEUE_DEPTH &&
            launch->end - launch->start > usual + LONGEST_FREE_LAUNCH &&
            queued_at(activity, &issues, launch->start) * 2 > deepest)
            intervals_add(&activity->device_waits, launch->start + usual, launch->end);
    VEC_FREE(issues);
    VEC_FREE(lengths);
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

bool launch_queue_is_unused(const struct rank_summary *summary)
{
    int64_t balance = 0;
    VEC_EACH (work, summary->activity.work) {
        if (work->end - work->start < LONG_KERNEL || work == &VEC_LAST(summary->activity.work))
            continue;
        bool in_lockstep =
            (work[1].issued != UNKNOWN && abs64(work[1].issued - work->end) < SAME_MOMENT) ||
            next_call_is_launched_at(&summary->calls, work->end) ||
            next_call_is_launched_at(&summary->p2p, work->end);
        /* By time, so that a few long kernels among thousands of short ones decide nothing. */
        balance += in_lockstep && !is_awaited(&summary->activity, work)
                       ? 2 * min64(work->end - work->start, SECOND)
                       : 0;
    }
    VEC_EACH (work, summary->activity.work)
        balance -= min64(work->end - work->start, SECOND);
    return balance > 0;
}
