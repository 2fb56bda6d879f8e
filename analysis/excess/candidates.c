#include "analysis/excess/candidates.h"

#include <math.h>

#include "analysis/excess/time_tables.h"
#include "analysis/steps/thresholds.h"

/* A rank is seen to be late if it arrives late for this share of its excess. */
#define SEEN_SHARE 0.25
/* With fewer fast ranks than this, they are the odd ones. */
#define FAST_SHARE_OF_RANKS 0.3
#define FAST_SHARE_OF_STAGES 0.25

/* What the tests say of one rank. */
struct tested {
    enum peer_scope scope;
    struct shift shifts[TESTED_MEASURES];
    struct shift lone;
    struct timing by_slices; /* if those are no steps */
    bool is_in_majority;
    bool is_repeated, is_lone; /* among suspects only: the candidates that came of it */
};

struct search {
    const struct measures *measures;
    const struct step_set *set;
    struct lateness *lateness;
    int64_t *numbers;
    struct tested *tested; /* by rank index */
};

static bool has_launches(const struct search *search, int rank_index)
{
    return activity_has_launches(&search->set->alignment->job->ranks.items[rank_index].activity);
}

/* If all hosts are slower than their devices, the one that falls behind stays behind, and its
 * device idles where the others wait. So own time alone says little where hosts can be compared. */
static bool is_only_behind(const struct search *search, int rank_index)
{
    for (enum measure measure = 0; measure < MEASURE_OWN; measure++)
        if (search->tested[rank_index].shifts[measure].kind == SHIFT_REPEATED)
            return false;
    return search->numbers && has_launches(search, rank_index);
}

static bool is_repeated(const struct search *search, int rank_index)
{
    const struct shift *shifts = search->tested[rank_index].shifts;
    if (is_only_behind(search, rank_index))
        return shifts[MEASURE_OWN].is_plain;
    for (enum measure measure = 0; measure < TESTED_MEASURES; measure++)
        if (shifts[measure].kind == SHIFT_REPEATED)
            return true;
    return false;
}

/* A rank can be steadily slow and pause as well. */
static bool is_lone(const struct search *search, int rank_index)
{
    const struct tested *tested = &search->tested[rank_index];
    double usual = 0;
    for (enum measure measure = 0; is_repeated(search, rank_index) && measure < TESTED_MEASURES;
         measure++)
        usual = fmax(usual, tested->shifts[measure].level);
    return tested->lone.kind == SHIFT_LONE && tested->lone.level > LONE_PAUSE_FACTOR * usual &&
           (search->numbers || usual <= 0);
}

static size_t count_repeated(const struct search *search, const int_vec *ranks)
{
    size_t count = 0;
    VEC_EACH (rank_index, *ranks)
        count += is_repeated(search, *rank_index);
    return count;
}

/* Frees the table's cells. */
static void test_ranks(struct search *search, const int_vec *ranks, enum measure measure,
                       struct time_table table, bool for_majority)
{
    struct shift *shifts = for_majority ? significance_test_majority(&table, FAST_SHARE_OF_RANKS)
                                        : significance_test(&table);
    struct shift *lone = measure == MEASURE_OWN ? significance_test_lone_pauses(&table) : NULL;
    for (size_t member = 0; member < ranks->count; member++) {
        struct tested *tested = &search->tested[ranks->items[member]];
        tested->shifts[measure] = shifts[member];
        tested->lone = lone ? lone[member] : tested->lone;
        double level = shifts[member].kind ? shifts[member].level : tested->lone.level;
        if (!search->numbers && measure == MEASURE_OWN && level > 0)
            tested->by_slices =
                timing_of(table.cells + member * table.slices, table.slices, NULL, level);
    }
    free(lone);
    free(shifts);
    free(table.cells);
}

static void test_stage(struct search *search, const int_vec *ranks)
{
    const struct measures *measures = search->measures;
    for (enum measure measure = 0; measure < TESTED_MEASURES; measure++) {
        if (search->numbers || measure == MEASURE_WORK)
            test_ranks(search, ranks, measure,
                       time_table_of_ranks(measures, measure, ranks, search->numbers), false);
        else if (measure == MEASURE_OWN)
            test_ranks(search, ranks, measure,
                       time_table_of_lateness(measures, ranks, search->lateness), false);
    }
    /* Most ranks are slow only by their kernels or loaders. Hosts fall behind for minor reasons,
     * and one core can be faster than the rest. */
    bool can_tell = search->numbers &&
                    search->set->alignment->job->ranks.items[ranks->items[0]].activity.work.count;
    for (enum measure measure = 0;
         can_tell && measure <= MEASURE_INPUT && count_repeated(search, ranks) == 0; measure++)
        test_ranks(search, ranks, measure,
                   time_table_of_ranks(measures, measure, ranks, search->numbers), true);
    bool are_most = 2 * count_repeated(search, ranks) > ranks->count;
    VEC_EACH (rank_index, *ranks)
        search->tested[*rank_index].is_in_majority = are_most;
}

