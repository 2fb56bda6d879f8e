/* Compares operator tables: the ranks of a job, or two runs. */
#pragma once

#include "trace/op_table.h"

/* One operator's self time, on the host or on the device. It borrows from the tables. */
struct op_contrast {
    const struct op_row *row;
    bool on_device, is_communication;
    int64_t usual, other; /* the median and the greatest; or before and after */
    int slowest_rank, fastest_rank;
    size_t ranks;
};
typedef VEC(struct op_contrast) op_contrast_vec;

/* Both put communication last and the greatest difference first, and scale tables of different
 * numbers of steps to the median one. */

/* Empty with under two ranks, or with several jobs. Of a rank's tables the last counts. */
op_contrast_vec op_contrast_ranks(const op_table_vec *tables, string_vec *warnings);

/* Each side is the median of its ranks, or else its last table. A printed table may lack a row,
 * which is then UNKNOWN. */
op_contrast_vec op_contrast_runs(const op_table_vec *before, const op_table_vec *after,
                                 string_vec *warnings);

static inline int64_t op_contrast_change(const struct op_contrast *contrast)
{
    return contrast->usual == UNKNOWN || contrast->other == UNKNOWN
               ? UNKNOWN
               : contrast->other - contrast->usual;
}
