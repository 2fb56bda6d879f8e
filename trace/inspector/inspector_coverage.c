/* A wait in a call that has no record looks like work. That can hide a late rank, and in a job with
 * several groups it can put the blame on one that only waited. */
#include "trace/inspector/inspector_run.h"

#define MIN_GAPS 3          /* fewer are an overflow or two, and no part of each step */
#define MAX_BLIND_SHARE 0.1 /* of a rank's calls, or of its time */
/* Of a rank's bytes, in a communicator that takes part in training. */
#define MIN_BULK_SHARE 0.001
#define MIN_BULK_CALLS 3
#define DEFAULT_LEAST_SIZE 8192

struct tally {
    double calls, missing, gaps;
};

struct coverage {
    struct tally all, of_subgroups;
    double rough_calls, untraced_p2p_time;
};

static int by_group_and_sequence(const void *a, const void *b)
{
    const struct call *left = *(const struct call *const *)a,
                      *right = *(const struct call *const *)b;
    return left->group != right->group ? COMPARE(left->group, right->group)
                                       : COMPARE(left->sequence, right->sequence);
}

static void count_call(struct tally *tally, int64_t missing)
{
    tally->calls++;
    tally->missing += (double)missing;
    tally->gaps += missing > 0;
}

static void measure_calls(const struct rank_summary *summary, const call_vec *calls,
                          struct coverage *coverage)
{
    VEC(const struct call *) sorted = {0};
    VEC_EACH (call, *calls)
        if (summary->groups.items[call->group].size > 1)
            VEC_PUSH(sorted, call);
    VEC_SORT(sorted, by_group_and_sequence);
    for (size_t i = 0; i < sorted.count; i++) {
        const struct call *call = sorted.items[i], *before = i ? sorted.items[i - 1] : NULL;
        bool follows = before && before->group == call->group && before->op == call->op;
        int64_t missing = follows ? call->sequence - before->sequence - 1 : 0;
        bool is_p2p = call->op == OP_SEND_RECV;
        count_call(&coverage->all, missing);
        if (is_p2p || summary->groups.items[call->group].size < summary->world_size)
            count_call(&coverage->of_subgroups, missing);
        coverage->rough_calls += call->flags & CALL_END_IS_BOUND && call->flags & CALL_ROUGH;
        if (is_p2p && call->flags & CALL_END_IS_BOUND)
            coverage->untraced_p2p_time += (double)(call->end - call->start);
    }
    VEC_FREE(sorted);
}

static bool is_blind(struct tally tally)
{
    return tally.gaps >= MIN_GAPS &&
           tally.missing > MAX_BLIND_SHARE * (tally.calls + tally.missing);
}

static bool lacks_order(const struct rank_summary *summary, const struct coverage *coverage)
{
    return (coverage->of_subgroups.calls &&
            coverage->rough_calls > MAX_BLIND_SHARE * coverage->all.calls) ||
           coverage->untraced_p2p_time >
               NEGLIGIBLE_SHARE * (double)(summary->window.end - summary->window.start);
}

static void link_by_bulk(struct linked_sets *sets, const struct rank_summary *summary, size_t index)
{
    struct traffic {
        double bytes;
        size_t calls;
        bool has_sends;
    } *by_group = xcalloc(summary->groups.count, sizeof *by_group);
    double total = 0;
    VEC_EACH (call, summary->calls) {
        by_group[call->group].bytes += (double)max64(call->bytes, 0);
        by_group[call->group].calls++;
        total += (double)max64(call->bytes, 0);
    }
    VEC_EACH (call, summary->p2p)
        by_group[call->group].has_sends = true;
    for (size_t i = 0; i < summary->groups.count; i++)
        if (by_group[i].has_sends || summary->groups.count == 1 ||
            (by_group[i].calls >= MIN_BULK_CALLS && by_group[i].bytes >= MIN_BULK_SHARE * total))
            linked_sets_link(sets, index, &summary->groups.items[i]);
    free(by_group);
}

