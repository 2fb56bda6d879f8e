/* PyTorch's operator table, whether it was rebuilt from events or read from text. */
#pragma once

#include "base/names.h"
#include "base/numbers.h"
#include "trace/format/rank_format.h"
#include "trace/origin.h"

#define STEP_ROW "ProfilerStep*"

#define OP_VALUES(X)                                                                               \
    X(VALUE_CALLS, "calls")                                                                        \
    X(VALUE_SELF_CPU, "self_cpu_ns")                                                               \
    X(VALUE_CPU, "cpu_total_ns")                                                                   \
    X(VALUE_SELF_DEVICE, "self_device_ns")                                                         \
    X(VALUE_DEVICE, "device_total_ns")                                                             \
    X(VALUE_CPU_MEMORY, "cpu_mem_bytes")                                                           \
    X(VALUE_SELF_CPU_MEMORY, "self_cpu_mem_bytes")                                                 \
    X(VALUE_DEVICE_MEMORY, "device_mem_bytes")                                                     \
    X(VALUE_SELF_DEVICE_MEMORY, "self_device_mem_bytes")

enum op_value {
    OP_VALUES(AS_ENUMERATOR) VALUE_COUNT
};

struct op_row {
    char *name;
    char *shapes, *stack; /* NULL without that column; the stack has a frame on each line */
    bool on_device, is_annotation;
    bool is_async;               /* it has no self time */
    int64_t values[VALUE_COUNT]; /* UNKNOWN without that column */
};

struct op_table {
    char *title, *path;                        /* the title may be NULL */
    int rank;                                  /* -1 if it is not known */
    bool is_from_text;                         /* so its rows are rounded, and may be only some */
    int64_t self_cpu_total, self_device_total; /* the footers, or UNKNOWN */
    VEC(struct op_row) rows;
    int64_t steps;           /* that it sums up; 0 if that is not known */
    bool is_from_mixed_jobs; /* the input holds several jobs, so it cannot be compared */

    /* Of a printed one, or -1: its rank under torchrun, and which of the log's nodes that is on. */
    int local_rank, node;

    /* Of a rebuilt one. */
    int world_size;
    struct interval window;
    struct origin origin;
};
typedef VEC(struct op_table) op_table_vec;

const char *op_value_name(enum op_value value);

/* Stays far from overflow. UNKNOWN counts as nothing, unless both are. */
static inline int64_t op_value_add(int64_t a, int64_t b)
{
    const int64_t most = INT64_MAX / 4;
    if (a == UNKNOWN && b == UNKNOWN)
        return UNKNOWN;
    int64_t sum = (a == UNKNOWN ? 0 : max64(min64(a, most), -most)) +
                  (b == UNKNOWN ? 0 : max64(min64(b, most), -most));
    return max64(min64(sum, most), -most);
}

/* Equal for rows that PyTorch would merge into one. Valid until `scratch` changes. */
struct text op_row_key(const struct op_row *row, byte_vec *scratch);

/* Adds the rows and footers of `more`, and frees it. */
void op_table_merge(struct op_table *table, struct op_table *more);

void op_table_free(struct op_table *table);
void op_tables_free(op_table_vec *tables);
