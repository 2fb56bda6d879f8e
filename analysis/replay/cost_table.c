#include "analysis/replay/cost_table.h"

#include "base/sort.h"

static struct duration *duration_of(const struct graph *graph, const struct cost *cost)
{
    return cost->of_node ? &graph->nodes.items[cost->index].length
                         : &graph->edges.items[cost->index].delay;
}

static int by_segment_and_index(const void *a, const void *b)
{
    const struct cost *left = a, *right = b;
    return left->segment != right->segment ? COMPARE(left->segment, right->segment)
                                           : COMPARE(left->index, right->index);
}

struct segments {
    size_t first, end;
};

static void add_up(struct cost_table *table, const struct graph *graph, struct segments segments)
{
    const struct rank_tasks *tasks = table->tasks;
    memset(table->totals + segments.first, 0,
           (segments.end - segments.first) * sizeof *table->totals);
    size_t at = VEC_PARTITION(cost, tasks->costs, cost->segment < segments.first);
    for (; at < tasks->costs.count && tasks->costs.items[at].segment < segments.end; at++) {
        const struct cost *cost = &tasks->costs.items[at];
        int64_t *total = &table->totals[cost->segment][cost->kind];
        *total = add_clamped(*total, max64(duration_of(graph, cost)->measured, 0), MAX_DURATION);
    }
}

struct cost_table cost_table_make(const struct graph *graph, struct rank_tasks *tasks)
{
    size_t count = VEC_LAST(tasks->first_segments);
    struct cost_table table = {tasks, .totals = xcalloc(count, sizeof *table.totals)};
    VEC_SORT_INLINE(tasks->costs, by_segment_and_index);
    add_up(&table, graph, (struct segments){0, count});
    return table;
}

static struct segments segments_of(const struct cost_table *table, size_t step)
{
    const size_t *firsts = table->tasks->first_segments.items;
    return (struct segments){firsts[step], firsts[step + 1]};
}

static int64_t total_in(const struct cost_table *table, struct segments segments,
                        enum cost_kind kind)
{
    int64_t total = 0;
    for (size_t segment = segments.first; segment < segments.end; segment++)
        total = add_clamped(total, table->totals[segment][kind], MAX_DURATION);
    return total;
}

int64_t cost_table_host_time(const struct cost_table *table, size_t step)
{
    return total_in(table, segments_of(table, step), COST_HOST);
}

struct shortening {
    struct graph *graph;
    const struct cost_table *table;
    bool also_measured;
    VEC(struct duration *) durations;
    int64_vec values;
};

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

/* Kernels and copies are scaled, since slow work is slow throughout. A pause is in one place, so
 * the longest gaps are cut first. */
static void shorten(struct shortening *shortening, struct segments segments, enum cost_kind kind,
                    int64_t total, int64_t target)
{
    const struct rank_tasks *tasks = shortening->table->tasks;
    shortening->durations.count = shortening->values.count = 0;
    size_t at = VEC_PARTITION(cost, tasks->costs, cost->segment < segments.first);
    for (; at < tasks->costs.count && tasks->costs.items[at].segment < segments.end; at++) {
        struct duration *duration = duration_of(shortening->graph, &tasks->costs.items[at]);
        if (tasks->costs.items[at].kind == kind && duration->measured > 0) {
            VEC_PUSH(shortening->durations, duration);
            VEC_PUSH(shortening->values, duration->measured);
        }
    }
    int64_t level = level_for(&shortening->values, target);
    VEC_EACH (each, shortening->durations) {
        struct duration *duration = *each;
        graph_remember(shortening->graph, duration);
        duration->edited =
            kind == COST_WORK || kind == COST_COPIES
                ? (int64_t)((double)duration->measured * (double)target / (double)total)
                : min64(duration->measured, level);
        if (shortening->also_measured)
            duration->measured = duration->edited;
    }
}