/* The first that no traffic links to the first of all, or NULL. */
static const struct rank_summary *find_unlinked(const summary_vec *ranks)
{
    struct linked_sets sets = {0};
    const struct rank_summary *unlinked = NULL;
    for (size_t i = 0; i < ranks->count; i++)
        link_by_bulk(&sets, &ranks->items[i], i);
    for (size_t i = 1; i < ranks->count && !unlinked; i++)
        if (linked_sets_find(&sets, i) != linked_sets_find(&sets, 0))
            unlinked = &ranks->items[i];
    linked_sets_free(&sets);
    return unlinked;
}

/* Gaps do not show an operation or a communicator whose calls are all small, as a barrier's are. */
static bool omits_small_calls(const summary_vec *ranks)
{
    VEC_EACH (summary, *ranks)
        VEC_EACH (call, summary->calls)
            if (call->bytes != UNKNOWN && call->bytes < DEFAULT_LEAST_SIZE)
                return false;
    return ranks->items->provides & MAY_OMIT_SMALL_CALLS;
}

static void warn_of_gaps(const struct rank_summary *worst, struct tally all, string_vec *warnings)
{
    WARN(warnings,
         "%s and its peers have no record of %.0f of their %.0f calls, in which a rank may have "
         "waited unseen. From NCCL 2.30, set NCCL_INSPECTOR_DUMP_MIN_SIZE_BYTES=0 and a shorter "
         "NCCL_INSPECTOR_DUMP_THREAD_INTERVAL_MICROSECONDS. Before that, a dump holds only the "
         "last collective of each communicator, so use a newer Inspector or 'ddptrace record'.",
         summary_path(worst), all.missing, all.calls + all.missing);
}

void inspector_check_coverage(summary_vec *ranks, string_vec *warnings)
{
    const struct rank_summary *gapped = NULL, *unordered = NULL, *unlinked = find_unlinked(ranks);
    struct tally all = {0};
    double most_missing = 0;
    bool omits_small = omits_small_calls(ranks), has_sends = false;
    enum integrity integrity = omits_small ? FILE_LACKS_STEPS : FILE_INTACT;
    VEC_EACH (summary, *ranks) {
        struct coverage coverage = {0};
        measure_calls(summary, &summary->calls, &coverage);
        measure_calls(summary, &summary->p2p, &coverage);
        has_sends |= summary->p2p.count > 0;
        all.calls += coverage.all.calls;
        all.missing += coverage.all.missing;
        if (coverage.all.missing > most_missing)
            gapped = summary, most_missing = coverage.all.missing;
        if (!unordered && (lacks_order(summary, &coverage) || summary->provides & HAS_ONE_DUMP))
            unordered = summary;
        /* The stages of a pipeline wait for each other in the allreduce of a single number. */
        bool may_mislead = is_blind(coverage.of_subgroups) || (omits_small && summary->p2p.count);
        integrity = integrity_worse(integrity, may_mislead                     ? FILE_UNUSABLE
                                               : coverage.all.gaps >= MIN_GAPS ? FILE_LACKS_STEPS
                                                                               : FILE_INTACT);
    }
    if (gapped)
        warn_of_gaps(gapped, all, warnings);
    else if (omits_small)
        WARN(warnings,
             "%s and its peers record no call under 8 KiB, so a rank may have waited unseen in "
             "one. Set NCCL_INSPECTOR_DUMP_MIN_SIZE_BYTES=0.",
             summary_path(ranks->items));
    if (unordered)
        WARN(
            warnings,
            "%s has calls that are dated only by when they were written, which is too rough to put "
            "them in order. Set NCCL_INSPECTOR_DUMP_VERBOSE=1.",
            summary_path(unordered));
    if (unlinked)
        WARN(warnings,
             "No recorded traffic links %s to %s. They are of two jobs, or of stages of a pipeline "
             "whose sends the Inspector missed; 'ddptrace record' has those.",
             summary_path(ranks->items), summary_path(unlinked));
    else if (!has_sends && ranks->count > 1 && !(ranks->items->provides & KEEPS_OWN_TIMES))
        WARN(warnings,
             "%s and its peers hold no sends, which the Inspector can miss. If the job has a "
             "pipeline or all-to-alls, a late rank may only have waited in those.",
             summary_path(ranks->items));
    VEC_EACH (summary, *ranks)
        summary->integrity =
            integrity_worse(summary->integrity, unordered || unlinked ? FILE_UNUSABLE : integrity);
}
