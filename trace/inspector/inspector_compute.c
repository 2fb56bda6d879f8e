/* A rank that begins a call in one communicator while a call in another is open may have worked all
 * that while, or waited. Either guess can make some ranks seem slow. So that time counts as compute
 * just as far as it makes the ranks alike, and a rank stands out only by work that is certain. */
#include <math.h>

#include "trace/inspector/inspector_run.h"

struct timed_call {
    struct interval time;
    unsigned group;
};

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct timed_call *)a)->time.start,
                   ((const struct timed_call *)b)->time.start);
}

/* The time in which only such calls are open. */
static interval_set find_doubtful(const struct rank_summary *summary)
{
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    VEC(struct timed_call) calls = {0};
    interval_set background = {0}, stalls = {0}, doubtful = {0};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            VEC_PUSH(calls, (struct timed_call){{call->start, call->end}, call->group});
    VEC_SORT(calls, by_start);
    int64_t next_start = INT64_MAX; /* of a call in another communicator */
    for (size_t i = calls.count; i--;) {
        const struct timed_call *call = &calls.items[i];
        if (i + 1 < calls.count && call[1].group != call->group)
            next_start = call[1].time.start;
        /* Ends are noticed late, so calls that follow each other can seem to overlap a little. */
        bool overlaps = next_start < call->time.end - (call->time.end - call->time.start) / 8;
        intervals_add(overlaps ? &background : &stalls, call->time.start, call->time.end);
    }
    intervals_normalise(&background);
    intervals_normalise(&stalls);
    VEC_EACH (span, background)
        intervals_add_gaps(&doubtful, &stalls, *span);
    VEC_FREE(background);
    VEC_FREE(stalls);
    VEC_FREE(calls);
    return doubtful;
}

static double share_of(const struct rank_summary *summary, const interval_set *set)
{
    return (double)intervals_length(set) /
           (double)max64(summary->window.end - summary->window.start, 1);
}

void inspector_infer_compute(summary_vec *ranks)
{
    interval_set *doubtful = xcalloc(ranks->count, sizeof *doubtful);
    double common = 1; /* the greatest share of the time that every rank may have computed */
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank_summary *summary = &ranks->items[i];
        summary_infer_compute(summary);
        doubtful[i] = find_doubtful(summary);
        common =
            fmin(common, share_of(summary, &summary->compute) + share_of(summary, doubtful + i));
    }
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank_summary *summary = &ranks->items[i];
        double lacking = common - share_of(summary, &summary->compute),
               part = lacking > 0 ? fmin(lacking / share_of(summary, doubtful + i), 1) : 0;
        VEC_EACH (span, doubtful[i])
            intervals_add(&summary->compute, span->start,
                          span->start + llround(part * (double)(span->end - span->start)));
        intervals_normalise(&summary->compute);
        VEC_FREE(doubtful[i]);
    }
    free(doubtful);
}
