#include "analysis/replay/cost_table.h"

#include <math.h>

#include "base/select.h"
#include "base/stats.h"

ALWAYS_INLINE int64_t amount_of(const struct cost_table *table, const struct graph *graph,
                                const struct cost *cost)
{
    int64_t in_spans = cost->spans ? table->in_spans.items[cost->spans - 1] : 0;
    return cost->kind >= COST_INPUT ? in_spans
                                    : max64(graph_duration(graph, cost->duration) - in_spans, 0);
}

typedef VEC(const struct cost) cost_range;

static cost_range costs_in(const struct cost_table *table, struct segments segments)
{
    size_t first = table->first_costs[segments.first];
    return (cost_range){table->costs + first, .count = table->first_costs[segments.end] - first};
}

static void add_up(struct cost_table *table, const struct graph *graph, struct segments segments)
{
    for (size_t segment = segments.first; segment < segments.end; segment++) {
        int64_t *totals = memset(table->totals[segment], 0, sizeof *table->totals);
        cost_range costs = costs_in(table, (struct segments){segment, segment + 1});
        VEC_EACH (cost, costs)
            totals[cost->kind] =
                add_clamped(totals[cost->kind], amount_of(table, graph, cost), MAX_DURATION);
    }
}

static void split_off_spans(struct cost_table *table, const struct graph *graph)
{
    struct rank_tasks *tasks = table->tasks;
    const struct activity *activity = &tasks->summary->activity;
    const interval_set *const spans[] = {&activity->input, &activity->garbage_collection};
    size_t hints[COUNT_OF(spans)] = {0};
    size_t count = spans[0]->count + spans[1]->count ? tasks->costs.count : 0;
    for (size_t i = 0; i < count; i++) {
        struct found_cost part = tasks->costs.items[i];
        if (part.cost.kind != cost_table_host_kind(table))
            continue;
        int64_t start = graph_start_of(graph, part.cost.duration), taken = 0;
        int64_t length = max64(graph_duration(graph, part.cost.duration), 0);
        /* A collection inside the loader counts as a collection. */
        for (size_t which = COUNT_OF(spans); which--;) {
            int64_t outside = intervals_uncovered_near(
                spans[which], (struct interval){start, start + length}, &hints[which]);
            int64_t inside = length - max64(outside, taken);
            if (inside <= 0)
                continue;
            taken += inside;
            part.cost.kind = COST_INPUT + which;
            part.cost.spans = 1 + VEC_PUSH(table->in_spans, inside);
            VEC_PUSH(tasks->costs, part);
        }
        if (taken)
            tasks->costs.items[i].cost.spans = 1 + VEC_PUSH(table->in_spans, taken);
    }
}

struct cost_table cost_table_make(const struct graph *graph, struct rank_tasks *tasks)
{
    size_t count = VEC_LAST(tasks->first_segments);
    struct cost_table table = {tasks, .first_costs = xcalloc(count + 1, sizeof(uint32_t)),
                               .totals = xmalloc(count * sizeof *table.totals)};
    split_off_spans(&table, graph);
    VEC_EACH (found, tasks->costs)
        table.first_costs[found->segment]++;
    for (size_t segment = 0; segment < count; segment++)
        table.first_costs[segment + 1] += table.first_costs[segment];
    table.costs = xmalloc(tasks->costs.count * sizeof *table.costs);
    for (size_t i = tasks->costs.count; i--;)
        table.costs[--table.first_costs[tasks->costs.items[i].segment]] =
            tasks->costs.items[i].cost;
    add_up(&table, graph, (struct segments){0, count});
    return table;
}

void cost_table_free(struct cost_table *table)
{
    free(table->costs);
    free(table->first_costs);
    free(table->totals);
    VEC_FREE(table->in_spans);
}

bool cost_table_steps_are_alike(const struct cost_table *table, size_t step,
                                const struct cost_table *other, size_t other_step)
{
    struct segments own = cost_table_segments(table, step),
                    theirs = cost_table_segments(other, other_step);
    return theirs.end - theirs.first == own.end - own.first &&
           other->tasks->signatures.items[other_step] == table->tasks->signatures.items[step];
}

