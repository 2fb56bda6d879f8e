#include "analysis/lateness.h"

#include <math.h>

#include "analysis/steadiness.h"
#include "base/names.h"

/* With members missing, a rank counts as late only if the collective ends within this share of
 * its lateness. Otherwise the others may well have been waiting for a rank that we did not see. */
#define PROMPT_END_SHARE 0.2

/* A busy host scatters arrivals as it does ends. Lateness must be this many times the ends' spread
 * in a run of so many slices, and more in a shorter one. */
#define TIMES_END_SPREAD 3.0
#define SLICES_FOR_THAT 12.0
#define PLAIN_LATENESS 10 /* times the least cost: no noise explains that */

/* One member in one kind of operation. */
struct account {
    int64_t cost, late_until;
    interval_set held;
};

struct member {
    struct account by_op[OP_COUNT];
    int64_t *late_in_slice;
    int64_t lateness;
    double lateness_squared, lateness_by_error; /* for means weighted by lateness */
};

/* The ranks of one or more teams with the same members. */
struct cohort {
    const struct team *team; /* the first of them */
    VEC(const struct team *) teams;
    index_vec arrivals;
};
typedef VEC(struct cohort) cohort_vec;

struct measuring {
    const struct alignment *alignment;
    const struct evidence *evidence;
    int64_t *held; /* by slot: exposed time in which other ranks held it up, or may have */
    struct lateness *result;
};

static const interval_set *compute_of(const struct measuring *measuring, int slot)
{
    return &measuring->alignment->job->ranks.items[slot].compute;
}

/* In an incomplete team, what looks like transfer may be the wait for an unseen rank. */
static struct interval held_in(const struct arrival *arrival, size_t member)
{
    const struct call *call = arrival->collective->calls[member];
    return arrival->collective->team->incomplete ? (struct interval){call->start, call->end}
                                                 : wait_of(call, arrival->time);
}

/* What makes a rank late for the first collective happens before it, so this reaches back. */
static void add_if_judged(interval_set *set, int64_t start, int64_t end,
                          const struct evidence *evidence)
{
    int64_t earliest = evidence->span.start -
                       (evidence->span.end - evidence->span.start) / (int64_t)evidence->slice_count;
    intervals_add(set, max64(start, earliest), min64(end, evidence->span.end));
}

static void add_if_unmatched(interval_set *set, const struct measuring *measuring, int slot,
                             const struct call *call)
{
    if (!alignment_is_matched(measuring->alignment, slot, call))
        add_if_judged(set, call->start, call->end, measuring->evidence);
}

static void measure_time_held(struct measuring *measuring)
{
    const struct job *job = measuring->alignment->job;
    const struct evidence *evidence = measuring->evidence;
    interval_set *held = xcalloc(job->ranks.count, sizeof *held);
    for (size_t i = 0; i < evidence->count; i++) {
        const struct collective *collective = evidence->arrivals[i].collective;
        for (size_t member = 0; member < collective_size(collective); member++) {
            struct interval span = held_in(&evidence->arrivals[i], member);
            intervals_add(&held[collective_slot(collective, member)], span.start, span.end);
        }
    }
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        const struct digest *digest = &job->ranks.items[slot];
        VEC_EACH (call, digest->calls)
            add_if_unmatched(&held[slot], measuring, (int)slot, call);
        VEC_EACH (exchange, digest->send_recv)
            add_if_judged(&held[slot], exchange->start, exchange->end, evidence);
        intervals_normalise(&held[slot]);
        measuring->held[slot] = intervals_uncovered_sum(&digest->compute, &held[slot]);
        VEC_FREE(held[slot]);
    }
    free(held);
}

static cohort_vec find_cohorts(const struct measuring *measuring)
{
    const team_vec *teams = &measuring->alignment->matching.teams;
    size_t *cohort_of_team = xcalloc(teams->count, sizeof(size_t));
    struct names keys = {0};
    cohort_vec cohorts = {0};
    VEC_RESERVE(cohorts, teams->count);
    int_vec slots = {0};
    VEC_EACH (team, *teams) {
        slots.count = 0;
        VEC_EACH (lane, team->lanes)
            VEC_PUSH(slots, lane->slot);
        size_t index = names_intern(
            &keys, (struct text){(const char *)slots.items, slots.count * sizeof(int)});
        if (index == cohorts.count)
            VEC_PUSH(cohorts, (struct cohort){.team = team});
        cohort_of_team[team - teams->items] = index;
        VEC_PUSH(cohorts.items[index].teams, team);
    }
    for (size_t i = 0; i < measuring->evidence->count; i++) {
        size_t team = measuring->evidence->arrivals[i].collective->team - teams->items;
        VEC_PUSH(cohorts.items[cohort_of_team[team]].arrivals, i);
    }
    free(cohort_of_team);
    names_free(&keys);
    VEC_FREE(slots);
    return cohorts;
}

