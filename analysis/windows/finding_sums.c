#include "analysis/windows/finding_sums.h"

#include <math.h>

#include "analysis/findings/detector.h"
#include "analysis/findings/locate.h"
#include "analysis/windows/across_windows.h"

#define NO_STRAGGLER SIZE_MAX

/* Over the judged time. */
struct gains {
    double value, low, high, unmodelled, cautious, bubble;
    double doubted; /* the replay's gains, believed or not */
    double by_basis[GAIN_BY_STEPS + 1];
};

/* Of what one detector finds; and if that is stragglers, where the same one leads. */
struct finding_sum {
    size_t straggler; /* an index into their sums */
    struct vote vote;
    struct finding example; /* with no stragglers and no gains by step */
    double example_time;
    struct gains gains;
    struct row_sums by_row;
    double own, usual, weight, count;
    double *by_rank;      /* summed over the steps; NULL for stragglers */
    double *gain_by_rank; /* of the windows that list the rank; likewise */
    double *means;        /* by row: of the gains that other sums have passed on to it; or NULL */
    bool is_passed_on;
};

static bool counts_events(const struct finding *finding)
{
    return finding->kind == FINDING_STALL || finding->kind == FINDING_GC;
}

/* Whether the windows without that finding have next to none of its `own` time. */
static bool is_time_lost(const struct finding *finding)
{
    return !counts_events(finding) && finding->kind != FINDING_IMBALANCE &&
           finding->kind != FINDING_PIPELINE_STAGE;
}

static void add_gains(struct gains *sum, const struct gains *more)
{
    sum->value += more->value;
    sum->low += more->low;
    sum->high += more->high;
    sum->unmodelled += more->unmodelled;
    sum->cautious += more->cautious;
    sum->bubble += more->bubble;
    sum->doubted += more->doubted;
    for (size_t basis = 0; basis < COUNT_OF(sum->by_basis); basis++)
        sum->by_basis[basis] += more->by_basis[basis];
}

static struct gains gains_of(const struct finding *finding)
{
    const struct gain *gain = &finding->gain;
    struct gains gains = {
        (double)gain->value,
        (double)gain->low,
        (double)gain->high,
        gain->basis == GAIN_BY_REPLAY ? (double)finding->unmodelled : 0,
        (double)finding->cautious_gain,
        (double)finding->bubble,
        .doubted =
            (double)(finding->doubted_gain == UNKNOWN ? gain->value : finding->doubted_gain)};
    gains.by_basis[gain->basis] = (double)gain->value;
    return gains;
}

static void add_by_rank(struct finding_sum *sum, const struct finding *finding,
                        const struct analysis *window, double weight)
{
    size_t count = window->ranks.count;
    sum->by_rank = sum->by_rank ? sum->by_rank : xcalloc(count, sizeof(double));
    sum->gain_by_rank = sum->gain_by_rank ? sum->gain_by_rank : xcalloc(count, sizeof(double));
    for (size_t rank_index = 0; finding->by_rank && rank_index < count; rank_index++)
        sum->by_rank[rank_index] += weight * finding->by_rank[rank_index];
    VEC_EACH (rank, finding->ranks)
        sum->gain_by_rank[job_rank_index(window->job, *rank)] += (double)finding->gain.value;
}

static struct finding_sum *sum_for(struct finding_sums *sums, const struct finding *finding,
                                   size_t straggler)
{
    const size_t key[] = {finding->kind, finding->needs, finding->unsampled_steps > 0, straggler};
    size_t index = names_intern(&sums->keys, (struct text){(const char *)key, sizeof key});
    if (index >= sums->list.count)
        index = VEC_PUSH(sums->list, (struct finding_sum){.straggler = straggler});
    return &sums->list.items[index];
}

