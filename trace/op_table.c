#include "trace/op_table.h"

const char *op_value_name(enum op_value value)
{
    static const char *const names[] = {OP_VALUES(AS_NAME)};
    return names[value];
}

struct text op_row_key(const struct op_row *row, byte_vec *scratch)
{
    const char *const parts[] = {row->name, row->shapes, row->stack};
    scratch->count = 0;
    VEC_PUSH(*scratch, (char)(row->on_device + 2 * row->is_annotation));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        bytes_add(scratch, text_of(parts[i] ? parts[i] : ""));
        VEC_PUSH(*scratch, 0);
    }
    return text_in(scratch);
}

static void op_row_free(struct op_row *row)
{
    free(row->name);
    free(row->shapes);
    free(row->stack);
}

void op_table_merge(struct op_table *table, struct op_table *more)
{
    struct names keys = {0};
    index_vec places = {0};
    byte_vec scratch = {0};
    VEC_EACH (row, table->rows)
        if (names_intern(&keys, op_row_key(row, &scratch)) == places.count)
            VEC_PUSH(places, row - table->rows.items);
    VEC_EACH (row, more->rows) {
        size_t index = names_intern(&keys, op_row_key(row, &scratch));
        if (index >= places.count) {
            VEC_PUSH(places, VEC_PUSH(table->rows, *row));
            continue;
        }
        int64_t *sums = table->rows.items[places.items[index]].values;
        for (int value = 0; value < VALUE_COUNT; value++)
            sums[value] = op_value_add(sums[value], row->values[value]);
        op_row_free(row);
    }
    table->self_cpu_total = op_value_add(table->self_cpu_total, more->self_cpu_total);
    table->self_device_total = op_value_add(table->self_device_total, more->self_device_total);
    table->steps += more->steps;
    more->rows.count = 0;
    op_table_free(more);
    names_free(&keys);
    VEC_FREE(places);
    VEC_FREE(scratch);
}

void op_table_free(struct op_table *table)
{
    VEC_EACH (row, table->rows)
        op_row_free(row);
    VEC_FREE(table->rows);
    free(table->title);
    free(table->path);
}

void op_tables_free(op_table_vec *tables)
{
    VEC_EACH (table, *tables)
        op_table_free(table);
    VEC_FREE(*tables);
}
