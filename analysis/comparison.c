#include "analysis/comparison.h"

#include <math.h>

#include "analysis/detail.h"

#define MAX_EVIDENCE 5
#define WORTH_SHOWING 0.005 /* of a step */

const char *finding_fate_name(enum finding_fate fate)
{
    static const char *const names[] = {FINDING_FATES(AS_NAME)};
    return names[fate];
}

static bool is_same_finding(const struct finding *a, const struct finding *b)
{
    if (a->kind != b->kind)
        return false;
    VEC_EACH (rank, a->ranks) {
        size_t at = VEC_PARTITION(other, b->ranks, *other < *rank);
        if (at < b->ranks.count && b->ranks.items[at] == *rank)
            return true;
    }
    return a->ranks.count == 0 && b->ranks.count == 0;
}

/* Whether a finding that the run lacks is known to be absent. */
static bool shows_all_findings(const struct analysis *run)
{
    return run->verdict != VERDICT_INCONCLUSIVE && run->verdict != VERDICT_HANG &&
           run->job->missing_ranks.count == 0;
}

static void compare_findings(struct comparison *comparison)
{
    const struct analysis *before = comparison->runs[BEFORE], *after = comparison->runs[AFTER];
    VEC_EACH (finding, before->findings.list)
        VEC_PUSH(comparison->findings,
                 (struct finding_change){shows_all_findings(after) ? FATE_GONE : FATE_UNKNOWN,
                                         {[BEFORE] = finding}});
    VEC_EACH (finding, after->findings.list) {
        struct finding_change *same = NULL;
        VEC_EACH (change, comparison->findings)
            if (!same && !change->in[AFTER] && is_same_finding(change->in[BEFORE], finding))
                same = change;
        if (same)
            *same = (struct finding_change){FATE_KEPT, {same->in[BEFORE], finding}};
        else
            VEC_PUSH(comparison->findings,
                     (struct finding_change){shows_all_findings(before) ? FATE_NEW : FATE_UNKNOWN,
                                             {[AFTER] = finding}});
    }
}

static void average_steps(struct breakdown *mean, const struct analysis *analysis)
{
    size_t count = 0;
    VEC_EACH (rank, analysis->ranks) {
        breakdown_add(mean, &rank->usual_step);
        count += breakdown_length(&rank->usual_step) > 0;
    }
    breakdown_divide(mean, count);
}

static int by_rank_change(const void *a, const void *b)
{
    const struct rank_change *left = a, *right = b;
    int order = COMPARE(abs64(right->own_time[AFTER] - right->own_time[BEFORE]),
                        abs64(left->own_time[AFTER] - left->own_time[BEFORE]));
    return order ? order : COMPARE(left->rank, right->rank);
}

static void compare_ranks(struct comparison *comparison)
{
    const struct analysis *before = comparison->runs[BEFORE], *after = comparison->runs[AFTER];
    VEC_EACH (rank, before->ranks) {
        int rank_index = job_rank_index(after->job, rank->summary->rank);
        const struct breakdown *later =
            rank_index < 0 ? NULL : &after->ranks.items[rank_index].usual_step;
        if (later && breakdown_length(later) && breakdown_length(&rank->usual_step))
            VEC_PUSH(comparison->ranks,
                     (struct rank_change){
                         rank->summary->rank,
                         {rank - before->ranks.items, rank_index},
                         {breakdown_own_time(&rank->usual_step), breakdown_own_time(later)}});
    }
    VEC_SORT(comparison->ranks, by_rank_change);
}

static double time_in(const struct traffic_change *change, enum side side)
{
    return change->calls[side] > 0 ? change->calls[side] * (double)change->transfer[side] : 0;
}

static int by_traffic_change(const void *a, const void *b)
{
    const struct traffic_change *left = a, *right = b;
    int order = COMPARE(fabs(time_in(right, AFTER) - time_in(right, BEFORE)),
                        fabs(time_in(left, AFTER) - time_in(left, BEFORE)));
    return order                         ? order
           : left->bytes != right->bytes ? COMPARE(right->bytes, left->bytes)
                                         : COMPARE(left->op, right->op);
}