static void add_finding(struct finding_sums *sums, struct finding *finding,
                        const struct analysis *window, size_t straggler,
                        const struct run_table *table)
{
    struct finding_sum *sum = sum_for(sums, finding, straggler);
    struct gains gains = gains_of(finding);
    add_gains(&sum->gains, &gains);
    for (size_t step = 0; step < window->table.judged.count; step++)
        row_sums_add(&sum->by_row, table, step, finding->gain.by_step[step]);
    double weight = counts_events(finding) ? finding->count : (double)window->table.judged.count;
    sum->own += weight * (double)max64(finding->own, 0);
    sum->usual += weight * (double)max64(finding->usual, 0);
    sum->weight += weight;
    sum->count += finding->count;
    if (straggler == NO_STRAGGLER)
        add_by_rank(sum, finding, window, weight);
    bool has_place = finding_site(finding, 0)->where.outcome == WHERE_FOUND;
    if (!vote_cast(&sum->vote, (int)finding->cause, gains.value,
                   gains.value * (has_place ? WITH_A_PLACE : 1)))
        return;
    finding_free(&sum->example);
    sum->example = *finding;
    sum->example_time = (double)window->judged.time;
    *finding = finding_empty(finding->kind, finding->needs);
    VEC_FREE(sum->example.stragglers);
}

void finding_sums_add(struct finding_sums *sums, struct analysis *window,
                      const struct straggler_sums *stragglers, const struct run_table *table)
{
    VEC_EACH (finding, window->findings.list) {
        size_t straggler = finding->stragglers.count
                               ? straggler_sums_index(stragglers, finding->stragglers.items[0])
                               : NO_STRAGGLER;
        /* Whether the job stays slower shows only over all its steps. */
        if (finding->kind != FINDING_SLOWDOWN)
            add_finding(sums, finding, window, straggler, table);
    }
}

/* In the rows' measure. Takes over `by_row`. */
static void set_gain(struct finding *finding, const struct gains *gains, double *by_row,
                     const struct run_rows *rows)
{
    enum gain_basis basis = GAIN_BY_REPLAY;
    for (enum gain_basis each = 0; each < COUNT_OF(gains->by_basis); each++)
        basis = gains->by_basis[each] > gains->by_basis[basis] ? each : basis;
    free(finding->gain.by_step);
    struct gain *gain = &finding->gain;
    *gain = gain_of_steps(&rows->measures, basis, by_row);
    int64_t below = gain->value - gain->low, above = gain->high - gain->value;
    gain->value = run_rows_in_rows(rows, gains->value);
    finding->bubble = run_rows_in_rows(rows, gains->bubble);
    finding->cautious_gain = run_rows_in_rows(rows, gains->cautious);
    finding->unmodelled = run_rows_in_rows(rows, gains->unmodelled);
    int64_t doubted = run_rows_in_rows(rows, gains->doubted);
    finding->doubted_gain = basis == GAIN_BY_WAITS && 2 * doubted < gain->value ? doubted : UNKNOWN;
    int64_t least =
        finding->cautious_gain ? min64(finding->cautious_gain, gain->value) : gain->value;
    gain->low = max64(min64(least - below, doubted), 0);
    gain->high =
        max64(min64(gain->value + above + finding->unmodelled, rows->set.time - 1), gain->value);
    /* Those steps are no rows. */
    if (finding->unsampled_steps) {
        gain->low = run_rows_in_rows(rows, gains->low);
        gain->high = run_rows_in_rows(rows, gains->high);
    }
}

static void choose_ranks(struct finding *finding, const struct finding_sum *sum,
                         const struct job *job)
{
    double most = 0;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        most = fmax(most, sum->gain_by_rank[rank_index]);
    bool names_ranks = finding->ranks.count && 2 * most > sum->gains.value / MINOR_PART;
    finding->ranks.count = 0;
    for (size_t rank_index = 0; names_ranks && rank_index < job->ranks.count; rank_index++)
        if (MINOR_PART * sum->gain_by_rank[rank_index] >= most)
            VEC_PUSH(finding->ranks, job->ranks.items[rank_index].rank);
}