void cost_table_limit_host_time(struct cost_table *table, struct graph *graph, size_t step,
                                int64_t most)
{
    struct shortening shortening = {graph, table, .also_measured = true};
    struct segments segments = segments_of(table, step);
    int64_t total = total_in(table, segments, COST_HOST);
    if (total > most) {
        shorten(&shortening, segments, COST_HOST, total, max64(most, 0));
        add_up(table, graph, segments);
        table->is_limited = true;
    }
    VEC_FREE(shortening.durations);
    VEC_FREE(shortening.values);
}

void cost_table_refresh(struct cost_table *table, const struct graph *graph)
{
    if (table->is_limited)
        add_up(table, graph, (struct segments){0, VEC_LAST(table->tasks->first_segments)});
    table->is_limited = false;
}

/* `place` is SIZE_MAX for the whole step. */
static struct segments part_of(const struct cost_table *table, size_t step, size_t place)
{
    struct segments all = segments_of(table, step);
    return place == SIZE_MAX ? all : (struct segments){all.first + place, all.first + place + 1};
}

/* `credit` is how much longer than this rank the peers have taken so far in the step. It carries
 * over, since a rank that waits does early what a late one does later. Returns the time saved. */
static int64_t shorten_to_baseline(struct shortening *shortening, const baseline_vec *baselines,
                                   size_t step, size_t place, enum cost_kind kind, int64_t *credit)
{
    struct segments own = part_of(shortening->table, step, place);
    shortening->values.count = 0;
    VEC_EACH (baseline, *baselines)
        VEC_PUSH(shortening->values,
                 total_in(baseline->table, part_of(baseline->table, baseline->step, place), kind));
    int64_t allowed =
        min64(median64(shortening->values.items, shortening->values.count) + *credit, MAX_DURATION);
    int64_t total = total_in(shortening->table, own, kind);
    *credit = max64(allowed - total, 0);
    if (total > allowed)
        shorten(shortening, own, kind, total, allowed);
    return max64(total - allowed, 0);
}

int64_t cost_table_shorten_step(struct graph *graph, const struct cost_table *table, size_t step,
                                const baseline_vec *baselines, bool by_segment, bool also_measured)
{
    struct shortening shortening = {graph, table, .also_measured = also_measured};
    struct segments own = segments_of(table, step);
    baseline_vec alike = {0};
    VEC_EACH (baseline, *baselines) {
        struct segments theirs = segments_of(baseline->table, baseline->step);
        if (by_segment && theirs.end - theirs.first == own.end - own.first &&
            baseline->table->tasks->signatures.items[baseline->step] ==
                table->tasks->signatures.items[step])
            VEC_PUSH(alike, *baseline);
    }
    int64_t saved[COST_KIND_COUNT] = {0};
    for (enum cost_kind kind = 0; baselines->count && kind < COST_KIND_COUNT; kind++) {
        int64_t credit = 0;
        if (alike.count == 0)
            saved[kind] =
                shorten_to_baseline(&shortening, baselines, step, SIZE_MAX, kind, &credit);
        for (size_t place = 0; alike.count && place < own.end - own.first; place++)
            saved[kind] += shorten_to_baseline(&shortening, &alike, step, place, kind, &credit);
    }
    VEC_FREE(alike);
    VEC_FREE(shortening.durations);
    VEC_FREE(shortening.values);
    return saved[COST_HOST];
}

void cost_table_align_start(struct graph *graph, const struct cost_table *cost_tables,
                            int rank_index, const int_vec *peers)
{
    const struct rank_tasks *tasks = cost_tables[rank_index].tasks;
    int64_vec starts = {0};
    VEC_EACH (peer, *peers)
        VEC_PUSH(starts, cost_tables[*peer].tasks->span.start);
    graph_remember(graph, &graph->nodes.items[tasks->origin].length);
    if (starts.count)
        graph->nodes.items[tasks->origin].length.edited =
            min64(median64(starts.items, starts.count) - tasks->span.start, 0);
    VEC_FREE(starts);
}