/* Returns whether any stage is slow. */
static bool note_stages(struct search *search, const int_vec *stages, size_t count,
                        enum measure measure, struct shift *shifts)
{
    bool is_any = false;
    for (size_t stage = 0; stage < count; stage++) {
        if (shifts[stage].kind == SHIFT_NONE)
            continue;
        is_any = true;
        VEC_EACH (rank_index, stages[stage]) {
            struct tested *tested = &search->tested[*rank_index];
            if (tested->scope != PEERS_IN_JOB)
                *tested = (struct tested){PEERS_IN_JOB, .lone = tested->lone};
            *(shifts[stage].kind == SHIFT_LONE ? &tested->lone : &tested->shifts[measure]) =
                shifts[stage];
        }
    }
    free(shifts);
    return is_any;
}

/* Stages are compared by the mean of those of their ranks that are not slow among themselves. */
static void test_across_stages(struct search *search, const int_vec *ranks)
{
    const struct peer_groups *groups = &search->set->peers.groups[PEERS_IN_STAGE];
    VEC(int_vec) stages = {0};
    VEC_EACH (rank_index, *ranks) {
        const int_vec *stage = &groups->members.items[groups->of_rank[*rank_index]];
        int_vec rest = {0};
        VEC_EACH (member, *stage)
            if (*rank_index == stage->items[0] && !is_repeated(search, *member))
                VEC_PUSH(rest, *member);
        if (rest.count)
            VEC_PUSH(stages, rest);
    }
    for (enum measure measure = 0; stages.count > 1 && measure < TESTED_MEASURES; measure++) {
        struct time_table table = time_table_of_groups(search->measures, measure, stages.items,
                                                       stages.count, search->numbers);
        table.looks *= (double)stages.count / (double)search->measures->ranks;
        /* A stage that waits for its input hides its host's launches, and the first does not. */
        bool is_comparable = measure != MEASURE_OWN || !has_launches(search, ranks->items[0]);
        if (is_comparable &&
            !note_stages(search, stages.items, stages.count, measure, significance_test(&table)) &&
            measure == MEASURE_WORK)
            note_stages(search, stages.items, stages.count, measure,
                        significance_test_majority(&table, FAST_SHARE_OF_STAGES));
        /* A rank with no peer in its stage can be seen to pause only against the other stages. The
         * bubble hides some of their pauses from the device, but none from the host. */
        if (measure == MEASURE_HOST && stages.count == ranks->count)
            note_stages(search, stages.items, stages.count, measure,
                        significance_test_lone_pauses(&table));
        free(table.cells);
    }
    VEC_EACH (stage, stages)
        VEC_FREE(*stage);
    VEC_FREE(stages);
}

/* The measure that dates it best: the specific one with most of the excess, whose steps noise in
 * the others cannot move. */
static enum measure clearest_measure(const struct tested *tested)
{
    enum measure best = MEASURE_OWN;
    double most = tested->shifts[best].total / 2;
    /* A pause at the end of a step counts in the host's time for the next. */
    enum measure end = tested->shifts[best].kind ? MEASURE_HOST : MEASURE_OWN;
    for (enum measure measure = 0; measure < end; measure++) {
        if (tested->shifts[measure].total > most) {
            best = measure;
            most = tested->shifts[measure].total;
        }
    }
    return best;
}

static double total_excess(const struct search *search, enum measure measure, int rank_index,
                           const int_vec *peers, const bool *is_late)
{
    double *excess = measure_excess(search->measures, measure, rank_index, peers), total = 0;
    for (size_t step = 0; step < search->measures->steps; step++)
        total += is_late[step] ? excess[step] : 0;
    /* Host and device can show one delay in different steps. */
    if (measure == MEASURE_HOST || measure == MEASURE_OWN)
        total = fmax(total, stats_sum(excess, search->measures->steps));
    free(excess);
    return total;
}

/* Sets the late steps and their timing. Returns a flag for each judged step; the caller frees it.
 */