/* Takes the example, with the figures of all windows. */
static struct finding take_example(struct finding_sum *sum, const struct run_rows *rows)
{
    struct finding finding = sum->example;
    sum->example = (struct finding){0};
    bool is_sum = rows->table->source == STEPS_NONE && !counts_events(&finding);
    double usual_weight = is_sum ? 1 : fmax(sum->weight, 1);
    double weight = is_sum || !is_time_lost(&finding) ? usual_weight : (double)rows->table->judged;
    double scale = run_rows_scale(rows, sum->example_time);
    finding.own = finding.own == UNKNOWN ? UNKNOWN : to_time(sum->own / weight);
    finding.usual = finding.usual == UNKNOWN ? UNKNOWN : to_time(sum->usual / usual_weight);
    finding.count = counts_events(&finding) ? sum->count : finding.count;
    finding.unsampled_steps = finding.unsampled_steps ? rows->table->unsampled : 0;
    finding.onset = 0;
    evidence_scale(&finding.evidence, scale);
    VEC_EACH (site, finding.sites)
        where_scale(&site->where, scale);
    if (!sum->by_rank)
        return finding;
    for (size_t rank_index = 0; finding.by_rank && rank_index < rows->run->ranks.count;
         rank_index++)
        finding.by_rank[rank_index] = sum->by_rank[rank_index] / weight;
    choose_ranks(&finding, sum, rows->run->job);
    return finding;
}

static double *means_of(struct finding_sum *sum, const struct run_rows *rows, double *means)
{
    means = means ? means : xcalloc(rows->measures.steps, sizeof *means);
    row_sums_add_means(&sum->by_row, rows->table, &rows->details.counts, means);
    return means;
}

static void describe_stragglers(struct finding *finding, straggler_list list,
                                struct straggler_sums *stragglers, const struct run_rows *rows)
{
    detector_take_stragglers(&(struct detector_input){.measures = &rows->measures}, finding, list);
    if (finding->kind == FINDING_STALL) {
        finding->count = (double)list.items[0]->candidate.timing.count;
        finding->cause = cause_of_pause(finding->cause, &finding->evidence);
    }
    for (size_t i = 0; i < list.count && i < MAX_SITES; i++)
        VEC_PUSH(finding->sites, straggler_sums_take_site(stragglers, list.items[i]));
    finding->cause = site_cause(finding->sites.items, finding->cause);
}

static void add_fault(struct finding_sums *sums, struct straggler_sums *stragglers,
                      enum fault fault, const struct run_rows *rows)
{
    struct findings *findings = &rows->run->findings;
    struct gains gains = {0};
    struct finding_sum *of_stage = NULL;
    double *means = NULL;
    VEC_EACH (sum, sums->list) {
        const struct straggler_sum *lead =
            sum->straggler == NO_STRAGGLER ? NULL : &stragglers->list.items[sum->straggler];
        if (!lead || !lead->is_used || lead->fault != fault)
            continue;
        add_gains(&gains, &sum->gains);
        means = means_of(sum, rows, means);
        if (sum->example.kind == FINDING_PIPELINE_STAGE &&
            (!of_stage || sum->gains.value > of_stage->gains.value))
            of_stage = sum;
    }
    if (!means || (fault == FAULT_HEAVY_STAGE && !of_stage)) {
        free(means);
        return;
    }
    straggler_list list = stragglers_with(&findings->stragglers, fault);
    struct finding finding =
        finding_empty(fault == FAULT_PAUSES ? FINDING_STALL : FINDING_SLOW_RANK, NEEDS_SOME_PEERS);
    if (fault == FAULT_HEAVY_STAGE) {
        finding = take_example(of_stage, rows);
        finding.stragglers = list;
        finding.ranks.count = 0;
        VEC_EACH (straggler, list)
            VEC_PUSH(finding.ranks, (*straggler)->summary->rank);
    } else {
        describe_stragglers(&finding, list, stragglers, rows);
    }
    VEC_SORT(finding.ranks, compare_int);
    set_gain(&finding, &gains, means, rows);
    VEC_PUSH(findings->list, finding);
}

/* Whether what the windows put down to some ranks is one rank's or another's by turns. */
static bool is_by_turns(const struct finding_sum *sum, const struct straggler_sums *stragglers,
                        size_t rank_count)
{
    if (sum->straggler != NO_STRAGGLER)
        return !stragglers->list.items[sum->straggler].is_used;
    size_t listed = 0;
    for (size_t rank_index = 0; rank_index < rank_count; rank_index++)
        listed += MINOR_PART * sum->gain_by_rank[rank_index] >= sum->gains.value;
    return sum->example.kind == FINDING_SLOW_LINK &&
           (listed == 0 || (listed == rank_count && sum->example.ranks.count < rank_count));
}

