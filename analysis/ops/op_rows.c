#include "analysis/ops/op_rows.h"

#include "analysis/ops/op_labels.h"
#include "trace/json/json.h"

struct sum {
    struct op_row row;
    struct interval first;
};

struct summing {
    struct op_events *events;
    const struct step_range *steps;
    struct names keys;
    VEC(struct sum) sums;
};

static bool is_chosen(const struct summing *summing, int64_t time)
{
    if (!summing->steps->given)
        return true;
    size_t begun = VEC_PARTITION(step, summing->events->steps, step->start <= time);
    const struct step *step = begun ? &summing->events->steps.items[begun - 1] : NULL;
    return step && time <= step->end && step_range_has(summing->steps, step->number);
}

static char *text_or(const struct op_events *events, uint32_t index, const char *otherwise)
{
    return index == NO_TEXT_KEPT ? xstrdup(otherwise)
                                 : json_unescape(names_get(&events->texts, index));
}

static struct op_row new_row(const struct op_events *events, const struct op_event *event)
{
    struct op_row row = {text_or(events, event->name, ""),
                         events->grouping.by_shape ? text_or(events, event->shapes, "[]") : NULL,
                         events->grouping.stack_depth ? text_or(events, event->stack, "") : NULL,
                         event->kind >= KIND_DEVICE,
                         event->kind == KIND_LABEL || event->kind == KIND_DEVICE_LABEL,
                         .is_async = event->kind == KIND_ASYNC};
    for (char *at = row.stack; at && (at = strchr(at, ';'));)
        *at = '\n';
    return row;
}

static void add(struct summing *summing, const struct op_event *event, const int64_t *total,
                const int64_t *self)
{
    const uint32_t key[] = {event->name, event->shapes, event->stack,
                            event->kind == KIND_RUNTIME ? KIND_OPERATOR : event->kind};
    size_t index = names_intern(&summing->keys, (struct text){(const char *)key, sizeof key});
    if (index >= summing->sums.count)
        VEC_PUSH(summing->sums,
                 (struct sum){new_row(summing->events, event), {event->start, event->end}});
    struct sum *sum = &summing->sums.items[index];
    if (event->start < sum->first.start)
        sum->first = (struct interval){event->start, event->end};
    const int64_t values[VALUE_COUNT] = {event->calls,
                                         self[AMOUNT_CPU],
                                         total[AMOUNT_CPU],
                                         self[AMOUNT_DEVICE],
                                         total[AMOUNT_DEVICE],
                                         total[AMOUNT_CPU_MEMORY],
                                         self[AMOUNT_CPU_MEMORY],
                                         total[AMOUNT_DEVICE_MEMORY],
                                         self[AMOUNT_DEVICE_MEMORY]};
    for (int value = 0; value < VALUE_COUNT; value++)
        sum->row.values[value] = op_value_add(sum->row.values[value], values[value]);
}

static void add_events(struct summing *summing, const struct op_tree *tree)
{
    static const int64_t nothing[AMOUNT_COUNT];
    struct op_events *events = summing->events;
    VEC_EACH (event, events->host) {
        const struct op_node *node = &tree->nodes[event - events->host.items];
        if (event->kind <= KIND_ASYNC && !node->is_merged && is_chosen(summing, event->start))
            add(summing, event, node->total, event->kind == KIND_ASYNC ? nothing : node->self);
    }
    VEC_EACH (event, events->device) {
        const int64_t time[AMOUNT_COUNT] = {[AMOUNT_DEVICE] = event->end - event->start};
        /* The totals of a light recording carry their step number. */
        if (event->sequence != UNKNOWN
                ? step_range_has(summing->steps, event->sequence)
                : is_chosen(summing, tree->launched[event - events->device.items]))
            add(summing, event, time, time);
    }
    VEC_EACH (record, events->memory) {
        if (tree->is_claimed[record - events->memory.items] || !is_chosen(summing, record->time))
            continue;
        const int64_t bytes[AMOUNT_COUNT] = {0, 0, record->cpu_bytes, record->device_bytes};
        uint32_t name = (uint32_t)names_intern(
            &events->texts, text_of(record->is_failure ? "[OutOfMemory]" : "[memory]"));
        add(summing,
            &(struct op_event){record->time, record->time, .name = name, NO_TEXT_KEPT, NO_TEXT_KEPT,
                               .calls = 1},
            bytes, bytes);
    }
}

static int by_step_start(const void *a, const void *b)
{
    return COMPARE(((const struct step *)a)->start, ((const struct step *)b)->start);
}

static int by_first_event(const void *a, const void *b)
{
    const struct interval *left = &((const struct sum *)a)->first,
                          *right = &((const struct sum *)b)->first;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(right->end, left->end);
}

/* Drops the columns for which the trace has no data, as PyTorch does. */
static void drop_columns(struct op_table *table, const struct op_events *events)
{
    bool has_device_memory = false;
    VEC_EACH (record, events->memory)
        has_device_memory |= record->device_bytes != 0;
    VEC_EACH (row, table->rows) {
        if (events->device.count == 0)
            row->values[VALUE_SELF_DEVICE] = row->values[VALUE_DEVICE] = UNKNOWN;
        if (events->memory.count == 0)
            row->values[VALUE_CPU_MEMORY] = row->values[VALUE_SELF_CPU_MEMORY] = UNKNOWN;
        if (!has_device_memory)
            row->values[VALUE_DEVICE_MEMORY] = row->values[VALUE_SELF_DEVICE_MEMORY] = UNKNOWN;
    }
}

static void describe_source(struct op_table *table, const struct op_events *events,
                            const struct step_range *steps)
{
    table->local_rank = table->node = -1;
    table->world_size = events->world_size;
    table->origin = events->origin;
    table->window = (struct interval){INT64_MAX, INT64_MIN};
    const op_event_vec *list = events->host.count ? &events->host : &events->device;
    VEC_EACH (event, *list)
        table->window =
            (struct interval){min64(table->window.start, event->start + events->time_base),
                              max64(table->window.end, event->start + events->time_base + 1)};
    VEC_EACH (step, events->steps) {
        origin_note_step(&table->origin, step->number);
        table->steps += step_range_has(steps, step->number);
    }
}

struct op_table op_rows_make(struct op_events *events, const struct step_range *steps)
{
    struct summing summing = {events, .steps = steps};
    struct op_table table = {.rank = events->rank,
                             .self_device_total = events->device.count ? 0 : UNKNOWN};
    struct op_tree tree = op_tree_make(events);
    VEC_SORT(events->steps, by_step_start);
    op_labels_rewrite(events, &tree);
    add_events(&summing, &tree);
    VEC_SORT(summing.sums, by_first_event);
    VEC_EACH (sum, summing.sums) {
        VEC_PUSH(table.rows, sum->row);
        table.self_cpu_total = op_value_add(table.self_cpu_total, sum->row.values[VALUE_SELF_CPU]);
        if (sum->row.on_device && !sum->row.is_annotation)
            table.self_device_total =
                op_value_add(table.self_device_total, sum->row.values[VALUE_SELF_DEVICE]);
    }
    drop_columns(&table, events);
    describe_source(&table, events, steps);
    op_tree_free(&tree);
    names_free(&summing.keys);
    VEC_FREE(summing.sums);
    return table;
}
