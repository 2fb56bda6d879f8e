/* The views of operator tables. */
#pragma once

#include <stdio.h>

#include "analysis/ops/op_contrast.h"

struct ops_result {
    const op_table_vec *tables; /* NULL for the difference of two runs */
    op_contrast_vec contrasts;
    size_t limit; /* of the rows of each table; 0 for the view's default */
    const string_vec *warnings;
};

void ops_write_text(FILE *out, const struct ops_result *result);
void ops_write_json(FILE *out, const struct ops_result *result);
/* A difference of two runs has no rows, so this then writes the contrasts. */
void ops_write_csv_rows(FILE *out, const struct ops_result *result);
void ops_write_csv_contrasts(FILE *out, const struct ops_result *result);

static inline size_t ops_rows_shown(size_t count, size_t limit)
{
    return limit && limit < count ? limit : count;
}
