#include "analysis/windows/straggler_sums.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

/* Of the excess that the run shows. The gain falls short by as much as the windows miss. */
#define MIN_COVER 0.9

static size_t slot_of(int rank_index, bool pauses)
{
    return 2 * (size_t)rank_index + pauses;
}

static struct straggler_sum *sum_of(const struct straggler_sums *sums, int rank_index, bool pauses)
{
    size_t index = sums->index_of ? sums->index_of[slot_of(rank_index, pauses)] : 0;
    return index ? &sums->list.items[index - 1] : NULL;
}

size_t straggler_sums_index(const struct straggler_sums *sums, const struct straggler *straggler)
{
    return sums->index_of[slot_of(straggler->candidate.rank_index,
                                  straggler->fault == FAULT_PAUSES)] -
           1;
}

/* Where the window's findings have a straggler. */
struct mention {
    struct site *site;
    int64_t gain;
};

static struct mention mention_of(struct analysis *window, const struct straggler *straggler)
{
    VEC_EACH (finding, window->findings.list)
        for (size_t i = 0; i < finding->stragglers.count; i++)
            if (finding->stragglers.items[i] == straggler)
                return (struct mention){i < finding->sites.count ? &finding->sites.items[i] : NULL,
                                        finding->gain.value};
    return (struct mention){0};
}

static void add_late_steps(struct straggler_sum *sum, const struct candidate *candidate,
                           const struct analysis *window, const struct run_table *table)
{
    VEC_EACH (step, candidate->steps) {
        int64_t number = window->table.steps.items[*step].number;
        row_sums_add(&sum->late, table, step_table_judged_before(&window->table, *step), 1);
        if (sum->last_number != UNKNOWN)
            sum->every = greatest_divisor(abs64(number - sum->last_number), sum->every);
        sum->last_number = number;
    }
}

static void take_example(struct straggler_sum *sum, struct straggler *straggler, struct site *site)
{
    straggler_free(&sum->example);
    where_free(&sum->site.where);
    sum->example = *straggler;
    sum->example.candidate.steps = (index_vec){0};
    straggler->diagnosis.evidence = (evidence_vec){0};
    sum->site = site ? *site : (struct site){0};
    if (site)
        *site = (struct site){0};
}

static void add_straggler(struct straggler_sums *sums, struct straggler *straggler, bool is_named,
                          struct analysis *window, const struct run_table *table)
{
    const struct candidate *candidate = &straggler->candidate;
    size_t *index =
        &sums->index_of[slot_of(candidate->rank_index, straggler->fault == FAULT_PAUSES)];
    *index =
        *index ? *index : 1 + VEC_PUSH(sums->list, (struct straggler_sum){.last_number = UNKNOWN});
    struct straggler_sum *sum = &sums->list.items[*index - 1];
    struct mention mention = mention_of(window, straggler);
    double excess = (double)candidate->excess;
    /* One that is not named here has been sized only by its finding. */
    int64_t gain = is_named ? straggler->gain : min64(mention.gain, candidate->excess);
    double count = window->judged.slices_are_steps ? (double)candidate->steps.count
                                                   : (double)candidate->timing.count;
    sum->excess += excess;
    sum->on_device += (double)candidate->on_device;
    sum->cost += (double)(is_named ? straggler->cost : gain);
    sum->gain += gain == UNKNOWN ? 0 : (double)gain;
    sum->unknown_excess += gain == UNKNOWN ? excess : 0;
    if (straggler == window->stragglers.items)
        sum->joint_gain += (double)(window->gain == UNKNOWN ? straggler->cost : window->gain);
    sum->is_named |= is_named;
    sum->count += count;
    add_late_steps(sum, candidate, window, table);

    const struct diagnosis *diagnosis = &straggler->diagnosis;
    int kind = (int)(straggler->fault * CAUSE_COUNT + diagnosis->cause);
    bool has_place = mention.site && mention.site->where.outcome == WHERE_FOUND;
    /* Each cause has times of its own kind. */
    if (kind != sum->vote.kind && excess >= sum->vote.lead)
        sum->own = sum->peers = sum->steps = 0;
    if (vote_cast(&sum->vote, kind, excess, excess * (has_place ? WITH_A_PLACE : 1))) {
        take_example(sum, straggler, mention.site);
        sum->example_time = (double)window->judged.time;
    }
    if (kind == sum->vote.kind) {
        double steps = (double)candidate->steps.count;
        sum->own += steps * (double)diagnosis->own;
        sum->peers += steps * (double)diagnosis->peers;
        sum->steps += steps;
    }
}