static bool *find_late_steps(const struct search *search, struct candidate *candidate,
                             enum measure measure, const int_vec *peers)
{
    const struct measures *measures = search->measures;
    const struct tested *tested = &search->tested[candidate->rank_index];
    double *excess = measure_excess(measures, measure, candidate->rank_index, peers);
    double *known = xcalloc(measures->steps, sizeof *known),
           level = candidate->is_lone ? tested->lone.level : tested->shifts[measure].level;
    bool *is_late = xcalloc(measures->steps, sizeof *is_late);
    size_t count = 0;
    for (size_t step = 0; step < measures->steps; step++) {
        is_late[step] = !search->numbers || excess[step] >= level;
        if (is_late[step])
            VEC_PUSH(candidate->steps, search->set->table->judged.items[step]);
        if (excess[step] != 0)
            known[count++] = excess[step];
    }
    /* A step with a lost record does not break the pattern. */
    double usual = stats_lower_median(known, count);
    for (size_t step = 0; step < measures->steps; step++)
        if (isnan(measure_at(measures, measure, candidate->rank_index, step)))
            excess[step] = usual;
    candidate->timing = tested->by_slices;
    if (search->numbers) {
        candidate->timing = timing_of(excess, measures->steps, search->numbers, level);
        candidate->timing.count = candidate->steps.count;
    } else if (candidate->timing.count == 0) {
        candidate->timing = (struct timing){PATTERN_THROUGHOUT, .count = search->set->slice_count};
    }
    candidate->level = to_time(level);
    free(excess);
    free(known);
    return is_late;
}

static int64_t clock_error_of(const struct step_set *set, int rank_index, const int_vec *peers)
{
    int64_vec errors = {0};
    VEC_EACH (peer, *peers)
        VEC_PUSH(errors, clock_likely_error(&set->alignment->clocks[*peer]));
    int64_t usual = median64(errors.items, errors.count);
    VEC_FREE(errors);
    return max64(usual, clock_likely_error(&set->alignment->clocks[rank_index]));
}

static void describe(const struct search *search, struct candidate *candidate, const int_vec *peers)
{
    int rank_index = candidate->rank_index;
    const struct tested *tested = &search->tested[rank_index];
    enum measure measure = candidate->is_lone ? MEASURE_OWN : clearest_measure(tested);
    bool *is_late = find_late_steps(search, candidate, measure, peers);
    double totals[MEASURE_OVERLAP + 1];
    for (enum measure each = 0; each <= MEASURE_OVERLAP; each++)
        totals[each] = total_excess(search, each, rank_index, peers, is_late);
    free(is_late);
    bool has_host = has_launches(search, rank_index);
    double on_device =
        totals[candidate->scope == PEERS_IN_JOB && has_host ? MEASURE_WORK : MEASURE_OWN];
    candidate->by_host = has_host && measure != MEASURE_WORK && measure != MEASURE_OWN &&
                         tested->shifts[MEASURE_OWN].kind == SHIFT_NONE;
    double excess = candidate->by_host ? fmax(totals[MEASURE_HOST], totals[measure])
                                       : fmax(on_device, totals[MEASURE_WORK]);
    candidate->excess = to_time(fmax(excess, 0));
    candidate->on_device = to_time(fmax(on_device, 0));
    candidate->on_host =
        has_host ? to_time(fmax(totals[MEASURE_HOST], 0) / fmax((double)candidate->steps.count, 1))
                 : 0;
    double work = totals[MEASURE_WORK] - MAX_COST_OF_OVERLAP * fmax(totals[MEASURE_OVERLAP], 0);
    /* Its kernels are then slow only because it waits beside them. */
    if (measure == MEASURE_WORK && 2 * work < totals[MEASURE_WORK] &&
        !tested->shifts[MEASURE_OWN].kind)
        VEC_FREE(candidate->steps);
    candidate->may_be_behind = !candidate->is_lone && is_only_behind(search, rank_index) &&
                               search->measures->steps >= MIN_STEPS_FOR_CAUTION;
    candidate->pause_level =
        is_lone(search, rank_index) && is_repeated(search, rank_index) ? tested->lone.level : 0;
    candidate->collects_more = tested->shifts[MEASURE_GC].kind == SHIFT_REPEATED;
    candidate->is_on_host = has_host && tested->shifts[MEASURE_HOST].kind == SHIFT_REPEATED;
    candidate->is_explained = 2 * fmax(work, totals[MEASURE_INPUT] + totals[MEASURE_GC]) > excess;
    /* Lateness is measured from the median, which a slow majority sets. */
    double shown = fmax(fmax(on_device, totals[MEASURE_OWN]), 0);
    candidate->is_hidden =
        tested->is_in_majority
            ? search->set->alignment->job->missing_ranks.count > 0
            : (double)search->lateness[rank_index].total < SEEN_SHARE * shown ||
                  shown < SEEN_SHARE * MIN_GAIN * (double)search->set->usual_time;
    candidate->is_beyond_clock_error =
        candidate->level > clock_error_of(search->set, rank_index, peers) / 2;
}

