#include "analysis/replay/window.h"

#include <malloc.h>

#include "analysis/replay/build.h"
#include "base/tasks/parallel.h"

/* Windows are replayed side by side, and each on one thread. */
#define TASKS_IN_A_WINDOW 80000
#define USUAL_STEPS 8
/* For all graphs that exist at once, unless one window needs more. */
#define MEMORY (24 << 20)
/* A job of many ranks has no small windows, and may use more to build each only once. */
#define MEMORY_FOR_A_RANK (160 << 10)
#define MEMORY_FOR_MANY_RANKS (96 << 20)
/* With thousands of ranks a window is cut to fit in that, but to no fewer steps than this. */
#define FEW_STEPS 6
/* Short steps and calls take more memory than their tasks suggest. A window of over this many steps
 * that does not fit is cut further, so that several do. */
#define MANY_STEPS 64
#define SMALL_WINDOWS_AT_ONCE 8
/* What a graph holds for each, in bytes. */
#define WORK_SIZE 105
#define CALL_SIZE 210
#define STEP_SIZE 85
/* The ranks whose tasks are made side by side have about this many. */
#define TASKS_AT_ONCE 40000
#define KEEPS_PACE 0.96

/* Of all ranks in one step. */
struct step_size {
    size_t tasks, bytes;
};

static struct step_size step_size_of(const struct step_set *set)
{
    size_t tasks = 0, bytes = 0, steps = max64((int64_t)set->table->steps.count, 1);
    VEC_EACH (summary, set->alignment->job->ranks) {
        size_t calls = summary->calls.count + summary->p2p.count;
        size_t work = max64((int64_t)summary->compute.count, (int64_t)summary->activity.work.count);
        tasks += summary->compute.count + calls;
        bytes += WORK_SIZE * work + CALL_SIZE * calls + STEP_SIZE * steps;
    }
    return (struct step_size){1 + tasks / steps, 1 + bytes / steps};
}

static size_t longest_window(struct step_size size)
{
    size_t longest = USUAL_STEPS + TASKS_IN_A_WINDOW / size.tasks;
    size_t small = max64(MANY_STEPS, (int64_t)(MEMORY / SMALL_WINDOWS_AT_ONCE / size.bytes));
    if (longest * size.bytes > MEMORY && small < longest)
        longest = small;
    return min64((int64_t)longest, max64(FEW_STEPS, (int64_t)(MEMORY_FOR_MANY_RANKS / size.bytes)));
}

static int64_t memory_for(const struct replay_window *window)
{
    return max64(min64(MEMORY_FOR_A_RANK * (int64_t)window->rank_count, MEMORY_FOR_MANY_RANKS),
                 MEMORY);
}

/* Graphs are kept if all fit, and so is a single one. */
static void choose_kept(window_vec *windows, struct step_size size)
{
    size_t steps = 0;
    VEC_EACH (window, *windows)
        steps += window->count;
    VEC_EACH (window, *windows)
        window->is_kept =
            windows->count == 1 || (int64_t)(steps * size.bytes) <= memory_for(window);
}

window_vec replay_windows_plan(const struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    const struct job_step *steps = set->table->steps.items;
    struct step_size size = step_size_of(set);
    size_t longest = longest_window(size);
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
                                            count + warm_up, end - left, .has_warm_up = warm_up});
            first += count;
            left -= count;
        }
    }
    choose_kept(&windows, size);
    return windows;
}

