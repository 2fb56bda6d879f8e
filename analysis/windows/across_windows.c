#include "analysis/windows/across_windows.h"

#include <math.h>

#include "analysis/detail.h"
#include "analysis/excess/change_point.h"
#include "analysis/findings/detector.h"
#include "analysis/findings/locate.h"

/* The cause and the place in the code come from a sample of the slow steps and of the others. */
static void explain(struct finding *finding, const struct run_rows *rows)
{
    const struct step_table *all = &rows->run->table;
    index_vec sides[2] = {0};
    for (size_t row = 0; row < all->judged.count; row++)
        VEC_PUSH(sides[finding->gain.by_step[row] > 0], all->judged.items[row]);
    struct step_table table = *all;
    int64_vec chosen = {0};
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        index_vec some = detail_choose(rows->run, &sides[side], COUNT_OF(sides));
        VEC_EACH (entry, some)
            VEC_PUSH(chosen, (int64_t)*entry);
        VEC_FREE(some);
        VEC_FREE(sides[side]);
    }
    sort64(chosen.items, chosen.count);
    table.judged = (index_vec){0};
    struct step_set set = rows->set;
    set.table = &table;
    set.time = 1;
    double *gains = finding->gain.by_step;
    finding->gain.by_step = xcalloc(chosen.count, sizeof *gains);
    VEC_EACH (entry, chosen) {
        size_t step = VEC_PUSH(table.judged, (size_t)*entry);
        finding->gain.by_step[step] = gains[step_table_judged_before(all, (size_t)*entry)];
        set.time = add_clamped(set.time, table.steps.items[*entry].length, MAX_TIME);
    }
    struct measures measures = rows->measures;
    measures.set = &set;
    measures.steps = chosen.count;

    detail_load(rows->run, &table.judged);
    evidence_free(&finding->evidence);
    slow_steps_explain(&measures, finding);
    locate_finding(finding, &measures, NULL);
    detail_unload(rows->run);
    free(finding->gain.by_step);
    finding->gain.by_step = gains;
    VEC_FREE(table.judged);
    VEC_FREE(chosen);
}

static void count_steps(struct finding *finding, const struct run_rows *rows)
{
    finding->count = 0;
    for (size_t row = 0; row < rows->measures.steps; row++)
        finding->count +=
            finding->gain.by_step[row] > 0 ? (double)rows->details.counts.items[row] : 0;
}

/* The windows see short pauses better, and the rows a slow stretch that outlasts a window. */
static void join_stalls(struct finding *of_windows, struct finding *of_rows,
                        const struct run_rows *rows)
{
    size_t count = rows->measures.steps;
    double *gains = xcalloc(count, sizeof *gains), added = 0;
    for (size_t row = 0; row < count; row++) {
        gains[row] = fmax(of_windows->gain.by_step[row], of_rows->gain.by_step[row]);
        added += gains[row] - of_windows->gain.by_step[row];
    }
    if (added > (double)of_windows->gain.value) {
        struct finding swapped = *of_windows;
        *of_windows = *of_rows;
        *of_rows = swapped;
        explain(of_windows, rows);
    }
    free(of_windows->gain.by_step);
    of_windows->gain = gain_of_steps(&rows->measures, GAIN_BY_STEPS, gains);
}

/* Takes it off the list. */
static bool take_job_stall(finding_vec *list, struct finding *stall)
{
    VEC_EACH (finding, *list) {
        if (finding->kind != FINDING_STALL || finding->needs != NEEDS_OWN_TIMES ||
            finding->unsampled_steps)
            continue;
        *stall = *finding;
        *finding = list->items[--list->count];
        return true;
    }
    return false;
}

static bool detect(detector *detect_kind, struct finding *finding, const struct run_rows *rows)
{
    const struct detector_input input = {&rows->measures, &rows->set,
                                         .earlier = &rows->run->findings.list};
    if (!detect_kind(&input, finding))
        return false;
    count_steps(finding, rows);
    if (gain_reaches(&rows->measures, &finding->gain, MIN_GAIN_IN_WINDOW))
        return true;
    finding_free(finding);
    return false;
}

/* Hosts that got slower are a slowdown, but each later window takes their time for the usual one.
 * Cuts the launches' gain to what it was before, and returns what it replaced; or zeroes. */
static struct gain cut_launches(struct finding *launch, const struct measures *measures)
{
    struct change_point change =
        launch ? change_point_find(launch->gain.by_step, measures->steps, measures->step_length)
               : (struct change_point){0};
    if (change.first == 0)
        return (struct gain){0};
    struct gain whole = launch->gain;
    double *gains = xcalloc(measures->steps, sizeof *gains);
    for (size_t row = 0; row < measures->steps; row++)
        gains[row] =
            row < change.first ? whole.by_step[row] : fmin(whole.by_step[row], change.before);
    launch->gain = gain_of_steps(measures, whole.basis, gains);
    launch->gain.high = min64(launch->gain.high + launch->unmodelled, measures->set->time - 1);
    return whole;
}

static void detect_slowdown(finding_vec *list, const struct run_rows *rows)
{
    struct finding slowdown = finding_empty(FINDING_SLOWDOWN, NEEDS_OWN_TIMES), *launch = NULL;
    VEC_EACH (finding, *list)
        launch = finding->kind == FINDING_LAUNCH ? finding : launch;
    struct gain uncut = cut_launches(launch, &rows->measures);
    bool is_found = detect(slowdown_detect, &slowdown, rows);
    if (launch && uncut.by_step) {
        free(is_found ? uncut.by_step : launch->gain.by_step);
        launch->gain = is_found ? launch->gain : uncut;
    }
    if (!is_found)
        return;
    explain(&slowdown, rows);
    VEC_PUSH(*list, slowdown);
    findings_drop_minor(list, &rows->measures);
}

void across_windows_detect(const struct run_rows *rows)
{
    finding_vec *list = &rows->run->findings.list;
    struct finding of_windows, of_rows = finding_empty(FINDING_STALL, NEEDS_OWN_TIMES);
    bool has_stall = take_job_stall(list, &of_windows);
    findings_drop_minor(list, &rows->measures);
    detect_slowdown(list, rows);
    bool rows_have_stall = detect(job_stall_detect, &of_rows, rows);
    if (has_stall && rows_have_stall) {
        join_stalls(&of_windows, &of_rows, rows);
        finding_free(&of_rows);
    } else if (rows_have_stall) {
        explain(&of_rows, rows);
    }
    if (has_stall || rows_have_stall)
        VEC_PUSH(*list, has_stall ? of_windows : of_rows);
}
