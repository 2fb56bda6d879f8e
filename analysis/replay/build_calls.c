/* A call ends a fixed time after the last of its partners has arrived. */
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

static node_id meeting_of(struct wiring *wiring, const struct collective *collective)
{
    size_t index = names_intern(&wiring->collectives,
                                (struct text){(const char *)&collective, sizeof collective});
    if (index == wiring->meetings.count) {
        size_t last = collective_last_member(collective);
        VEC_PUSH(wiring->meetings,
                 graph_add_node(wiring->graph, collective_rank_index(collective, last),
                                collective->calls[last]->start, 0));
    }
    return wiring->meetings.items[index];
}

/* NO_NODE if the call is not matched, or could leave without the others. */
static node_id awaited_by(struct wiring *wiring, const struct program *program,
                          const struct call *call)
{
    const struct collective *collective =
        alignment_match_of(wiring->alignment, program->rank_index, call);
    if (!collective)
        return NO_NODE;
    node_id meeting = meeting_of(wiring, collective);
    const struct node *last = &wiring->graph->nodes.items[meeting];
    const struct rank_clock *clocks = wiring->alignment->clocks;
    int64_t clock_error =
        min64(clocks[program->rank_index].uncertainty + clocks[last->rank_index].uncertainty,
              (call->end - call->start) / 2);
    bool waits = collective->synchronises || call->flags & CALL_RECEIVES ||
                 call->end + clock_error >= last->time;
    return waits ? meeting : NO_NODE;
}

static void find_wait_end(struct wiring *wiring, const struct program *program,
                          struct rank_task *task, struct usual_transfers *usual)
{
    task->wait_end = task->start;
    for (size_t i = task->first_call; i < task->first_call + task->call_count; i++) {
        node_id meeting = awaited_by(wiring, program, program->parts.items[i]);
        if (meeting != NO_NODE)
            task->wait_end = max64(task->wait_end, wiring->graph->nodes.items[meeting].time);
    }
    for (size_t i = task->first_call; i < task->first_call + task->call_count; i++) {
        int64_t *shortest = usual_transfer(usual, program->parts.items[i]);
        if (alignment_match_of(wiring->alignment, program->rank_index, program->parts.items[i]))
            *shortest = min64(*shortest, max64(task->end - task->wait_end, 0));
    }
}

static void wire_call(struct wiring *wiring, const struct program *program, struct rank_task *task,
                      struct usual_transfers *usual)
{
    struct graph *graph = wiring->graph;
    const struct call *const *parts = program->parts.items + task->first_call;
    /* Where a partner's record is lost, so is the wait for it. */
    for (size_t i = 0; i < task->call_count; i++) {
        if (alignment_match_of(wiring->alignment, program->rank_index, parts[i]))
            continue;
        int64_t transfer = *usual_transfer(usual, parts[i]);
        transfer = transfer == INT64_MAX && task->issued == UNKNOWN ? usual->median : transfer;
        if (transfer < task->end - task->wait_end)
            task->wait_end = task->end - transfer;
    }
    node_id start = graph_add_node(graph, program->rank_index, task->start, 0);
    task->end_node =
        graph_add_node(graph, program->rank_index, task->end, task->end - task->wait_end);
    graph_add_edge(graph, start, task->end_node, 0);
    for (size_t i = 0; i < task->call_count; i++) {
        const struct collective *collective =
            alignment_match_of(wiring->alignment, program->rank_index, parts[i]);
        if (collective)
            graph_add_edge(graph, start, meeting_of(wiring, collective), 0);
        node_id meeting = awaited_by(wiring, program, parts[i]);
        if (meeting != NO_NODE)
            graph_add_edge(graph, meeting, task->end_node, 0);
    }
}

static int by_wait_end(const void *a, const void *b)
{
    const struct rank_task *left = *(struct rank_task *const *)a,
                           *right = *(struct rank_task *const *)b;
    return left->wait_end != right->wait_end ? COMPARE(left->wait_end, right->wait_end)
                                             : COMPARE(left, right);
}

void wire_calls(struct wiring *wiring, struct program *program)
{
    struct usual_transfers usual = {0};
    node_id anchor = graph_add_node(wiring->graph, program->rank_index, program->span.start, 0);
    program->origin = graph_add_node(wiring->graph, program->rank_index, program->span.start, 0);
    graph_add_edge(wiring->graph, anchor, program->origin, 0);
    VEC_EACH (task, program->calls)
        find_wait_end(wiring, program, task, &usual);
    usual.median = median_transfer(&usual);
    VEC_EACH (task, program->calls) {
        wire_call(wiring, program, task, &usual);
        if (task->wait_end > task->start)
            VEC_PUSH(program->waits, task);
    }
    VEC_SORT(program->waits, by_wait_end);
    VEC_EACH (task, program->work) {
        task->end_node =
            graph_add_node(wiring->graph, program->rank_index, task->end, task->end - task->start);
        program_spend(program, task, task->is_copy ? POOL_COPIES : POOL_WORK, task->end_node, true);
    }
    names_free(&usual.keys);
    VEC_FREE(usual.lengths);
}

void wiring_free(struct wiring *wiring)
{
    names_free(&wiring->collectives);
    VEC_FREE(wiring->meetings);
}
