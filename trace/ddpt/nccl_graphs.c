#include "trace/ddpt/nccl_graphs.h"

#include "trace/ddpt/nccl_stalls.h"

/* The operations that one kernel of a graph was captured with. */
struct node {
    const struct nccl_op *const *ops;
    size_t count;
};

struct captures {
    VEC(const struct nccl_op *) ops; /* by plan */
    VEC(struct node) nodes;
    int64_t group; /* UNKNOWN if there are several */
};

typedef VEC(struct nccl_kernel *) kernel_vec;

static int by_plan(const void *a, const void *b)
{
    const int64_t *left = (*(const struct nccl_op *const *)a)->fields;
    const int64_t *right = (*(const struct nccl_op *const *)b)->fields;
    int field = left[NCCL_OP_PLAN] != right[NCCL_OP_PLAN] ? NCCL_OP_PLAN : NCCL_OP_ID;
    return COMPARE(left[field], right[field]);
}

static struct captures find_captures(const struct nccl_join *join, int64_t only_group)
{
    struct captures captures = {0};
    VEC_EACH (op, join->ops)
        if (op->is_capture)
            VEC_PUSH(captures.ops, op);
    VEC_SORT(captures.ops, by_plan);
    captures.group = captures.ops.count ? captures.ops.items[0]->fields[NCCL_OP_GROUP] : only_group;
    VEC_EACH (op, captures.ops) {
        if (op == captures.ops.items || op[-1]->fields[NCCL_OP_PLAN] != (*op)->fields[NCCL_OP_PLAN])
            VEC_PUSH(captures.nodes, (struct node){op, 0});
        VEC_LAST(captures.nodes).count++;
        captures.group = (*op)->fields[NCCL_OP_GROUP] == captures.group ? captures.group : UNKNOWN;
    }
    return captures;
}

static int by_graph_and_replay(const void *a, const void *b)
{
    const struct nccl_kernel *left = *(struct nccl_kernel *const *)a;
    const struct nccl_kernel *right = *(struct nccl_kernel *const *)b;
    return left->graph != right->graph ? COMPARE(left->graph, right->graph)
           : left->correlation != right->correlation
               ? COMPARE(left->correlation, right->correlation)
           : left->time.progress != right->time.progress
               ? COMPARE(right->time.progress, left->time.progress)
               : COMPARE(left->time.start, right->time.start);
}

static enum nccl_function function_of(const struct nccl_kernel *kernel)
{
    enum collective_op op = op_from_name(kernel->name);
    enum nccl_function function = NCCL_FUNCTION_COUNT - 1;
    while (function != NCCL_OTHER && nccl_function_op(function) != op)
        function--;
    return function;
}

static bool fits(const struct node *node, const struct nccl_kernel *kernel)
{
    enum nccl_function named = function_of(kernel);
    /* Broadcasts from several roots run in a kernel called AllGatherV. */
    bool fitting = named == NCCL_OTHER || text_has(kernel->name, "AllGatherV");
    for (size_t i = 0; i < node->count; i++) {
        int64_t function = node->ops[i]->fields[NCCL_OP_FUNCTION];
        fitting |= function == named || (named == NCCL_RECV && function >= NCCL_SEND);
    }
    return fitting;
}

static struct nccl_op replayed(struct nccl_op op, const struct nccl_kernel *kernel, size_t node)
{
    op.fields[NCCL_OP_ID] = 0;
    op.fields[NCCL_OP_SEQUENCE] = op.fields[NCCL_OP_NUMBER] = -1;
    op.fields[NCCL_OP_FLAGS] = kernel->graph ? NCCL_OP_IN_GRAPH : 0;
    op.time = kernel->time;
    op.by_channels = false;
    op.correlation = kernel->correlation;
    /* A nanosecond apart, as sends and receives that are issued together count as one batch. */
    op.enqueued = op.issued = min64(kernel->launched + (int64_t)node, kernel->time.start);
    return op;
}

static void add_op(struct nccl_join *join, struct nccl_op op, struct nccl_kernel *kernel,
                   size_t node)
{
    VEC_PUSH(join->inferred, replayed(op, kernel, node));
    kernel->is_explained = true;
}

static struct nccl_op op_by_name(int64_t group, enum nccl_function function)
{
    return (struct nccl_op){.fields = {[NCCL_OP_GROUP] = group,
                                       [NCCL_OP_COUNT] = -1,
                                       [NCCL_OP_FUNCTION] = function,
                                       [NCCL_OP_PEER] = -1}};
}

static size_t replay_length(const kernel_vec *kernels, size_t first)
{
    size_t end = first;
    while (end < kernels->count && kernels->items[end]->graph == kernels->items[first]->graph &&
           kernels->items[end]->correlation == kernels->items[first]->correlation)
        end++;
    return end - first;
}

