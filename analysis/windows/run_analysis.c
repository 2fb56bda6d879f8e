#include "analysis/windows/run_analysis.h"

#include <math.h>

#include "analysis/excess/lateness.h"
#include "analysis/steps/thresholds.h"
#include "analysis/totals.h"
#include "analysis/windows/finding_sums.h"
#include "analysis/windows/link_sums.h"
#include "analysis/windows/run_verdict.h"

/* One pass over the windows. */
struct pass {
    struct analysis *run;
    const struct suspects *suspects; /* from an earlier pass, or NULL */
    struct run_table table;
    struct straggler_sums stragglers;
    struct finding_sums findings;
    struct link_sums links;
    struct verdict_sums verdict;
    struct rank_steps {
        struct breakdown sum;
        size_t count;
    } * rank_steps;     /* by rank index, of the judged steps */
    int64_t *late;      /* by rank index: the total of lateness_measure */
    struct peers peers; /* of the window that judges the most steps */
    size_t most_judged;
    bool hosts_may_wait;
};

static void start_run(struct analysis *run, struct windows *windows)
{
    analysis_start(run, &windows->run, &windows->steps);
    run->windows = windows;
}

static void add_steps(struct pass *pass, struct step_set *set)
{
    struct lateness *lateness = lateness_measure(set);
    for (size_t rank_index = 0; rank_index < pass->table.rank_count; rank_index++) {
        struct rank_steps *own = &pass->rank_steps[rank_index];
        pass->late[rank_index] =
            add_clamped(pass->late[rank_index], lateness[rank_index].total, MAX_TIME);
        VEC_EACH (step, set->table->judged) {
            breakdown_add(&own->sum, &set->cells[step_set_index(set, rank_index, *step)]);
            own->count += step_span_is_present(step_table_span(set->table, rank_index, *step));
        }
    }
    lateness_free(lateness);
    if (set->table->judged.count < pass->most_judged)
        return;
    struct peers peers = pass->peers;
    pass->peers = set->peers;
    set->peers = peers;
    pass->most_judged = set->table->judged.count + 1;
}

static void add_window(struct pass *pass, size_t index)
{
    struct analysis window, *run = pass->run;
    struct step_set set;
    analysis_start(&window, windows_load(run->windows, index), &run->steps);
    analysis_diagnose(&window, &set, pass->suspects);
    struct measures measures = measures_make(&set, window.findings.host_times);
    pass->table.source = window.table.source;
    pass->hosts_may_wait |= window.findings.hosts_may_wait;
    run->steps_with_calls += window.steps_with_calls;
    totals_add(run, &window, index == 0);
    unmatched_add(run, &window.others_unmatched);
    run_verdict_add(&pass->verdict, run, &window);
    straggler_sums_add(&pass->stragglers, &window, &pass->table);
    finding_sums_add(&pass->findings, &window, &pass->stragglers, &pass->table);
    link_sums_add(&pass->links, run, &window);
    run_table_add(&pass->table, &window, &set, &measures);
    add_steps(pass, &set);
    step_set_free(&set);
    analysis_free(&window);
    windows_unload(run->windows);
}

static void make_rows(struct run_rows *rows, struct pass *pass)
{
    struct analysis *run = pass->run;
    *rows = (struct run_rows){run, &pass->table, run_table_finish(&pass->table, run),
                              .hosts_may_wait = pass->hosts_may_wait};
    step_set_prepare(&rows->set, run->alignment, &run->table, run->cells, &(arrival_vec){0});
    peers_free(&rows->set.peers);
    rows->set.peers = pass->peers;
    free(rows->set.lacks_call);
    rows->set.lacks_call = rows->details.lacks_call;
    rows->details.lacks_call = NULL;
    rows->measures = measures_make(&rows->set, NULL);
    rows->measures.host_cells = rows->details.host_cells;

    traffic_finish(&run->traffic);
    run_verdict_measure(&pass->verdict, run, &pass->table);
    run->judged.is_pipeline = rows->set.peers.is_pipeline;
    rows->factor = (double)run->judged.time / (double)rows->set.time;
    VEC_EACH (rank, run->ranks) {
        const struct rank_steps *own = &pass->rank_steps[rank - run->ranks.items];
        rank->usual_step = own->sum;
        breakdown_divide(&rank->usual_step, pass->table.source == STEPS_NONE ? 1 : own->count);
    }
}

