/* Finds operator tables in a log or a pasted page. */
#pragma once

#include "trace/op_table.h"

/* Appends them, in the order of their headers. A line in a table that is no row gets a warning. */
bool table_text_read(const char *path, op_table_vec *tables, string_vec *warnings,
                     struct error *error);

bool table_text_is_found_in(const char *path);