/* Notes how many kernels a whole replay of each graph has. Returns their sum. */
static size_t count_nodes(struct nccl_past *past, const kernel_vec *kernels)
{
    __auto_type graphs = &past->graphs;
    for (size_t at = 0, length; at < kernels->count; at += length) {
        int64_t id = kernels->items[at]->graph;
        size_t place = VEC_PARTITION(graph, *graphs, graph->id < id);
        if (place == graphs->count || graphs->items[place].id != id) {
            size_t later = VEC_PUSH(*graphs, (struct replayed_graph){0}) - place;
            memmove(graphs->items + place + 1, graphs->items + place,
                    later * sizeof *graphs->items);
            graphs->items[place] = (struct replayed_graph){id, 0};
        }
        length = replay_length(kernels, at);
        if (length > graphs->items[place].kernels)
            graphs->items[place].kernels = length;
    }
    size_t total = 0;
    VEC_EACH (graph, *graphs)
        total += graph->kernels;
    return total;
}

static bool has_finished(const struct nccl_kernel *kernel)
{
    return kernel->time.progress == PROGRESS_FINISHED;
}

/* The kernels that have finished come first. */
static void explain_replay(struct nccl_join *join, const struct node *nodes,
                           struct nccl_kernel *const *kernels, size_t count)
{
    for (size_t i = 0; i < count && has_finished(kernels[i]); i++)
        if (!fits(&nodes[i], kernels[i]))
            return;
    for (size_t i = 0; i < count && has_finished(kernels[i]); i++)
        for (size_t k = 0; k < nodes[i].count; k++)
            add_op(join, *nodes[i].ops[k], kernels[i], i);
}

/* `nodes` is NULL if the captures are not known. Unfinished kernels come in no known order, so
 * their operation is then known only if they all have one name. */
static void list_stuck(struct nccl_join *join, const struct node *nodes, int64_t group,
                       struct nccl_kernel *const *kernels, size_t count)
{
    enum nccl_function function = function_of(kernels[count - 1]);
    for (size_t i = 0; !nodes && i < count; i++) {
        if (group == UNKNOWN || function_of(kernels[i]) == NCCL_RECV)
            return;
        if (!has_finished(kernels[i]) && function_of(kernels[i]) != function)
            function = NCCL_OTHER;
    }
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; k < (nodes ? nodes[i].count : 1); k++)
            VEC_PUSH(join->stuck, replayed(nodes ? *nodes[i].ops[k] : op_by_name(group, function),
                                           kernels[i], i));
}

/* The launch of the first replay that a forced flush found unfinished in a stall, if the GPU has
 * finished no later one. Otherwise UNKNOWN. */
static int64_t find_stuck_replay(struct nccl_join *join, const kernel_vec *kernels)
{
    const struct nccl_kernel *first = NULL;
    VEC_EACH (kernel, *kernels)
        if (!has_finished(*kernel) && (*kernel)->correlation >= join->past.last_finished &&
            (!first || (*kernel)->correlation < first->correlation))
            first = *kernel;
    join->has_unfinished_replay = first;
    const struct gpu_stall *stall =
        first ? nccl_stalls_find(join, first->time.start, first->time.progress == PROGRESS_STARTED)
              : NULL;
    return stall && stall->flushed - stall->start >= SHORTEST_STALL_NS ? first->correlation
                                                                       : UNKNOWN;
}

/* Graphs are numbered in the order of their capture. So if all that was captured is replayed, the
 * kernels and the captures can be paired in order. */
static void explain_by_captures(struct nccl_join *join, const struct captures *captures,
                                const kernel_vec *kernels)
{
    bool agree = count_nodes(&join->past, kernels) == captures->nodes.count;
    int64_t stuck = find_stuck_replay(join, kernels);
    const struct replayed_graph *graph = join->past.graphs.items;
    for (size_t at = 0, first_node = 0, length; at < kernels->count; at += length) {
        for (; graph->id != kernels->items[at]->graph; graph++)
            first_node += graph->kernels;
        length = replay_length(kernels, at);
        if (length != graph->kernels || !kernels->items[at]->is_due)
            continue;
        const struct node *nodes = agree ? captures->nodes.items + first_node : NULL;
        if (nodes)
            explain_replay(join, nodes, kernels->items + at, length);
        if (kernels->items[at]->correlation == stuck)
            list_stuck(join, nodes, captures->group, kernels->items + at, length);
    }
}

static bool is_unexplained(const struct nccl_kernel *kernel)
{
    return !kernel->is_explained && kernel->row->kind == COMM_OF_NCCL;
}

void nccl_graphs_infer(struct nccl_join *join, int64_t only_group)
{
    struct captures captures = find_captures(join, only_group);
    kernel_vec of_graphs = {0};
    VEC_EACH (kernel, join->kernels)
        if (is_unexplained(kernel) && kernel->graph)
            VEC_PUSH(of_graphs, kernel);
    VEC_SORT(of_graphs, by_graph_and_replay);
    explain_by_captures(join, &captures, &of_graphs);
    VEC_EACH (kernel, join->kernels) {
        int64_t group = kernel->graph ? captures.group : only_group;
        if (kernel->is_due && is_unexplained(kernel) && has_finished(kernel) && group != UNKNOWN &&
            function_of(kernel) != NCCL_RECV)
            add_op(join, op_by_name(group, function_of(kernel)), kernel, 0);
    }
    VEC_FREE(of_graphs);
    VEC_FREE(captures.ops);
    VEC_FREE(captures.nodes);
}
