#include "analysis/replay/cost_table.h"

#include <math.h>

#include "base/sort.h"
#include "base/stats.h"

static struct duration *duration_of(const struct graph *graph, const struct cost *cost)
{
    return cost->of_node ? &graph->nodes.items[cost->index].length
                         : &graph->edges.items[cost->index].delay;
}

static int64_t amount_of(const struct graph *graph, const struct cost *cost)
{
    return cost->kind >= COST_INPUT ? cost->in_spans
                                    : max64(duration_of(graph, cost)->measured - cost->in_spans, 0);
}

static int by_segment_and_index(const void *a, const void *b)
{
    const struct cost *left = a, *right = b;
    return left->segment != right->segment ? COMPARE(left->segment, right->segment)
                                           : COMPARE(left->index, right->index);
}

typedef VEC(const struct cost) cost_range;

static cost_range costs_in(const struct cost_table *table, struct segments segments)
{
    const struct rank_tasks *tasks = table->tasks;
    size_t first = VEC_PARTITION(cost, tasks->costs, cost->segment < segments.first);
    size_t end = VEC_PARTITION(cost, tasks->costs, cost->segment < segments.end);
    return (cost_range){first < end ? tasks->costs.items + first : NULL, .count = end - first};
}

static void add_up(struct cost_table *table, const struct graph *graph, struct segments segments)
{
    cost_range costs = costs_in(table, segments);
    memset(table->totals + segments.first, 0,
           (segments.end - segments.first) * sizeof *table->totals);
    VEC_EACH (cost, costs) {
        int64_t *total = &table->totals[cost->segment][cost->kind];
        *total = add_clamped(*total, amount_of(graph, cost), MAX_DURATION);
    }
}

static struct interval time_of(const struct graph *graph, const struct cost *cost)
{
    int64_t length = max64(duration_of(graph, cost)->measured, 0);
    int64_t start = cost->of_node ? graph->nodes.items[cost->index].time - length
                                  : graph->nodes.items[graph->edges.items[cost->index].from].time;
    return (struct interval){start, start + length};
}

static void split_off_spans(const struct graph *graph, struct rank_tasks *tasks, enum cost_kind of)
{
    const struct activity *activity = &tasks->summary->activity;
    const interval_set *const spans[] = {&activity->input, &activity->garbage_collection};
    for (size_t i = 0, count = tasks->costs.count; i < count; i++) {
        struct cost part = tasks->costs.items[i];
        if (part.kind != of)
            continue;
        struct interval time = time_of(graph, &part);
        int64_t length = time.end - time.start;
        /* A collection inside the loader counts as a collection. */
        for (part.kind = COST_GC; part.kind >= COST_INPUT; part.kind--) {
            int64_t *taken = &tasks->costs.items[i].in_spans;
            part.in_spans = min64(length - intervals_uncovered(spans[part.kind - COST_INPUT], time),
                                  length - *taken);
            *taken += part.in_spans;
            if (part.in_spans > 0)
                VEC_PUSH(tasks->costs, part);
        }
    }
}

struct cost_table cost_table_make(const struct graph *graph, struct rank_tasks *tasks)
{
    size_t count = VEC_LAST(tasks->first_segments);
    struct cost_table table = {tasks, .totals = xcalloc(count, sizeof *table.totals)};
    split_off_spans(graph, tasks, cost_table_host_kind(&table));
    VEC_SORT_INLINE(tasks->costs, by_segment_and_index);
    add_up(&table, graph, (struct segments){0, count});
    return table;
}

struct segments cost_table_segments(const struct cost_table *table, size_t step)
{
    const size_t *firsts = table->tasks->first_segments.items;
    return (struct segments){firsts[step], firsts[step + 1]};
}

int64_t cost_table_total(const struct cost_table *table, struct segments segments,
                         enum cost_kind kind)
{
    int64_t total = 0;
    for (size_t segment = segments.first; segment < segments.end; segment++)
        total = add_clamped(total, table->totals[segment][kind], MAX_DURATION);
    return total;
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

struct duration cost_table_usual_host_time(const struct cost_table *table,
                                           const struct graph *graph)
{
    size_t steps = table->tasks->step_count;
    int64_t *measured = xcalloc(2 * steps, sizeof *measured), *edited = measured + steps;
    for (size_t step = 0; table->tasks->has_launches && step < steps; step++) {
        cost_range costs = costs_in(table, cost_table_segments(table, step));
        VEC_EACH (cost, costs) {
            if (cost->kind != COST_HOST)
                continue;
            const struct duration *duration = duration_of(graph, cost);
            measured[step] =
                add_clamped(measured[step], max64(duration->measured, 0), MAX_DURATION);
            edited[step] = add_clamped(edited[step], max64(duration->edited, 0), MAX_DURATION);
        }
    }
    struct duration usual = {lower_median64(measured, steps), lower_median64(edited, steps)};
    free(measured);
    return usual;
}

static void cut(struct cost_editor *editor, const struct cost *cost, int64_t time)
{
    struct duration *duration = duration_of(editor->graph, cost);
    if (time == 0)
        return;
    graph_remember(editor->graph, duration);
    duration->edited -= time;
    duration->measured -= editor->in_every_case ? time : 0;
}

void cost_editor_scale(struct cost_editor *editor, struct segments segments, enum cost_kind kind,
                       double factor)
{
    cost_range costs = costs_in(editor->table, segments);
    VEC_EACH (cost, costs)
        if (cost->kind == kind)
            cut(editor, cost,
                llround(stats_clamp((double)amount_of(editor->graph, cost) * (1 - factor),
                                    -(double)MAX_DURATION, (double)MAX_TIME)));
}

/* Lists the amounts, and returns their sum. */
static int64_t gather(struct cost_editor *editor, cost_range costs, enum cost_kind kind)
{
    int64_t total = 0;
    editor->amounts.count = 0;
    VEC_EACH (cost, costs) {
        if (cost->kind == kind) {
            VEC_PUSH(editor->amounts, amount_of(editor->graph, cost));
            total = add_clamped(total, VEC_LAST(editor->amounts), MAX_TIME);
        }
    }
    return total;
}

/* The level to which the longest of the values must be cut, so that they add up to `target`. */
static int64_t level_for(int64_vec *values, int64_t target)
{
    sort64(values->items, values->count);
    for (size_t i = 0; i < values->count; i++) {
        int64_t level = target / (int64_t)(values->count - i);
        if (values->items[i] > level)
            return level;
        target -= values->items[i];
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
            cut(editor, cost, max64(amount_of(editor->graph, cost) - level, 0));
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