void straggler_sums_add(struct straggler_sums *sums, struct analysis *window,
                        const struct run_table *table)
{
    if (!sums->index_of)
        sums->index_of = xcalloc(2 * window->ranks.count, sizeof *sums->index_of);
    VEC_EACH (straggler, window->findings.stragglers.named)
        add_straggler(sums, straggler, true, window, table);
    VEC_EACH (straggler, window->findings.stragglers.others)
        add_straggler(sums, straggler, false, window, table);
}

bool straggler_sums_cover(const struct straggler_sums *sums, const struct candidate *candidate)
{
    const struct straggler_sum *steady = sum_of(sums, candidate->rank_index, false),
                               *pauses = sum_of(sums, candidate->rank_index, true);
    return (steady ? steady->excess : 0) + (pauses ? pauses->excess : 0) >=
           MIN_COVER * (double)candidate->excess;
}

/* Where rows hold several steps, or there was no test, only the windows know the late ones. */
static void take_timing(struct candidate *candidate, struct straggler_sum *sum,
                        const struct run_rows *rows, bool has_timing)
{
    const struct step_table *table = &rows->run->table;
    const struct timing *example = &sum->example.candidate.timing;
    struct timing *timing = &candidate->timing;
    double slices = (double)rows->run->judged.slices;
    if (!has_timing || sum->example.fault == FAULT_PAUSES || example->pattern == PATTERN_EVERY ||
        timing->pattern == PATTERN_EVERY) {
        double *late = xcalloc(table->judged.count, sizeof *late);
        row_sums_add_means(&sum->late, rows->table, &rows->details.counts, late);
        candidate->steps.count = 0;
        for (size_t row = 0; row < table->judged.count; row++) {
            timing->first = candidate->steps.count ? timing->first : row;
            timing->last = late[row] > 0 ? row : timing->last;
            if (late[row] > 0)
                VEC_PUSH(candidate->steps, table->judged.items[row]);
        }
        free(late);
        timing->pattern = PATTERN_SCATTERED;
    }
    timing->count = (size_t)fmin(sum->count, slices);
    timing->every = sum->every;
    candidate->level = sum->example.candidate.level;
    if (rows->run->judged.slices_are_steps &&
        timing_recurs(timing, (size_t)slices, table->steps.items->number,
                      job_step_last(&VEC_LAST(table->steps))))
        timing->pattern = PATTERN_EVERY;
    else if (timing->pattern == PATTERN_SCATTERED || timing->pattern == PATTERN_THROUGHOUT)
        timing->pattern =
            sum->count >= NEARLY_ALWAYS * slices ? PATTERN_THROUGHOUT : PATTERN_SCATTERED;
}

/* `candidate` is the run's, or NULL. */
static struct straggler make_straggler(struct straggler_sum *sum, const struct candidate *candidate,
                                       const struct run_rows *rows)
{
    struct straggler straggler = sum->example;
    struct diagnosis *diagnosis = &straggler.diagnosis;
    double scale = run_rows_scale(rows, sum->example_time);
    sum->example.diagnosis.evidence = (evidence_vec){0};
    evidence_scale(&diagnosis->evidence, scale);
    where_scale(&sum->site.where, scale);
    double steps = rows->table->source == STEPS_NONE ? 1 : fmax(sum->steps, 1);
    diagnosis->own = to_time(sum->own / steps);
    diagnosis->peers = to_time(sum->peers / steps);
    diagnosis->second_excess = to_time((double)diagnosis->second_excess * scale);
    if (candidate) {
        straggler.candidate = *candidate;
        straggler.candidate.steps = (index_vec){0};
        VEC_EACH (step, candidate->steps)
            VEC_PUSH(straggler.candidate.steps, *step);
    } else {
        straggler.candidate.excess = to_time(sum->excess);
        straggler.candidate.on_device = to_time(sum->on_device);
    }
    if (!candidate || rows->table->per_row > 1) {
        take_timing(&straggler.candidate, sum, rows, candidate);
        straggler.candidate.is_lone &=
            sum->count < MIN_REPEATS || straggler.candidate.pause_level > 0;
    }
    straggler.candidate.is_lone &= straggler.fault == FAULT_PAUSES;
    straggler.cost = straggler.gain = 0;
    return straggler;
}

/* The one for a rank's pauses, or its steady excess; and if it has only one, that. */
static const struct candidate *candidate_for(const candidate_vec *candidates,
                                             const struct straggler *example)
{
    int rank_index = example->candidate.rank_index;
    size_t at = VEC_PARTITION(each, *candidates, each->rank_index < rank_index);
    const struct candidate *found = NULL;
    for (; at < candidates->count && candidates->items[at].rank_index == rank_index; at++)
        if (!found || example->fault == FAULT_PAUSES)
            found = &candidates->items[at];
    return found;
}

