#include "report/common/heatmap.h"

#define MIN_FULL_SCALE 0.25 /* of a step */

static int64_t lateness_at(const struct analysis *analysis, size_t rank_index, size_t step)
{
    return analysis->lateness[rank_index * analysis->table.steps.count + step];
}

static size_t worst_of(const struct analysis *analysis, size_t first, size_t last)
{
    const struct job_step *steps = analysis->table.steps.items;
    size_t worst = first;
    int64_t most = UNKNOWN;
    for (size_t step = first; step <= last; step++) {
        int64_t lateness = UNKNOWN;
        for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++)
            lateness = max64(lateness, lateness_at(analysis, rank_index, step));
        if (steps[step].judged == steps[worst].judged ? lateness > most : steps[step].judged) {
            worst = step;
            most = lateness;
        }
    }
    return worst;
}

column_vec heatmap_columns(const struct analysis *analysis, size_t most, bool judged_only)
{
    index_vec shown = {0};
    column_vec columns = {0};
    VEC_EACH (step, analysis->table.steps)
        if (judged_only ? step->judged : step->chosen && step->ranks)
            VEC_PUSH(shown, step - analysis->table.steps.items);
    for (size_t at = 0, each = (shown.count + most - 1) / most; at < shown.count; at += each) {
        size_t first = shown.items[at],
               last = shown.items[min64((int64_t)(at + each), (int64_t)shown.count) - 1];
        VEC_PUSH(columns, (struct column){first, last, worst_of(analysis, first, last)});
    }
    VEC_FREE(shown);
    return columns;
}

int64_t heatmap_lateness(const struct analysis *analysis, size_t rank_index,
                         const struct column *column)
{
    int64_t most = UNKNOWN;
    for (size_t step = column->first; step <= column->last; step++)
        most = max64(most, lateness_at(analysis, rank_index, step));
    return most;
}

struct rank_order {
    size_t rank_index, place; /* among the stragglers, or SIZE_MAX */
    double lateness;
};

static int worst_first(const void *a, const void *b)
{
    const struct rank_order *left = a, *right = b;
    return left->place != right->place ? COMPARE(left->place, right->place)
                                       : COMPARE(right->lateness, left->lateness);
}

size_t *heatmap_ranks_worst_first(const struct analysis *analysis)
{
    size_t count = analysis->ranks.count, *order = xcalloc(count, sizeof *order);
    struct rank_order *all = xcalloc(count, sizeof *all);
    for (size_t rank_index = 0; rank_index < count; rank_index++) {
        all[rank_index] = (struct rank_order){rank_index, SIZE_MAX, 0};
        VEC_EACH (step, analysis->table.judged)
            all[rank_index].lateness += (double)max64(lateness_at(analysis, rank_index, *step), 0);
    }
    VEC_EACH (straggler, analysis->stragglers)
        all[straggler->summary - analysis->job->ranks.items].place =
            straggler - analysis->stragglers.items;
    sort_array(all, count, sizeof *all, worst_first);
    for (size_t i = 0; i < count; i++)
        order[i] = all[i].rank_index;
    free(all);
    return order;
}

/* Scaled by the worst straggler's median late step, so that one long pause does not make the rest
 * look pale. */
int64_t heatmap_full_scale(const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    int64_t scale =
        (int64_t)(MIN_FULL_SCALE * (double)(judged->steps ? judged->step_time : judged->time));
    if (analysis->stragglers.count) {
        const struct straggler *worst = analysis->stragglers.items;
        int64_vec late = {0};
        VEC_EACH (step, worst->candidate.steps)
            VEC_PUSH(late, max64(lateness_at(analysis, worst->summary - analysis->job->ranks.items,
                                             *step),
                                 0));
        scale = max64(median64(late.items, late.count), scale / 4);
        VEC_FREE(late);
    }
    return max64(scale, 1);
}

struct layers layers_make(const struct rank_summary *summary, const struct rank_waits *waits)
{
    const interval_set *const own[SHADE_OTHER] = {NULL, &summary->compute, &waits->wait,
                                                  &waits->transfer, &summary->activity.input};
    struct layers layers = {0};
    for (int shade = SHADE_COMPUTE; shade < SHADE_OTHER; shade++) {
        intervals_unite(&layers.up_to[shade], &layers.up_to[shade - 1]);
        intervals_unite(&layers.up_to[shade], own[shade]);
    }
    return layers;
}

void layers_free(struct layers *layers)
{
    for (int shade = 0; shade < SHADE_OTHER; shade++)
        VEC_FREE(layers->up_to[shade]);
}

void layers_shade(const struct layers *layers, struct interval present, struct interval span,
                  enum shade *shades, size_t count)
{
    double width = (double)(span.end - span.start) / (double)count;
    for (size_t i = 0; i < count; i++) {
        int64_t start = span.start + (int64_t)(width * (double)i),
                end = span.start + (int64_t)(width * (double)(i + 1));
        struct interval part = {max64(start, present.start), min64(end, present.end)};
        int64_t left = part.end > part.start ? part.end - part.start : 0, most = end - start - left;
        shades[i] = SHADE_NONE;
        for (enum shade shade = SHADE_COMPUTE; shade < SHADE_COUNT && left > most; shade++) {
            int64_t rest =
                shade == SHADE_OTHER ? 0 : intervals_uncovered(&layers->up_to[shade], part);
            shades[i] = left - rest > most ? shade : shades[i];
            most = max64(most, left - rest);
            left = rest;
        }
    }
}
