#include "analysis/ops/op_tree.h"

#include "base/sort.h"

struct reference {
    int64_t id;
    size_t event;
};
typedef VEC(struct reference) reference_vec;

static inline int by_id(const void *a, const void *b)
{
    return COMPARE(((const struct reference *)a)->id, ((const struct reference *)b)->id);
}

/* Indexes the operators by external id, or the runtime calls by correlation id. */
static reference_vec index_of(const op_event_vec *host, bool of_operators)
{
    reference_vec index = {0};
    VEC_EACH (event, *host) {
        int64_t id = of_operators ? event->external_id : event->correlation;
        if (of_operators ? event->kind <= KIND_LABEL && id > 0 : id != UNKNOWN)
            VEC_PUSH(index, (struct reference){id, event - host->items});
    }
    VEC_SORT_INLINE(index, by_id);
    return index;
}

static uint32_t look_up(const reference_vec *index, int64_t id)
{
    size_t at = VEC_PARTITION(entry, *index, entry->id < id);
    return at < index->count && index->items[at].id == id ? (uint32_t)index->items[at].event
                                                          : NO_EVENT;
}

/* Some releases wrote the correlation in place of the operator's id, and other tools have no
 * such id. */
static bool are_ids_usable(const op_event_vec *device)
{
    size_t work = 0, alike = 0, absent = 0;
    VEC_EACH (event, *device) {
        work += event->kind == KIND_DEVICE;
        alike += event->kind == KIND_DEVICE && event->external_id == event->correlation;
        absent += event->kind == KIND_DEVICE && event->external_id == UNKNOWN;
    }
    return work == 0 || (absent < work && (alike < work || work < 3));
}

/* Old traces number the runtime's threads differently. */
static void move_calls_to_their_operators(op_event_vec *host)
{
    reference_vec operators = index_of(host, true);
    VEC_EACH (event, *host) {
        uint32_t owner =
            event->kind == KIND_RUNTIME ? look_up(&operators, event->external_id) : NO_EVENT;
        event->track = owner == NO_EVENT ? event->track : host->items[owner].track;
    }
    VEC_FREE(operators);
}

static inline int outermost_first(const void *a, const void *b)
{
    const struct op_event *left = a, *right = b;
    return left->track != right->track   ? COMPARE(left->track, right->track)
           : left->start != right->start ? COMPARE(left->start, right->start)
                                         : COMPARE(right->end, left->end);
}

/* Returns the innermost of the open events that holds this one. */
static uint32_t close_others(index_vec *open, const op_event_vec *host,
                             const struct op_event *event)
{
    for (; open->count; open->count--) {
        const struct op_event *outer = &host->items[VEC_LAST(*open)];
        if (outer->track == event->track && event->start < outer->end && event->end <= outer->end)
            return (uint32_t)VEC_LAST(*open);
    }
    return NO_EVENT;
}

static void nest(struct op_node *nodes, const op_event_vec *host)
{
    index_vec open = {0}, frames = {0};
    VEC_EACH (event, *host) {
        size_t index = event - host->items;
        bool nests = event->kind <= KIND_RUNTIME;
        nodes[index].frame = close_others(&frames, host, event);
        nodes[index].parent = nests ? close_others(&open, host, event) : NO_EVENT;
        nodes[index].total[AMOUNT_CPU] = event->end - event->start;
        if (nodes[index].parent != NO_EVENT)
            nodes[nodes[index].parent].children++;
        if (nests)
            VEC_PUSH(open, index);
        else if (event->kind == KIND_PYTHON)
            VEC_PUSH(frames, index);
    }
    VEC_FREE(open);
    VEC_FREE(frames);
}

static void attribute_kernels(struct op_tree *tree, const struct op_events *events, bool has_ids)
{
    reference_vec operators = index_of(&events->host, true), calls = index_of(&events->host, false);
    VEC_EACH (event, events->device) {
        uint32_t call = look_up(&calls, event->correlation);
        uint32_t owner = has_ids            ? look_up(&operators, event->external_id)
                         : call == NO_EVENT ? NO_EVENT
                                            : tree->nodes[call].parent;
        uint32_t launcher = call == NO_EVENT ? owner : call;
        tree->launched[event - events->device.items] =
            launcher == NO_EVENT ? event->start : events->host.items[launcher].start;
        int64_t *time = owner == NO_EVENT ? NULL : &tree->nodes[owner].total[AMOUNT_DEVICE];
        if (time && event->kind == KIND_DEVICE)
            *time = op_value_add(*time, event->end - event->start);
    }
    VEC_FREE(operators);
    VEC_FREE(calls);
}