static void add_sizes(struct straggler *straggler, const struct straggler_sum *sum)
{
    straggler->cost = to_time((double)straggler->cost + sum->cost);
    straggler->gain = to_time((double)straggler->gain +
                              (2 * sum->unknown_excess > sum->excess ? sum->cost : sum->gain));
}

static void add_rank(struct stragglers *stragglers, struct straggler_sum *const both[2],
                     const struct run_rows *rows, const candidate_vec *candidates)
{
    const struct candidate *own[2] = {0};
    for (size_t i = 0; i < 2; i++)
        own[i] = both[i] && candidates ? candidate_for(candidates, &both[i]->example) : NULL;
    bool are_one = both[0] && both[1] && candidates && own[0] == own[1];
    /* Pauses are now and then, however some windows see them. */
    size_t larger = are_one && both[1]->excess > both[0]->excess &&
                    2 * (both[0]->count + both[1]->count) < (double)rows->run->judged.slices;
    for (size_t i = 0; i < 2; i++) {
        if (!both[i] || (candidates && !own[i]) || (are_one && i != larger))
            continue;
        if (are_one) {
            both[i]->count += both[!i]->count;
            both[!i]->is_part_of_other = true;
        }
        struct straggler straggler = make_straggler(both[i], own[i], rows);
        add_sizes(&straggler, both[i]);
        if (are_one)
            add_sizes(&straggler, both[!i]);
        bool is_named =
            straggler.fault == FAULT_PAUSES ? !straggler.candidate.is_lone : both[i]->is_named;
        straggler_vec *list = is_named ? &stragglers->named : &stragglers->others;
        VEC_PUSH(*list, straggler);
    }
}

static void mark_used(struct straggler_sums *sums, const straggler_vec *list, bool is_used)
{
    VEC_EACH (straggler, *list) {
        bool pauses = straggler->fault == FAULT_PAUSES;
        struct straggler_sum *own = sum_of(sums, straggler->candidate.rank_index, pauses),
                             *other = sum_of(sums, straggler->candidate.rank_index, !pauses);
        if (other && other->is_part_of_other) {
            other->is_used = is_used;
            other->fault = straggler->fault;
        }
        own->is_used = is_used;
        own->fault = straggler->fault;
    }
}

struct stragglers straggler_sums_finish(struct straggler_sums *sums, const struct run_rows *rows,
                                        const candidate_vec *candidates)
{
    struct stragglers stragglers = {0};
    for (int rank_index = 0; rank_index < (int)rows->run->ranks.count; rank_index++)
        add_rank(&stragglers,
                 (struct straggler_sum *const[]){sum_of(sums, rank_index, false),
                                                 sum_of(sums, rank_index, true)},
                 rows, candidates);
    mark_used(sums, &stragglers.named, true);
    VEC_EACH (sum, sums->list)
        stragglers.gain = to_time((double)stragglers.gain + (sum->is_used ? sum->joint_gain : 0));
    mark_used(sums, &stragglers.named, false);
    /* A rank that pauses at most once in a window is named in none. */
    VEC_EACH (straggler, stragglers.named)
        stragglers.gain = max64(stragglers.gain, straggler->gain);
    struct step_set set = rows->set;
    set.time = rows->run->judged.time;
    set.usual_time = run_rows_in_run(rows, set.usual_time);
    stragglers_drop_minor(&stragglers, &set, rows->hosts_may_wait);
    mark_used(sums, &stragglers.named, true);
    mark_used(sums, &stragglers.others, true);
    VEC_EACH (straggler, stragglers.named) {
        const struct straggler_sum *sum = &sums->list.items[straggler_sums_index(sums, straggler)];
        straggler->gain = 2 * sum->unknown_excess > sum->excess ? UNKNOWN : straggler->gain;
        stragglers.gain = straggler->gain == UNKNOWN ? UNKNOWN : stragglers.gain;
    }
    stragglers.gain = stragglers.named.count ? stragglers.gain : UNKNOWN;
    stragglers_order(&stragglers, rows->run->job);
    return stragglers;
}

struct site straggler_sums_take_site(struct straggler_sums *sums, const struct straggler *straggler)
{
    struct site *held = &sums->list.items[straggler_sums_index(sums, straggler)].site, site = *held;
    *held = (struct site){0};
    return site;
}

void straggler_sums_free(struct straggler_sums *sums)
{
    VEC_EACH (sum, sums->list) {
        straggler_free(&sum->example);
        where_free(&sum->site.where);
        VEC_FREE(sum->late.sums);
    }
    VEC_FREE(sums->list);
    free(sums->index_of);
}
