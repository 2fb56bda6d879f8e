/* The events of one file that an operator table is made of. */
#pragma once

#include "trace/op_table.h"
#include "trace/summary.h"

enum op_kind {
    KIND_OPERATOR,
    KIND_LABEL, /* from record_function */
    KIND_RUNTIME,
    KIND_ASYNC,
    KIND_PYTHON,     /* no row, but a frame of the stacks inside it */
    KIND_LAUNCH,     /* no row; in a recorded run it only dates a kernel */
    KIND_COLLECTIVE, /* recorded, and timed on the device */
    KIND_DEVICE,
    KIND_DEVICE_LABEL,
    KIND_COUNT
};

#define NO_KIND KIND_COUNT
#define NO_TEXT_KEPT UINT32_MAX

struct op_event {
    int64_t start, end;
    int64_t external_id, correlation; /* or UNKNOWN */
    int64_t sequence; /* which ties a backward operator to its forward; or UNKNOWN */
    uint64_t track;
    uint32_t name, shapes, stack; /* in `texts`, as the contents of JSON strings */
    uint32_t calls;
    enum op_kind kind;
    bool is_backward;
};
typedef VEC(struct op_event) op_event_vec;

struct memory_record {
    int64_t time, cpu_bytes, device_bytes;
    bool is_failure;
};

struct op_grouping {
    bool by_shape;
    int stack_depth; /* 0 for no stacks */
};

struct op_events {
    struct op_grouping grouping;
    int rank, world_size;
    struct origin origin;
    int64_t time_base; /* from 0 to MAX_TIME; add it to compare the times of two files */
    struct names texts;
    op_event_vec host, device;
    VEC(struct memory_record) memory;
    VEC(struct step) steps;
};

/* By its category, as PyTorch's profiler names those. NO_KIND if it belongs in no table. */
enum op_kind op_kind_of(const struct trace_event *event);

/* The result is valid until the next is added. */
struct op_event *op_events_add(struct op_events *events, const struct trace_event *event,
                               enum op_kind kind, struct text name);
void op_events_free(struct op_events *events);
