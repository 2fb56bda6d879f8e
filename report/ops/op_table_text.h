/* Prints an operator table as PyTorch does. */
#pragma once

#include <stdio.h>

#include "trace/op_table.h"

/* A `limit` of 0 prints all rows. */
void op_table_text_write(FILE *out, const struct op_table *table, size_t limit);

/* "1.230ms", as in PyTorch's tables. */
struct short_text format_table_time(double ns);
