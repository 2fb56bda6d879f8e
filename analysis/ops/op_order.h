/* The order of a table's rows. */
#pragma once

#include "trace/op_table.h"

struct op_order {
    enum {
        ORDER_DEFAULT, /* by self time for a trace; unchanged for a printed table */
        ORDER_NONE,
        ORDER_BY_NAME,
        ORDER_BY_VALUE,
        ORDER_BY_AVERAGE,
    } kind;
    enum op_value value;
};

/* Takes a JSON field with or without its unit, or PyTorch's name for it. */
bool op_order_parse(const char *name, struct op_order *order);

/* Greatest first, and stable. */
void op_order_apply(struct op_order order, struct op_table *table);
