/* Adds the nodes of calls and kernels. A call ends a fixed time after its last partner arrives. */
#include "analysis/replay/build.h"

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

static node_id arrival_node_of(struct graph_builder *builder, const struct collective *collective)
{
    size_t index = names_intern(&builder->collectives,
                                (struct text){(const char *)&collective, sizeof collective});
    if (index == builder->arrival_nodes.count) {
        size_t last = collective_last_member(collective);
        VEC_PUSH(builder->arrival_nodes,
                 graph_add_node(builder->graph, collective_rank_index(collective, last),
                                collective->calls[last]->start, 0));
    }
    return builder->arrival_nodes.items[index];
}

/* NO_NODE if the call is not matched, or could leave without the others. */
static node_id awaited_by(struct graph_builder *builder, const struct rank_tasks *tasks,
                          const struct call *call)
{
    const struct collective *collective =
        alignment_match_of(builder->alignment, tasks->rank_index, call);
    if (!collective)
        return NO_NODE;
    node_id arrival = arrival_node_of(builder, collective);
    const struct node *last = &builder->graph->nodes.items[arrival];
    const struct rank_clock *clocks = builder->alignment->clocks;
    int64_t clock_error =
        min64(clocks[tasks->rank_index].uncertainty + clocks[last->rank_index].uncertainty,
              (call->end - call->start) / 2);
    bool waits = collective->synchronises || call->flags & CALL_RECEIVES ||
                 call->end + clock_error >= last->time;
    return waits ? arrival : NO_NODE;
}

static void find_wait_end(struct graph_builder *builder, const struct rank_tasks *tasks,
                          struct rank_task *task, struct usual_transfers *usual)
{
    task->wait_end = task->start;
    for (size_t i = task->first_call; i < task->first_call + task->call_count; i++) {
        node_id arrival = awaited_by(builder, tasks, tasks->records.items[i]);
        if (arrival != NO_NODE)
            task->wait_end = max64(task->wait_end, builder->graph->nodes.items[arrival].time);
    }
    for (size_t i = task->first_call; i < task->first_call + task->call_count; i++) {
        int64_t *shortest = usual_transfer(usual, tasks->records.items[i]);
        if (alignment_match_of(builder->alignment, tasks->rank_index, tasks->records.items[i]))
            *shortest = min64(*shortest, max64(task->end - task->wait_end, 0));
    }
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
    node_id start = graph_add_node(graph, tasks->rank_index, task->start, 0);
    task->end_node =
        graph_add_node(graph, tasks->rank_index, task->end, task->end - task->wait_end);
    graph_add_edge(graph, start, task->end_node, 0);
    for (size_t i = 0; i < task->call_count; i++) {
        const struct collective *collective =
            alignment_match_of(builder->alignment, tasks->rank_index, records[i]);
        if (!collective)
            continue;
        graph_add_edge(graph, start, arrival_node_of(builder, collective), 0);
        node_id arrival = awaited_by(builder, tasks, records[i]);
        uint32_t wait =
            arrival == NO_NODE ? NO_EDGE : graph_add_edge(graph, arrival, task->end_node, 0);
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
    node_id anchor = graph_add_node(builder->graph, tasks->rank_index, tasks->span.start, 0);
    tasks->origin = graph_add_node(builder->graph, tasks->rank_index, tasks->span.start, 0);
    graph_add_edge(builder->graph, anchor, tasks->origin, 0);
    VEC_EACH (task, tasks->calls)
        find_wait_end(builder, tasks, task, &usual);
    usual.median = median_transfer(&usual);
    VEC_EACH (task, tasks->calls) {
        add_call(builder, tasks, task, &usual);
        if (task->wait_end > task->start)
            VEC_PUSH(tasks->waits, task);
    }
    VEC_SORT(tasks->waits, by_wait_end);
    VEC_EACH (task, tasks->work) {
        task->end_node =
            graph_add_node(builder->graph, tasks->rank_index, task->end, task->end - task->start);
        rank_tasks_add_cost(tasks, task, task->is_copy ? COST_COPIES : COST_WORK, task->end_node,
                            true);
    }
    names_free(&usual.keys);
    VEC_FREE(usual.lengths);
}

void graph_builder_free(struct graph_builder *builder)
{
    names_free(&builder->collectives);
    VEC_FREE(builder->arrival_nodes);
}
