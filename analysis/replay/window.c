#include "analysis/replay/window.h"

#include "analysis/replay/build.h"
#include "base/tasks/parallel.h"

#define TASKS_IN_A_WINDOW 200000
#define TASKS_AT_ONCE (8 * TASKS_IN_A_WINDOW)
#define MIN_STEPS_IN_A_WINDOW 8
#define RANKS_AT_ONCE 64
#define KEEPS_PACE 0.96

static size_t tasks_in_a_step(const struct step_set *set)
{
    size_t tasks = 0;
    VEC_EACH (summary, set->alignment->job->ranks)
        tasks += summary->compute.count + summary->calls.count + summary->p2p.count;
    return 1 + tasks / max64((int64_t)set->table->steps.count, 1);
}

window_vec windows_plan(const struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    const struct job_step *steps = set->table->steps.items;
    size_t longest = MIN_STEPS_IN_A_WINDOW + TASKS_IN_A_WINDOW / tasks_in_a_step(set);
    window_vec windows = {0};
    for (size_t begin = 0, end = 1; begin < judged->count; begin = end++) {
        size_t first = judged->items[begin];
        while (end < judged->count && judged->items[end] == first + end - begin &&
               steps[judged->items[end]].follows)
            end++;
        /* In equal parts, since a short one would be replayed poorly. */
        for (size_t left = end - begin, parts = (left + longest - 1) / longest; parts; parts--) {
            size_t count = left / parts;
            bool warm_up = steps[first].follows && steps[first - 1].arrivals &&
                           steps[first - 1].ranks >= steps[first].ranks;
            VEC_PUSH(windows,
                     (struct replay_window){set, set->alignment->job->ranks.count, first - warm_up,
                                            count + warm_up, .has_warm_up = warm_up});
            first += count;
            left -= count;
        }
    }
    return windows;
}

static node_id last_node_in(const struct rank_tasks *tasks, const struct step_span *span)
{
    const struct rank_task *work = rank_tasks_work_before(tasks, span->device.end, INT64_MAX);
    const struct rank_task *call = rank_tasks_call_before(tasks, span->device.end, INT64_MAX, NULL);
    const struct rank_task *last = !work || (call && call->end > work->end) ? call : work;
    return last && step_span_is_present(span) ? last->end_node : NO_NODE;
}

void window_discount_host_waits(struct replay_window *window, int rank_index)
{
    double on_host = 0, in_all = 0;
    for (size_t i = window->count > 1; i < window->count; i++) {
        on_host += (double)cost_table_host_time(&window->cost_tables[rank_index], i);
        in_all += (double)breakdown_length(
            &window->set->cells[step_set_index(window->set, rank_index, window->first + i)]);
    }
    if (on_host < KEEPS_PACE * in_all)
        return;
    for (size_t i = 0; i < window->count; i++) {
        const struct breakdown *cell =
            &window->set->cells[step_set_index(window->set, rank_index, window->first + i)];
        cost_table_limit_host_time(&window->cost_tables[rank_index], &window->graph, i,
                                   breakdown_own_time(cell));
    }
}

struct rank_batch {
    struct replay_window *window;
    size_t first_rank_index;
};

static void make_rank_tasks(void *context, size_t index)
{
    const struct rank_batch *rank_batch = context;
    const struct replay_window *window = rank_batch->window;
    int rank_index = (int)(rank_batch->first_rank_index + index);
    rank_tasks_make(&window->ranks[rank_index], window->set, rank_index, window->first,
                    window->count);
}

static void add_rank(struct replay_window *window, struct graph_builder *builder, int rank_index)
{
    struct rank_tasks *tasks = &window->ranks[rank_index];
    build_calls(builder, tasks);
    build_host(&window->graph, tasks);
    build_device(&window->graph, tasks);
    window->cost_tables[rank_index] = cost_table_make(&window->graph, tasks);
    for (size_t i = 0; i < window->count; i++)
        window->last_nodes[rank_index * window->count + i] =
            last_node_in(tasks, step_table_span(window->set->table, rank_index, window->first + i));
    rank_tasks_trim(tasks);
    if (tasks->host_is_throttled)
        window_discount_host_waits(window, rank_index);
    window->graph.changes.count = 0;
}

static void build_graph(struct replay_window *window, int threads)
{
    struct graph_builder builder = {window->set->alignment, .graph = &window->graph};
    window->ranks = xcalloc(window->rank_count, sizeof *window->ranks);
    window->cost_tables = xcalloc(window->rank_count, sizeof *window->cost_tables);
    window->last_nodes = xcalloc(window->rank_count * window->count, sizeof(node_id));
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        if (rank_index % RANKS_AT_ONCE == 0)
            parallel_for(threads, min64((int64_t)(window->rank_count - rank_index), RANKS_AT_ONCE),
                         make_rank_tasks, &(struct rank_batch){window, rank_index});
        add_rank(window, &builder, (int)rank_index);
    }
    graph_builder_free(&builder);
}

static void free_graph(struct replay_window *window)
{
    for (size_t rank_index = 0; window->ranks && rank_index < window->rank_count; rank_index++) {
        free(window->cost_tables[rank_index].totals);
        rank_tasks_free(&window->ranks[rank_index]);
    }
    free(window->cost_tables);
    free(window->ranks);
    free(window->last_nodes);
    graph_free(&window->graph);
    *window = (struct replay_window){window->set, window->rank_count, window->first, window->count,
                                     .has_warm_up = window->has_warm_up};
}

struct visit {
    window_vec *windows;
    void (*use)(void *, struct replay_window *);
    void *context;
    int threads_for_each;
};

static void visit_window(void *context, size_t index)
{
    const struct visit *visit = context;
    struct replay_window *window = &visit->windows->items[index];
    if (!window->ranks)
        build_graph(window, visit->threads_for_each);
    visit->use(visit->context, window);
    if (visit->windows->count > 1)
        free_graph(window);
}

void window_undo(struct replay_window *window)
{
    graph_undo(&window->graph);
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++)
        cost_table_refresh(&window->cost_tables[rank_index], &window->graph);
}

void windows_visit(window_vec *windows, void (*use)(void *context, struct replay_window *window),
                   void *context)
{
    if (windows->count == 0)
        return;
    const struct step_set *set = windows->items->set;
    int64_t threads = set->alignment->job->threads, longest = 1;
    VEC_EACH (window, *windows)
        longest = max64(longest, (int64_t)window->count);
    int64_t fitting = TASKS_AT_ONCE / (longest * (int64_t)tasks_in_a_step(set));
    int at_once = (int)max64(min64(min64(threads, fitting), (int64_t)windows->count), 1);
    parallel_for(at_once, windows->count, visit_window,
                 &(struct visit){windows, use, context, (int)(threads / at_once)});
}

void windows_free(window_vec *windows)
{
    VEC_EACH (window, *windows)
        free_graph(window);
    VEC_FREE(*windows);
}