static candidate_vec describe_all(const struct search *search)
{
    const struct step_set *set = search->set;
    candidate_vec candidates = {0};
    for (int rank_index = 0; rank_index < (int)search->measures->ranks; rank_index++) {
        enum peer_scope scope = search->tested[rank_index].scope;
        if (is_repeated(search, rank_index))
            VEC_PUSH(candidates, (struct candidate){rank_index, .scope = scope});
        if (peers_group(&set->peers, PEERS_IN_STAGE, rank_index)->count > 1)
            scope = PEERS_IN_STAGE;
        if (is_lone(search, rank_index))
            VEC_PUSH(candidates, (struct candidate){rank_index, scope, .is_lone = true});
    }
    bool *left_out[PEER_SCOPE_COUNT];
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        left_out[scope] = candidates_in_scope(&candidates, set, scope);
    VEC_EACH (candidate, candidates) {
        int_vec peers = peers_baseline(&set->peers, candidate->scope, candidate->rank_index,
                                       left_out[candidate->scope]);
        describe(search, candidate, &peers);
        candidate->is_lone &= !search->numbers || candidate->steps.count < MIN_REPEATS ||
                              is_repeated(search, candidate->rank_index);
        VEC_FREE(peers);
    }
    VEC_KEEP(candidate, candidates, candidate->steps.count);
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        free(left_out[scope]);
    return candidates;
}

static void test_all(struct search *search)
{
    const struct peers *peers = &search->set->peers;
    VEC_EACH (stage, peers->groups[PEERS_IN_STAGE].members)
        if (stage->count > 1)
            test_stage(search, stage);
    VEC_EACH (group, peers->groups[PEERS_IN_JOB].members)
        if (peers->is_pipeline)
            test_across_stages(search, group);
}

static void follow_suspects(struct search *search, const struct suspects *suspects)
{
    for (int rank_index = 0; rank_index < (int)search->measures->ranks; rank_index++) {
        struct tested *own = &search->tested[rank_index];
        const struct tested *overall = &suspects->tested[rank_index];
        struct shift lone = own->lone;
        if (!overall->is_repeated && !overall->is_lone) {
            *own = (struct tested){0};
        } else if (overall->is_repeated && search->numbers && !is_repeated(search, rank_index)) {
            *own = *overall;
            own->lone = lone;
        }
    }
}

candidate_vec candidates_find(const struct measures *measures)
{
    const struct step_set *set = measures->set;
    struct search search = {measures, set, lateness_measure(set), time_table_step_numbers(set),
                            xcalloc(measures->ranks, sizeof(struct tested))};
    test_all(&search);
    if (measures->suspects)
        follow_suspects(&search, measures->suspects);
    candidate_vec candidates = describe_all(&search);
    lateness_free(search.lateness);
    free(search.numbers);
    free(search.tested);
    return candidates;
}

candidate_vec candidates_find_suspects(const struct measures *measures, const int64_t *late,
                                       struct suspects *suspects)
{
    const struct step_set *set = measures->set;
    struct search search = {measures, set, xcalloc(measures->ranks, sizeof(struct lateness)),
                            time_table_step_numbers(set),
                            xcalloc(measures->ranks, sizeof(struct tested))};
    for (size_t rank_index = 0; rank_index < measures->ranks; rank_index++)
        search.lateness[rank_index].total = late[rank_index];
    test_all(&search);
    candidate_vec candidates = describe_all(&search);
    VEC_EACH (candidate, candidates) {
        struct tested *tested = &search.tested[candidate->rank_index];
        *(candidate->is_lone ? &tested->is_lone : &tested->is_repeated) = true;
    }
    lateness_free(search.lateness);
    free(search.numbers);
    suspects->tested = search.tested;
    return candidates;
}

void suspects_clear(struct suspects *suspects, const struct candidate *candidate)
{
    struct tested *tested = &suspects->tested[candidate->rank_index];
    *(candidate->is_lone ? &tested->is_lone : &tested->is_repeated) = false;
}

void suspects_free(struct suspects *suspects)
{
    free(suspects->tested);
    suspects->tested = NULL;
}

bool *candidates_in_scope(const candidate_vec *candidates, const struct step_set *set,
                          enum peer_scope scope)
{
    bool *is_candidate = xcalloc(set->alignment->job->ranks.count, sizeof *is_candidate);
    VEC_EACH (candidate, *candidates)
        is_candidate[candidate->rank_index] |= candidate->scope <= scope && !candidate->is_lone;
    return is_candidate;
}
