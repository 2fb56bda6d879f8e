#include "analysis/where/side.h"

#include "base/search.h"

interval_set side_in_calls(const struct rank_summary *summary)
{
    interval_set in_calls = {0};
    VEC_EACH (call, summary->calls)
        intervals_add(&in_calls, call->start, call->end);
    VEC_EACH (call, summary->p2p)
        intervals_add(&in_calls, call->start, call->end);
    intervals_normalise(&in_calls);
    return in_calls;
}

static interval_set without(const interval_set *spans, const interval_set *set)
{
    interval_set rest = {0};
    size_t hint = 0;
    VEC_EACH (span, *spans) {
        int64_t from = span->start;
        for (size_t i = VEC_PARTITION_NEAR(each, *set, &hint, each->end <= span->start);
             i < set->count && set->items[i].start < span->end; from = set->items[i++].end)
            intervals_add(&rest, from, set->items[i].start);
        intervals_add(&rest, from, span->end);
    }
    return rest;
}

interval_set side_host_waits(const struct rank_summary *summary)
{
    interval_set waits = {0};
    if (summary->activity.granularity == GRANULARITY_KERNELS) {
        intervals_unite(&waits, &summary->activity.device_waits);
        return waits;
    }
    interval_set in_calls = side_in_calls(summary);
    waits = without(&in_calls, &summary->compute);
    VEC_FREE(in_calls);
    return waits;
}

void side_rank_leave_out(struct side_rank *rank, const interval_set *set)
{
    interval_set rest = without(&rank->at_issue, set);
    VEC_FREE(rank->at_issue);
    rank->at_issue = rest;
}

void side_rank_look_within(struct side_rank *rank, const interval_set *set)
{
    interval_set outside = without(&rank->steps, set);
    VEC_FREE(rank->at_issue);
    rank->at_issue = without(&rank->steps, &outside);
    VEC_FREE(outside);
}

struct side_rank *side_add_spans(struct time_side *side, const struct rank_summary *summary,
                                 interval_set steps)
{
    if (steps.count == 0)
        return NULL;
    intervals_normalise(&steps);
    interval_set waits = side_host_waits(summary);
    VEC_PUSH(side->ranks, (struct side_rank){summary, steps, without(&steps, &waits)});
    VEC_FREE(waits);
    return &VEC_LAST(side->ranks);
}

struct side_rank *side_add(struct time_side *side, const struct job *job,
                           const struct step_table *table, int rank_index, const index_vec *steps)
{
    interval_set spans = {0};
    VEC_EACH (step, *steps) {
        const struct step_span *span = step_table_span(table, rank_index, *step);
        if (!step_span_is_present(span))
            continue;
        /* A GPU that is behind idles for what its host does after the host's own step. */
        intervals_add(&spans, span->host.start, span->host.end);
        intervals_add(&spans, span->device.start, span->device.end);
        side->step_count++;
    }
    return side_add_spans(side, &job->ranks.items[rank_index], spans);
}

void side_free(struct time_side *side)
{
    VEC_EACH (rank, side->ranks) {
        VEC_FREE(rank->steps);
        VEC_FREE(rank->at_issue);
    }
    VEC_FREE(side->ranks);
}
