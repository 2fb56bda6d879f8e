#include "analysis/detail.h"

#include "merger/windows.h"

#define MAX_CHOSEN 256 /* more would add nothing but time */

/* The time by which it belongs to a window. */
static int64_t start_of(const struct analysis *analysis, size_t entry)
{
    int64_t start = INT64_MAX;
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        const struct step_span *span = step_table_span(&analysis->table, rank_index, entry);
        if (step_span_is_present(span))
            start = min64(start, step_span_start(span, analysis->table.source));
    }
    return start;
}

void detail_visit(const struct analysis *analysis, const index_vec *entries, detail_visitor *visit,
                  void *context)
{
    struct windows *windows = analysis->windows;
    if (!windows) {
        visit(analysis, context);
        return;
    }
    int64_vec starts = {0};
    for (size_t i = 0; entries && i < entries->count; i++)
        VEC_PUSH(starts, start_of(analysis, entries->items[i]));
    for (size_t index = 0; index < windows_count(windows); index++) {
        bool is_wanted = !entries;
        VEC_EACH (start, starts)
            is_wanted |= windows_own(windows, index, *start);
        if (!is_wanted)
            continue;
        struct analysis part;
        analysis_of_steps(&part, windows_load(windows, index), &analysis->steps);
        visit(&part, context);
        analysis_free(&part);
        windows_unload(windows);
    }
    VEC_FREE(starts);
}

size_t detail_step_of(const struct analysis *part, const struct analysis *analysis, size_t entry)
{
    if (part == analysis)
        return entry;
    for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
        const struct step_span *span = step_table_span(&analysis->table, rank_index, entry);
        if (!step_span_is_present(span))
            continue;
        size_t step = step_table_step_at(&part->table, rank_index, span->device.start);
        return step != NO_STEP && part->table.steps.items[step].is_own ? step : NO_STEP;
    }
    return NO_STEP;
}

index_vec detail_choose(const struct analysis *analysis, const index_vec *entries, size_t shares)
{
    size_t count = entries->count;
    if (analysis->windows)
        count = (size_t)min64(
            (int64_t)count,
            min64((int64_t)(windows_steps_in_one(analysis->windows) / shares + 1), MAX_CHOSEN));
    index_vec chosen = {0};
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(chosen, entries->items[(2 * i + 1) * entries->count / (2 * count)]);
    return chosen;
}

void detail_load(const struct analysis *analysis, const index_vec *entries)
{
    if (!analysis->windows)
        return;
    interval_set spans = {0};
    VEC_EACH (entry, *entries) {
        for (size_t rank_index = 0; rank_index < analysis->ranks.count; rank_index++) {
            const struct step_span *span = step_table_span(&analysis->table, rank_index, *entry);
            intervals_add(&spans, span->host.start, span->host.end);
            intervals_add(&spans, span->device.start, span->device.end);
        }
    }
    intervals_normalise(&spans);
    windows_load_spans(analysis->windows, &spans);
    VEC_FREE(spans);
}

void detail_unload(const struct analysis *analysis)
{
    if (analysis->windows)
        windows_unload(analysis->windows);
}