static bool has_kind(const struct finding_sums *sums, enum finding_kind kind)
{
    VEC_EACH (sum, sums->list)
        if (sum->example.kind == kind)
            return true;
    return false;
}

/* The finding of the whole job that such time is a part of. */
static struct finding finding_by_turns(const struct finding_sums *sums,
                                       const struct finding *of_ranks)
{
    enum cause cause = of_ranks->cause;
    struct finding finding = finding_empty(FINDING_JITTER, NEEDS_SOME_PEERS);
    if (of_ranks->kind == FINDING_SLOW_LINK) {
        finding = finding_empty(FINDING_EXPOSED_TRANSFER, NEEDS_ALL_PEERS);
        finding.cause = CAUSE_NETWORK;
    } else if (cause == CAUSE_GC && has_kind(sums, FINDING_GC)) {
        finding = finding_empty(FINDING_GC, NEEDS_OWN_TIMES);
    } else if ((cause == CAUSE_WORKLOAD || cause == CAUSE_COMPUTE) &&
               has_kind(sums, FINDING_IMBALANCE)) {
        finding.kind = FINDING_IMBALANCE;
    }
    finding.own = 0;
    return finding;
}

static void pass_on_turns(struct finding_sums *sums, const struct straggler_sums *stragglers,
                          const struct run_rows *rows)
{
    for (size_t index = 0, count = sums->list.count; index < count; index++) {
        if (!is_by_turns(&sums->list.items[index], stragglers, rows->run->ranks.count))
            continue;
        struct finding blank = finding_by_turns(sums, &sums->list.items[index].example);
        struct finding_sum *to = sum_for(sums, &blank, NO_STRAGGLER),
                           *from = &sums->list.items[index];
        if (to->example_time == 0) {
            to->example = blank;
            to->example_time = 1;
        }
        add_gains(&to->gains, &from->gains);
        to->means = means_of(from, rows, to->means);
        to->own += is_time_lost(&blank) ? from->gains.value : 0;
        from->is_passed_on = true;
    }
}

/* From the rows' measure to the run's. */
static void scale_gains(struct finding *finding, const struct run_rows *rows)
{
    int64_t *const times[] = {&finding->gain.value,    &finding->gain.low,
                              &finding->gain.high,     &finding->bubble,
                              &finding->cautious_gain, &finding->doubted_gain};
    for (size_t i = 0; i < COUNT_OF(times); i++)
        *times[i] = run_rows_in_run(rows, *times[i]);
}

void finding_sums_finish(struct finding_sums *sums, struct straggler_sums *stragglers,
                         const struct run_rows *rows)
{
    struct findings *findings = &rows->run->findings;
    pass_on_turns(sums, stragglers, rows);
    for (enum fault fault = 0; fault <= FAULT_HEAVY_STAGE; fault++)
        add_fault(sums, stragglers, fault, rows);
    VEC_EACH (sum, sums->list) {
        if (sum->straggler != NO_STRAGGLER || sum->is_passed_on)
            continue;
        struct finding finding = take_example(sum, rows);
        set_gain(&finding, &sum->gains, means_of(sum, rows, sum->means), rows);
        VEC_PUSH(findings->list, finding);
    }
    across_windows_detect(rows);
    findings_settle(&findings->list, &rows->measures);
    int64_t of_named = 0;
    VEC_EACH (finding, findings->list) {
        scale_gains(finding, rows);
        if (finding->stragglers.count && !finding->stragglers.items[0]->candidate.is_lone &&
            finding->kind != FINDING_PIPELINE_STAGE)
            of_named = add_clamped(of_named, finding->gain.value, rows->run->judged.time - 1);
    }
    if (findings->stragglers.gain != UNKNOWN)
        findings->stragglers.gain =
            min64(max64(findings->stragglers.gain, of_named), rows->run->judged.time - 1);
}

void finding_sums_free(struct finding_sums *sums)
{
    VEC_EACH (sum, sums->list) {
        finding_free(&sum->example);
        VEC_FREE(sum->by_row.sums);
        free(sum->by_rank);
        free(sum->gain_by_rank);
    }
    VEC_FREE(sums->list);
    names_free(&sums->keys);
}