static void add_traffic(struct comparison *comparison, struct names *keys, enum side side)
{
    const struct analysis *run = comparison->runs[side];
    double steps = fmax((double)run->steps_with_calls, 1);
    int64_t *groups = xcalloc(names_count(keys) + run->traffic.rows.count, sizeof *groups);
    VEC_EACH (row, run->traffic.rows) {
        const int64_t key[] = {row->op, row->bytes, (int64_t)row->comm->members.count};
        size_t index = names_intern(keys, (struct text){(const char *)key, sizeof key});
        if (index >= comparison->traffic.count)
            index = VEC_PUSH(comparison->traffic,
                             (struct traffic_change){row->op, row->bytes, row->comm->members.count,
                                                     .transfer = {UNKNOWN, UNKNOWN},
                                                     .skew = {UNKNOWN, UNKNOWN}});
        struct traffic_change *change = &comparison->traffic.items[index];
        int64_t count = ++groups[index];
        if (count == 1)
            change->transfer[side] = change->skew[side] = 0;
        change->calls[side] += ((double)row->count / steps - change->calls[side]) / (double)count;
        change->transfer[side] += (row->transfer.median - change->transfer[side]) / count;
        change->skew[side] += (row->skew.median - change->skew[side]) / count;
    }
    free(groups);
}

struct run_profiles {
    profile typical, of_first_rank;
};

static struct run_profiles profiles_of(struct names *names, const struct comparison *comparison,
                                       enum side side)
{
    const struct analysis *run = comparison->runs[side];
    int_vec ranks = job_rank_indices(run->job);
    index_vec steps = detail_choose(run, &run->table.judged, 1);
    detail_load(run, &steps);
    struct run_profiles profiles = {
        .typical = profile_typical(names, run->job, &run->table, &ranks, &steps)};
    if (comparison->ranks.count) {
        size_t rank_index = comparison->ranks.items->rank_indices[side];
        profiles.of_first_rank =
            profile_of(names, &run->job->ranks.items[rank_index], &run->table, rank_index, &steps);
    }
    detail_unload(run);
    VEC_FREE(steps);
    VEC_FREE(ranks);
    return profiles;
}

/* Frees the profiles. A host's waits for its device only mirror the other changes. */
static evidence_vec find_changes(const struct names *names, profile before, profile after,
                                 double least)
{
    evidence_vec evidence =
        evidence_of_changes(names, &after, &before, ~(1U << TOTAL_SYNC), least, MAX_EVIDENCE);
    VEC_FREE(before);
    VEC_FREE(after);
    return evidence;
}

static void compare_profiles(struct comparison *comparison)
{
    double least = WORTH_SHOWING * (double)comparison->runs[BEFORE]->judged.step_time;
    struct names names = {0};
    struct run_profiles before = profiles_of(&names, comparison, BEFORE);
    struct run_profiles after = profiles_of(&names, comparison, AFTER);
    comparison->on_typical_rank = find_changes(&names, before.typical, after.typical, least);
    comparison->on_first_rank =
        find_changes(&names, before.of_first_rank, after.of_first_rank, least);
    names_free(&names);
}

void comparison_make(struct comparison *comparison, const struct analysis *before,
                     const struct analysis *after)
{
    *comparison = (struct comparison){{before, after},
                                      .by_step = before->judged.steps && after->judged.steps};
    compare_findings(comparison);
    if (!comparison->by_step)
        return;
    struct names keys = {0};
    for (enum side side = 0; side < SIDE_COUNT; side++) {
        average_steps(&comparison->usual_step[side], comparison->runs[side]);
        add_traffic(comparison, &keys, side);
    }
    names_free(&keys);
    VEC_SORT(comparison->traffic, by_traffic_change);
    compare_ranks(comparison);
    compare_profiles(comparison);
}

double comparison_speed_change(const struct comparison *comparison)
{
    if (!comparison->by_step)
        return NAN;
    return (double)comparison->runs[BEFORE]->judged.step_time /
               (double)max64(comparison->runs[AFTER]->judged.step_time, 1) -
           1;
}

void comparison_free(struct comparison *comparison)
{
    VEC_FREE(comparison->findings);
    VEC_FREE(comparison->ranks);
    VEC_FREE(comparison->traffic);
    evidence_free(&comparison->on_typical_rank);
    evidence_free(&comparison->on_first_rank);
}