/* Their times are the run's. */
static candidate_vec test_rows(const struct run_rows *rows, struct pass *pass,
                               struct suspects *suspects)
{
    for (size_t rank_index = 0; rank_index < pass->table.rank_count; rank_index++)
        pass->late[rank_index] = run_rows_in_rows(rows, (double)pass->late[rank_index]);
    candidate_vec candidates = candidates_find_suspects(&rows->measures, pass->late, suspects);
    VEC_EACH (candidate, candidates) {
        candidate->excess = run_rows_in_run(rows, candidate->excess);
        candidate->on_device = run_rows_in_run(rows, candidate->on_device);
    }
    return candidates;
}

/* Whether a rank that may be worth naming is too faint for the windows' own tests. */
static bool is_any_missed(const struct pass *pass, const candidate_vec *candidates)
{
    VEC_EACH (candidate, *candidates)
        if (!candidate->is_lone && !candidate->is_hidden && candidate->is_beyond_clock_error &&
            (double)candidate->excess >= MIN_GAIN * (double)pass->run->judged.time &&
            !straggler_sums_cover(&pass->stragglers, candidate))
            return true;
    return false;
}

/* Returns false if the windows have missed a rank, and then sets the suspects. */
static bool find_stragglers(struct pass *pass, const struct run_rows *rows,
                            struct suspects *suspects)
{
    bool has_test = pass->run->judged.slices_are_steps;
    candidate_vec candidates = has_test ? test_rows(rows, pass, suspects) : (candidate_vec){0};
    bool is_missed = !pass->suspects && is_any_missed(pass, &candidates);
    if (!is_missed)
        pass->run->findings.stragglers =
            straggler_sums_finish(&pass->stragglers, rows, has_test ? &candidates : NULL);
    VEC_EACH (candidate, candidates) {
        if ((double)candidate->excess < MIN_GAIN / 2 * (double)pass->run->judged.time)
            suspects_clear(suspects, candidate);
        VEC_FREE(candidate->steps);
    }
    VEC_FREE(candidates);
    return !is_missed;
}

/* Returns false, with the run freed, if it needs a second, with the suspects that it found. */
static bool make_pass(struct analysis *run, struct windows *windows, const struct suspects *known,
                      struct suspects *found)
{
    size_t count = windows->job->ranks.count;
    struct pass pass = {run, known, .rank_steps = xcalloc(count, sizeof(struct rank_steps)),
                        .late = xcalloc(count, sizeof(int64_t))};
    struct run_rows rows;
    start_run(run, windows);
    run_table_start(&pass.table, count);
    for (size_t index = 0; index < windows_count(windows); index++)
        add_window(&pass, index);
    make_rows(&rows, &pass);
    bool is_done = find_stragglers(&pass, &rows, found);
    if (is_done && run->table.judged.count)
        finding_sums_finish(&pass.findings, &pass.stragglers, &rows);
    if (is_done) {
        link_sums_finish(&pass.links, run);
        run_verdict_decide(&pass.verdict, run, &pass.table);
    } else {
        analysis_free(run);
    }
    link_sums_free(&pass.links);
    step_set_free(&rows.set);
    row_details_free(&rows.details);
    straggler_sums_free(&pass.stragglers);
    finding_sums_free(&pass.findings);
    free(pass.rank_steps);
    free(pass.late);
    return is_done;
}

void run_analysis_make(struct analysis *run, struct windows *windows, int64_t hang_after)
{
    if (!windows_are_of_long_run(windows)) {
        analysis_run(run, &windows->run, &windows->steps, hang_after);
        return;
    }
    struct suspects first = {0}, second = {0};
    if (!make_pass(run, windows, NULL, &first))
        make_pass(run, windows, &first, &second);
    suspects_free(&first);
    suspects_free(&second);
    analysis_conclude(run, hang_after);
}

void run_analysis_of_steps(struct analysis *run, struct windows *windows,
                           void (*visit)(const struct analysis *, void *), void *context)
{
    const struct step_range all = {0};
    if (!windows_are_of_long_run(windows)) {
        analysis_of_steps(run, &windows->run, &all);
        if (visit)
            visit(run, context);
        return;
    }
    struct run_table table;
    start_run(run, windows);
    run_table_start(&table, run->ranks.count);
    for (size_t index = 0; index < windows_count(windows); index++) {
        struct analysis window;
        struct step_set set;
        analysis_start(&window, windows_load(windows, index), &run->steps);
        analysis_measure_steps(&window, &set);
        run_table_add(&table, &window, &set, NULL);
        step_set_free(&set);
        if (visit)
            visit(&window, context);
        analysis_free(&window);
        windows_unload(windows);
    }
    struct row_details details = run_table_finish(&table, run);
    row_details_free(&details);
}
