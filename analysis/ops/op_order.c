#include "analysis/ops/op_order.h"

bool op_order_parse(const char *name, struct op_order *order)
{
    static const struct {
        const char *names;
        struct op_order order;
    } known[] = {
        {" none ", {ORDER_NONE, 0}},
        {" name ", {ORDER_BY_NAME, 0}},
        {" calls count ", {ORDER_BY_VALUE, VALUE_CALLS}},
        {" self_cpu self_cpu_ns self_cpu_time_total ", {ORDER_BY_VALUE, VALUE_SELF_CPU}},
        {" cpu_total cpu_total_ns cpu_time_total ", {ORDER_BY_VALUE, VALUE_CPU}},
        {" cpu_avg cpu_time ", {ORDER_BY_AVERAGE, VALUE_CPU}},
        {" self_device self_device_ns self_device_time_total self_cuda_time_total ",
         {ORDER_BY_VALUE, VALUE_SELF_DEVICE}},
        {" device_total device_total_ns device_time_total cuda_time_total ",
         {ORDER_BY_VALUE, VALUE_DEVICE}},
        {" device_avg device_time cuda_time ", {ORDER_BY_AVERAGE, VALUE_DEVICE}},
        {" cpu_mem cpu_mem_bytes cpu_memory_usage ", {ORDER_BY_VALUE, VALUE_CPU_MEMORY}},
        {" self_cpu_mem self_cpu_mem_bytes self_cpu_memory_usage ",
         {ORDER_BY_VALUE, VALUE_SELF_CPU_MEMORY}},
        {" device_mem device_mem_bytes device_memory_usage cuda_memory_usage ",
         {ORDER_BY_VALUE, VALUE_DEVICE_MEMORY}},
        {" self_device_mem self_device_mem_bytes self_device_memory_usage self_cuda_memory_usage ",
         {ORDER_BY_VALUE, VALUE_SELF_DEVICE_MEMORY}},
    };
    char *word = xformat(" %s ", name);
    size_t i = 0;
    while (i < COUNT_OF(known) && !strstr(known[i].names, word))
        i++;
    free(word);
    if (i < COUNT_OF(known))
        *order = known[i].order;
    return i < COUNT_OF(known);
}

struct keyed {
    double key;
    struct op_row row;
};

static int greatest_first(const void *a, const void *b)
{
    return COMPARE(((const struct keyed *)b)->key, ((const struct keyed *)a)->key);
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct op_row *)a)->name, ((const struct op_row *)b)->name);
}

void op_order_apply(struct op_order order, struct op_table *table)
{
    if (order.kind == ORDER_DEFAULT && !table->is_from_text)
        order = (struct op_order){ORDER_BY_VALUE, table->self_device_total > 0 ? VALUE_SELF_DEVICE
                                                                               : VALUE_SELF_CPU};
    if (order.kind == ORDER_BY_NAME)
        VEC_SORT(table->rows, by_name);
    if (order.kind < ORDER_BY_VALUE)
        return;
    VEC(struct keyed) keyed = {0};
    VEC_EACH (row, table->rows) {
        int64_t calls = order.kind == ORDER_BY_AVERAGE ? max64(row->values[VALUE_CALLS], 1) : 1;
        VEC_PUSH(keyed,
                 (struct keyed){(double)op_value_add(row->values[order.value], 0) / (double)calls,
                                *row});
    }
    VEC_SORT(keyed, greatest_first);
    VEC_EACH (entry, keyed)
        table->rows.items[entry - keyed.items] = entry->row;
    VEC_FREE(keyed);
}