/* The lower of two middle values, so that it is a prompt rank's even when half are slow. */
static int64_t lower_median(int64_t *values, size_t count)
{
    sort_array(values, count, sizeof *values, compare_int64);
    return values[(count - 1) / 2];
}

/* The member whose wait stands for the others': the one that arrived at the typical time, unless
 * it could leave early, as all but the root of a reduce can. Then the one that waited longest. */
static size_t typical_waiter(const struct arrival *arrival, int64_t typical_time)
{
    const struct collective *collective = arrival->collective;
    size_t best = 0;
    int64_t longest = INT64_MIN;
    for (size_t member = 0; member < collective_size(collective); member++) {
        struct interval wait = wait_of(collective->calls[member], arrival->time);
        int64_t length = wait.end - max64(wait.start, typical_time);
        if (length > longest || (length == longest && wait.start == typical_time)) {
            longest = length;
            best = member;
        }
    }
    return best;
}

static void enter_collective(const struct measuring *measuring, size_t index,
                             struct member *members, int64_t *scratch)
{
    const struct arrival *arrival = &measuring->evidence->arrivals[index];
    const struct collective *collective = arrival->collective;
    const struct rank_clock *clocks = measuring->alignment->clocks;
    size_t size = collective_size(collective);
    for (size_t m = 0; m < size; m++)
        scratch[m] = collective->calls[m]->start;
    int64_t typical_time = lower_median(scratch, size);
    size_t waiter = typical_waiter(arrival, typical_time);
    const struct call *waiting = collective->calls[waiter];
    int waiter_slot = collective_slot(collective, waiter);

    for (size_t m = 0; m < size; m++) {
        struct member *member = &members[m];
        struct account *account = &member->by_op[collective->op];
        struct interval held = held_in(arrival, m);
        intervals_add(&account->held, held.start, held.end);

        struct interval late = {max64(typical_time, waiting->start),
                                min64(collective->calls[m]->start, waiting->end)};
        int64_t lateness = late.end - late.start;
        bool ends_promptly =
            (double)(waiting->end - late.end) <= PROMPT_END_SHARE * (double)lateness &&
            waiting->end >= collective->calls[m]->start;
        if (lateness <= 0 || (collective->team->incomplete && !ends_promptly))
            continue;
        int64_t error =
            clocks[collective_slot(collective, m)].uncertainty + clocks[waiter_slot].uncertainty;
        member->lateness += lateness;
        member->late_in_slice[measuring->evidence->slices[index]] += lateness;
        member->lateness_squared += (double)lateness * (double)lateness;
        member->lateness_by_error += (double)lateness * (double)error;
        /* Overlapping buckets wait for the same delay, which must count once. */
        late.start = max64(late.start, account->late_until);
        account->late_until = max64(account->late_until, late.end);
        account->cost += intervals_uncovered(compute_of(measuring, waiter_slot), late);
    }
}

/* A rank that is late by no more than it waited elsewhere, beyond what its peers did, only passes
 * on another rank's delay. */
static void settle_costs(const struct measuring *measuring, const struct team *team,
                         struct member *members, int64_t *costs)
{
    size_t size = team->lanes.count;
    int64_t *elsewhere = xcalloc(size, sizeof(int64_t)), *sorted = xcalloc(size, sizeof(int64_t));
    for (int op = 0; op < OP_COUNT; op++) {
        for (size_t m = 0; m < size; m++) {
            int slot = team->lanes.items[m].slot;
            interval_set *here = &members[m].by_op[op].held;
            intervals_normalise(here);
            sorted[m] = elsewhere[m] =
                measuring->held[slot] - intervals_uncovered_sum(compute_of(measuring, slot), here);
            VEC_FREE(*here);
        }
        int64_t usual = lower_median(sorted, size);
        for (size_t m = 0; m < size; m++) {
            int64_t cost = members[m].by_op[op].cost, inherited = max64(elsewhere[m] - usual, 0);
            /* A small remainder is as likely to be a wait that the window cut off. */
            costs[m] += inherited * 2 < cost ? cost - inherited : 0;
        }
    }
    free(elsewhere);
    free(sorted);
}

