/* Adds the nodes of calls and kernels. A call ends a fixed time after its last partner arrives. */
#include "analysis/replay/build.h"
#include "analysis/replay/what_if.h"
#include "base/sort.h"

/* By group, operation and size: the shortest transfer that the rank has seen. */
struct usual_transfers {
    struct names keys;
    int64_vec lengths;
    int64_t median; /* for a call that has lost its launch, and so its size */
};

static int64_t *usual_transfer(struct usual_transfers *usual, const struct call *call)
{
    const int64_t key[] = {call->group, call->op, call->bytes};
    size_t index = names_intern(&usual->keys, (struct text){(const char *)key, sizeof key});
    if (index == usual->lengths.count)
        VEC_PUSH(usual->lengths, INT64_MAX);
    return &usual->lengths.items[index];
}

static int64_t median_transfer(const struct usual_transfers *usual)
{
    int64_vec known = {0};
    VEC_EACH (length, usual->lengths)
        if (*length != INT64_MAX)
            VEC_PUSH(known, *length);
    int64_t median = known.count ? median64(known.items, known.count) : INT64_MAX;
    VEC_FREE(known);
    return median;
}

static struct arrival_node *arrival_at(struct graph_builder *builder,
                                       const struct collective *collective)
{
    struct arrival_node *arrival =
        &builder->arrivals[what_if_collective_index(builder->alignment, collective)];
    if (arrival->node == 0) {
        size_t last = collective_last_member(collective);
        *arrival =
            (struct arrival_node){graph_add_node(builder->graph, collective->calls[last]->start, 0),
                                  collective_rank_index(collective, last),
                                  graph_reserve_edges(builder->graph, collective_size(collective))};
    }
    return arrival;
}

/* NO_NODE if the call is not matched, or could leave without the others. */
static node_id awaited_by(struct graph_builder *builder, const struct rank_tasks *tasks,
                          const struct call *call)
{
    const struct collective *collective =
        alignment_match_of(builder->alignment, tasks->rank_index, call);
    if (!collective)
        return NO_NODE;
    const struct arrival_node *arrival = arrival_at(builder, collective);
    if (collective->synchronises || call->flags & CALL_RECEIVES)
        return arrival->node;
    const struct rank_clock *clocks = builder->alignment->clocks;
    int64_t clock_error =
        min64(clocks[tasks->rank_index].uncertainty + clocks[arrival->rank_index].uncertainty,
              (call->end - call->start) / 2);
    return call->end + clock_error >= builder->graph->nodes.items[arrival->node].time
               ? arrival->node
               : NO_NODE;
}

/* Returns whether all its calls are matched. */
static bool find_wait_end(struct graph_builder *builder, const struct rank_tasks *tasks,
                          struct rank_task *task)
{
    bool are_matched = true;
    task->wait_end = task->start;
    for (size_t i = task->first_call; i < task->first_call + task->call_count; i++) {
        node_id arrival = awaited_by(builder, tasks, tasks->records.items[i]);
        if (arrival != NO_NODE)
            task->wait_end = max64(task->wait_end, builder->graph->nodes.items[arrival].time);
        else if (!alignment_match_of(builder->alignment, tasks->rank_index,
                                     tasks->records.items[i]))
            are_matched = false;
    }
    return are_matched;
}

static void measure_transfers(const struct alignment *alignment, const struct rank_tasks *tasks,
                              struct usual_transfers *usual)
{
    VEC_EACH (task, tasks->calls) {
        for (size_t i = task->first_call; i < task->first_call + task->call_count; i++) {
            int64_t *shortest = usual_transfer(usual, tasks->records.items[i]);
            if (alignment_match_of(alignment, tasks->rank_index, tasks->records.items[i]))
                *shortest = min64(*shortest, max64(task->end - task->wait_end, 0));
        }
    }
    usual->median = median_transfer(usual);
}

static void add_call(struct graph_builder *builder, struct rank_tasks *tasks,
                     struct rank_task *task, struct usual_transfers *usual)
{
    struct graph *graph = builder->graph;
    const struct call *const *records = tasks->records.items + task->first_call;
    /* Where a partner's record is lost, so is the wait for it. */
    for (size_t i = 0; i < task->call_count; i++) {
        if (alignment_match_of(builder->alignment, tasks->rank_index, records[i]))
            continue;
        int64_t transfer = *usual_transfer(usual, records[i]);
        transfer = transfer == INT64_MAX && task->issued == UNKNOWN ? usual->median : transfer;
        if (transfer < task->end - task->wait_end)
            task->wait_end = task->end - transfer;
    }
    node_id start = graph_add_node(graph, task->start, 0);
    task->end_node = graph_add_node(graph, task->end, task->end - task->wait_end);
    graph_add_edge(graph, start, task->end_node, 0);
    for (size_t i = 0; i < task->call_count; i++) {
        const struct collective *collective =
            alignment_match_of(builder->alignment, tasks->rank_index, records[i]);
        if (!collective)
            continue;
        struct arrival_node *all = arrival_at(builder, collective);
        graph_put_edge(graph, all->next_edge++, start, all->node, 0);
        node_id arrival = awaited_by(builder, tasks, records[i]);
        duration_id wait =
            arrival == NO_NODE ? NO_DURATION : graph_add_edge(graph, arrival, task->end_node, 0);
        VEC_PUSH(tasks->transfers, (struct transfer){collective, task->end_node, wait});
    }
}

static int by_wait_end(const void *a, const void *b)
{
    const struct rank_task *left = *(struct rank_task *const *)a,
                           *right = *(struct rank_task *const *)b;
    return left->wait_end != right->wait_end ? COMPARE(left->wait_end, right->wait_end)
                                             : COMPARE(left, right);
}

void build_calls(struct graph_builder *builder, struct rank_tasks *tasks)
{
    struct usual_transfers usual = {0};
    node_id anchor = graph_add_node(builder->graph, tasks->span.start, 0);
    tasks->origin = graph_add_node(builder->graph, tasks->span.start, 0);
    graph_add_edge(builder->graph, anchor, tasks->origin, 0);
    bool are_matched = true;
    VEC_EACH (task, tasks->calls)
        are_matched &= find_wait_end(builder, tasks, task);
    if (!are_matched)
        measure_transfers(builder->alignment, tasks, &usual);
    VEC_RESERVE(tasks->transfers, tasks->records.count + 1);
    VEC_RESERVE(tasks->costs,
                (2 + tasks->has_launches) * (tasks->work.count + tasks->calls.count) + 1);
    VEC_EACH (task, tasks->calls) {
        add_call(builder, tasks, task, &usual);
        if (task->wait_end > task->start)
            VEC_PUSH(tasks->waits, task);
    }
    VEC_SORT_INLINE(tasks->waits, by_wait_end);
    VEC_EACH (task, tasks->work) {
        task->end_node = graph_add_node(builder->graph, task->end, task->end - task->start);
        rank_tasks_add_cost(tasks, task, task->is_copy ? COST_COPIES : COST_WORK,
                            length_of(task->end_node));
    }
    names_free(&usual.keys);
    VEC_FREE(usual.lengths);
}

struct graph_builder graph_builder_make(const struct alignment *alignment, struct graph *graph)
{
    size_t count = alignment->matching.collectives.count + alignment->p2p.collectives.count;
    return (struct graph_builder){alignment, graph, xcalloc(count, sizeof(struct arrival_node))};
}

void graph_builder_free(struct graph_builder *builder)
{
    free(builder->arrivals);
}