int64_t cost_table_host_time(const struct cost_table *table, size_t step)
{
    struct segments all = cost_table_segments(table, step);
    return cost_table_total(table, all, cost_table_host_kind(table)) +
           cost_table_total(table, all, COST_INPUT) + cost_table_total(table, all, COST_GC);
}

int64_t cost_table_usual_host_time(const struct cost_table *table, const struct graph *graph)
{
    if (!table->tasks->has_launches)
        return 0;
    size_t steps = table->tasks->step_count;
    int64_t *times = xcalloc(steps, sizeof *times);
    for (size_t step = 0; step < steps; step++) {
        cost_range costs = costs_in(table, cost_table_segments(table, step));
        VEC_EACH (cost, costs)
            if (cost->kind == COST_HOST)
                times[step] = add_clamped(
                    times[step], max64(graph_duration(graph, cost->duration), 0), MAX_DURATION);
    }
    int64_t usual = select_lower_median(times, steps);
    free(times);
    return usual;
}

static void cut(struct cost_editor *editor, const struct cost *cost, int64_t time)
{
    if (time && editor->in_every_case)
        graph_change(editor->graph, cost->duration,
                     graph_duration(editor->graph, cost->duration) - time);
    else if (time)
        VEC_PUSH(editor->table->tasks->cuts, (struct cut){cost->duration, time});
}

void cost_editor_scale(struct cost_editor *editor, struct segments segments, enum cost_kind kind,
                       double factor)
{
    cost_range costs = costs_in(editor->table, segments);
    VEC_EACH (cost, costs)
        if (cost->kind == kind)
            cut(editor, cost,
                llround(stats_clamp((double)amount_of(editor->table, editor->graph, cost) *
                                        (1 - factor),
                                    -(double)MAX_DURATION, (double)MAX_TIME)));
}

/* Lists the amounts, and returns their sum. */
static int64_t gather(struct cost_editor *editor, cost_range costs, enum cost_kind kind)
{
    int64_t total = 0;
    editor->amounts.count = 0;
    VEC_EACH (cost, costs) {
        if (cost->kind == kind) {
            VEC_PUSH(editor->amounts, amount_of(editor->table, editor->graph, cost));
            total = add_clamped(total, VEC_LAST(editor->amounts), MAX_TIME);
        }
    }
    return total;
}

/* The level to which the longest of the values must be cut, so that they add up to `target`. Those
 * under an even share stay whole, which leaves the rest a larger share. */
static int64_t level_for(int64_vec *values, int64_t target)
{
    while (values->count) {
        int64_t level = target / (int64_t)values->count;
        size_t before = values->count;
        VEC_EACH (value, *values)
            target -= *value > level ? 0 : *value;
        VEC_KEEP(value, *values, *value > level);
        if (values->count == before)
            return level;
    }
    return INT64_MAX;
}

void cost_editor_limit(struct cost_editor *editor, struct segments segments, enum cost_kind kind,
                       int64_t most)
{
    cost_range costs = costs_in(editor->table, segments);
    int64_t total = gather(editor, costs, kind);
    most = max64(most, 0);
    if (total <= most)
        return;
    if (kind == COST_WORK || kind == COST_COPIES) {
        cost_editor_scale(editor, segments, kind, (double)most / (double)total);
        return;
    }
    int64_t level = level_for(&editor->amounts, most);
    VEC_EACH (cost, costs)
        if (cost->kind == kind)
            cut(editor, cost, max64(amount_of(editor->table, editor->graph, cost) - level, 0));
}

void cost_editor_free(struct cost_editor *editor)
{
    VEC_FREE(editor->amounts);
}

void cost_table_limit_host_time(struct cost_table *table, struct graph *graph, size_t step,
                                int64_t most)
{
    struct cost_editor editor = {graph, table, .in_every_case = true};
    struct segments segments = cost_table_segments(table, step);
    int64_t beyond = cost_table_host_time(table, step) - most;
    if (beyond > 0) {
        cost_editor_limit(&editor, segments, COST_HOST,
                          cost_table_total(table, segments, COST_HOST) - beyond);
        add_up(table, graph, segments);
        table->is_limited = true;
    }
    cost_editor_free(&editor);
}

void cost_table_refresh(struct cost_table *table, const struct graph *graph)
{
    if (table->is_limited)
        add_up(table, graph, (struct segments){0, VEC_LAST(table->tasks->first_segments)});
    table->is_limited = false;
}