static double noise_of(const struct evidence *evidence, const struct cohort *cohort, size_t slices)
{
    double total = 0, count = 0;
    VEC_EACH (index, cohort->arrivals) {
        const struct collective *collective = evidence->arrivals[*index].collective;
        total += collective->ends_together ? (double)collective_end_spread(collective) : 0;
        count += collective->ends_together;
    }
    return TIMES_END_SPREAD * total / fmax(count, 1) * sqrt(SLICES_FOR_THAT / (double)slices);
}

static size_t count_used_slices(const struct evidence *evidence, const struct cohort *cohort)
{
    bool *used = xcalloc(evidence->slice_count, sizeof *used);
    size_t count = 0;
    VEC_EACH (index, cohort->arrivals) {
        count += !used[evidence->slices[*index]];
        used[evidence->slices[*index]] = true;
    }
    free(used);
    return count;
}

static void judge_members(struct measuring *measuring, const struct cohort *cohort,
                          const struct member *members, const int64_t *costs,
                          struct lateness_table *table)
{
    const struct evidence *evidence = measuring->evidence;
    table->used_slices = count_used_slices(evidence, cohort);
    lateness_table_sort(table);
    double noise = noise_of(evidence, cohort, table->used_slices);
    for (size_t m = 0; m < table->members; m++) {
        const struct member *member = &members[m];
        struct lateness *best = &measuring->result[cohort->team->lanes.items[m].slot];
        bool beyond_noise = member->lateness_squared > noise * (double)member->lateness ||
                            costs[m] > PLAIN_LATENESS * evidence->least_cost;
        if (costs[m] < evidence->least_cost || costs[m] <= best->cost || !beyond_noise)
            continue;
        size_t late_slices = systematic_slices(table, m, evidence->least_cost / 2);
        if (late_slices)
            *best = (struct lateness){costs[m], late_slices,
                                      member->lateness_squared > member->lateness_by_error};
    }
}

static void measure_cohort(struct measuring *measuring, const struct cohort *cohort)
{
    size_t size = cohort->team->lanes.count, slices = measuring->evidence->slice_count;
    struct member *members = xcalloc(size, sizeof *members);
    struct lateness_table table = {size, slices, .cells = xcalloc(size * slices, sizeof(int64_t))};
    int64_t *scratch = xcalloc(size, sizeof(int64_t)), *costs = xcalloc(size, sizeof(int64_t));
    for (size_t m = 0; m < size; m++) {
        members[m].late_in_slice = table.cells + m * slices;
        for (int op = 0; op < OP_COUNT; op++)
            members[m].by_op[op].late_until = INT64_MIN;
    }
    VEC_EACH (index, cohort->arrivals)
        enter_collective(measuring, *index, members, scratch);
    VEC_EACH (team, cohort->teams)
        for (size_t m = 0; m < size; m++)
            VEC_EACH (call, (*team)->lanes.items[m].calls)
                add_if_unmatched(&members[m].by_op[(*call)->op].held, measuring,
                                 (*team)->lanes.items[m].slot, *call);
    settle_costs(measuring, cohort->team, members, costs);
    judge_members(measuring, cohort, members, costs, &table);
    free(members);
    free(table.cells);
    free(table.all);
    free(scratch);
    free(costs);
}

struct lateness *lateness_measure(const struct alignment *alignment,
                                  const struct evidence *evidence)
{
    size_t slot_count = alignment->job->ranks.count;
    struct measuring measuring = {alignment, evidence, xcalloc(slot_count, sizeof(int64_t)),
                                  xcalloc(slot_count, sizeof(struct lateness))};
    measure_time_held(&measuring);
    cohort_vec cohorts = find_cohorts(&measuring);
    VEC_EACH (cohort, cohorts) {
        if (cohort->arrivals.count)
            measure_cohort(&measuring, cohort);
        VEC_FREE(cohort->arrivals);
        VEC_FREE(cohort->teams);
    }
    VEC_FREE(cohorts);
    free(measuring.held);
    return measuring.result;
}