static struct step_end end_of_step(struct rank_tasks *tasks, const struct step_span *span)
{
    const struct rank_task *work = rank_tasks_work_before(tasks, span->device.end, INT64_MAX);
    const struct rank_task *call = rank_tasks_call_before(tasks, span->device.end, INT64_MAX, NULL);
    const struct rank_task *last = !work || (call && call->end > work->end) ? call : work;
    return last && step_span_is_present(span) ? (struct step_end){last->end_node, last->end}
                                              : (struct step_end){NO_NODE, 0};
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

static void finish_rank(void *context, size_t index)
{
    const struct rank_batch *rank_batch = context;
    struct replay_window *window = rank_batch->window;
    size_t rank_index = rank_batch->first_rank_index + index;
    struct rank_tasks *tasks = &window->ranks[rank_index];
    window->cost_tables[rank_index] = cost_table_make(&window->graph, tasks);
    for (size_t i = 0; i < window->count; i++)
        window->ends[rank_index * window->count + i] =
            end_of_step(tasks, step_table_span(window->set->table, rank_index, window->first + i));
    rank_tasks_trim(tasks);
}

/* Only one thread can add to the graph. */
static void add_ranks(struct rank_batch batch, size_t count, struct graph_builder *builder,
                      int threads)
{
    struct replay_window *window = batch.window;
    struct rank_tasks *first = &window->ranks[batch.first_rank_index];
    parallel_for(threads, count, make_rank_tasks, &batch);
    for (struct rank_tasks *tasks = first; tasks < first + count; tasks++) {
        build_calls(builder, tasks);
        build_host(&window->graph, tasks);
        build_device(&window->graph, tasks);
    }
    parallel_for(threads, count, finish_rank, &batch);
    for (struct rank_tasks *tasks = first; tasks < first + count; tasks++)
        if (tasks->host_is_throttled)
            window_discount_host_waits(window, tasks->rank_index);
    window->graph.changes.count = 0;
}

static void build_graph(struct replay_window *window, struct step_size size, int threads)
{
    size_t ranks = window->rank_count;
    size_t at_once = threads > 1 ? 1 + TASKS_AT_ONCE * ranks / (size.tasks * window->count) : 1;
    struct graph_builder builder = graph_builder_make(window->set->alignment, &window->graph);
    window->ranks = xcalloc(ranks, sizeof *window->ranks);
    window->cost_tables = xcalloc(ranks, sizeof *window->cost_tables);
    window->ends = xmalloc(ranks * window->count * sizeof *window->ends);
    for (size_t first = 0; first < ranks; first += at_once)
        add_ranks((struct rank_batch){window, first},
                  at_once < ranks - first ? at_once : ranks - first, &builder, threads);
    graph_builder_free(&builder);
    graph_order(&window->graph);
}

static void free_graph(struct replay_window *window)
{
    for (size_t rank_index = 0; window->ranks && rank_index < window->rank_count; rank_index++) {
        cost_table_free(&window->cost_tables[rank_index]);
        rank_tasks_free(&window->ranks[rank_index]);
    }
    free(window->cost_tables);
    free(window->ranks);
    free(window->ends);
    graph_free(&window->graph);
    *window = (struct replay_window){window->set,
                                     window->rank_count,
                                     window->first,
                                     window->count,
                                     window->first_judged,
                                     window->has_warm_up,
                                     .is_kept = window->is_kept};
}

struct visit {
    window_vec *windows;
    void (*use)(void *, struct replay_window *);
    void *context;
    struct step_size size;
    int threads_for_each;
};

static void visit_window(void *context, size_t index)
{
    const struct visit *visit = context;
    struct replay_window *window = &visit->windows->items[index];
    if (!window->ranks)
        build_graph(window, visit->size, visit->threads_for_each);
    visit->use(visit->context, window);
    if (!window->is_kept)
        free_graph(window);
}

void window_edit_rank(struct replay_window *window, int rank_index)
{
    struct graph *graph = &window->graph;
    VEC_EACH (edge, window->ranks[rank_index].inferred)
        graph_change(graph, *edge, -MAX_DURATION);
    VEC_EACH (cut, window->ranks[rank_index].cuts)
        graph_change(graph, cut->duration, graph_duration(graph, cut->duration) - cut->time);
}

void window_undo(struct replay_window *window)
{
    graph_undo(&window->graph, 0);
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        VEC_FREE(window->ranks[rank_index].cuts);
        cost_table_refresh(&window->cost_tables[rank_index], &window->graph);
    }
}

void replay_windows_visit(window_vec *windows,
                          void (*use)(void *context, struct replay_window *window), void *context)
{
    if (windows->count == 0)
        return;
    const struct step_set *set = windows->items->set;
    int64_t threads = set->alignment->job->threads, longest = 1;
    VEC_EACH (window, *windows)
        longest = max64(longest, (int64_t)window->count);
    struct step_size size = step_size_of(set);
    int64_t fitting = windows->items->is_kept
                          ? threads
                          : memory_for(windows->items) / (longest * (int64_t)size.bytes);
    /* A large graph gets mappings of its own, and cannot use what earlier work has freed. */
    if (!windows->items->ranks && longest * (int64_t)size.bytes > MEMORY)
        malloc_trim(0);
    int at_once = (int)max64(min64(min64(threads, fitting), (int64_t)windows->count), 1);
    parallel_for(at_once, windows->count, visit_window,
                 &(struct visit){windows, use, context, size, (int)(threads / at_once)});
}

void replay_windows_free(window_vec *windows)
{
    VEC_EACH (window, *windows)
        free_graph(window);
    VEC_FREE(*windows);
}