static int by_time(const void *a, const void *b)
{
    return COMPARE(((const struct memory_record *)a)->time,
                   ((const struct memory_record *)b)->time);
}

/* An event gets every memory record within its time, whatever the thread. */
static void attribute_memory(struct op_tree *tree, struct op_events *events)
{
    size_t count = events->memory.count;
    struct before {
        int64_t cpu_bytes, device_bytes, opened;
    } *sums = xcalloc(count + 1, sizeof *sums);
    VEC_SORT(events->memory, by_time);
    for (size_t i = 0; i < count; i++) {
        const struct memory_record *record = &events->memory.items[i];
        sums[i + 1].cpu_bytes =
            op_value_add(sums[i].cpu_bytes, record->is_failure ? 0 : record->cpu_bytes);
        sums[i + 1].device_bytes =
            op_value_add(sums[i].device_bytes, record->is_failure ? 0 : record->device_bytes);
    }
    for (size_t i = 0; count && i < events->host.count; i++) {
        const struct op_event *event = &events->host.items[i];
        size_t first = VEC_PARTITION(record, events->memory, record->time < event->start);
        size_t end = VEC_PARTITION(record, events->memory, record->time <= event->end);
        tree->nodes[i].total[AMOUNT_CPU_MEMORY] = sums[end].cpu_bytes - sums[first].cpu_bytes;
        tree->nodes[i].total[AMOUNT_DEVICE_MEMORY] =
            sums[end].device_bytes - sums[first].device_bytes;
        sums[first].opened += event->kind != KIND_PYTHON;
        sums[end].opened -= event->kind != KIND_PYTHON;
    }
    for (int64_t i = 0, open = 0; i < (int64_t)count; i++) {
        open += sums[i].opened;
        tree->is_claimed[i] = open > 0 && !events->memory.items[i].is_failure;
    }
    free(sums);
}

/* The parent takes over the child's children, and its kernels in place of its own. */
static void merge_duplicates(struct op_node *nodes, const op_event_vec *host)
{
    for (struct op_node *node = nodes; node < nodes + host->count; node++) {
        if (node->parent == NO_EVENT)
            continue;
        node->parent = nodes[node->parent].is_merged ? nodes[node->parent].parent : node->parent;
        struct op_node *parent = &nodes[node->parent];
        node->is_merged = parent->children == 1 &&
                          host->items[node->parent].name == host->items[node - nodes].name;
        if (node->is_merged) {
            parent->children = node->children;
            parent->total[AMOUNT_DEVICE] = node->total[AMOUNT_DEVICE];
        }
    }
}

/* Until a node is visited, its `self` holds the totals of its children. */
static void add_up(struct op_node *nodes, size_t count)
{
    while (count--) {
        struct op_node *node = &nodes[count];
        node->total[AMOUNT_DEVICE] =
            op_value_add(node->total[AMOUNT_DEVICE], node->self[AMOUNT_DEVICE]);
        for (int amount = 0; amount < AMOUNT_COUNT && !node->is_merged; amount++) {
            node->self[amount] = node->total[amount] - node->self[amount];
            if (node->parent != NO_EVENT)
                nodes[node->parent].self[amount] =
                    op_value_add(nodes[node->parent].self[amount], node->total[amount]);
        }
    }
}

struct op_tree op_tree_make(struct op_events *events)
{
    struct op_tree tree = {xcalloc(events->host.count, sizeof *tree.nodes),
                           xcalloc(events->device.count, sizeof(int64_t)),
                           xcalloc(events->memory.count, sizeof(bool))};
    bool has_ids = are_ids_usable(&events->device);
    if (has_ids)
        move_calls_to_their_operators(&events->host);
    VEC_SORT_INLINE(events->host, outermost_first);
    nest(tree.nodes, &events->host);
    attribute_kernels(&tree, events, has_ids);
    attribute_memory(&tree, events);
    merge_duplicates(tree.nodes, &events->host);
    add_up(tree.nodes, events->host.count);
    return tree;
}

void op_tree_free(struct op_tree *tree)
{
    free(tree->nodes);
    free(tree->launched);
    free(tree->is_claimed);
}
