/* What a rank did apart from communicating: the part of a summary that causes and replays need. */
#pragma once

#include "base/intervals.h"
#include "base/names.h"
#include "trace/event.h"
#include "trace/format/rank_format.h"

/* A kernel or copy. */
struct work {
    int64_t start, end;
    int64_t issued; /* when the host launched it, or UNKNOWN */
    bool is_copy;
};

#define TOTAL_KINDS(X)                                                                             \
    X(TOTAL_KERNEL, "kernel")                                                                      \
    X(TOTAL_COPY, "copy")                                                                          \
    X(TOTAL_OPERATOR, "operator") /* or a phase of a recorded step */                              \
    X(TOTAL_SPAN, "span")                                                                          \
    X(TOTAL_OFF_CPU, "off_cpu") /* the part of a phase in which its thread did not run */          \
    X(TOTAL_INPUT, "input")                                                                        \
    X(TOTAL_GC, "garbage_collection")                                                              \
    X(TOTAL_SYNC, "synchronisation") /* the host waits for the device */

enum total_kind {
    TOTAL_KINDS(AS_ENUMERATOR) TOTAL_KIND_COUNT
};

/* The events of one name in one step; or without steps, from one collective to the next. */
struct name_total {
    int64_t time;     /* on the host; any time within that step or segment */
    int64_t duration; /* for host spans, without the spans inside them */
    double log_size;  /* the sum over those that have a size */
    uint32_t name, count, sized;
};

/* The finest view of its compute that a rank's file gives. */
enum granularity {
    GRANULARITY_CALLS,
    GRANULARITY_PHASES,
    GRANULARITY_OPERATORS,
    GRANULARITY_KERNELS,
};

struct activity {
    enum granularity granularity;
    VEC(struct work) work; /* of the busiest stream, by start */
    interval_set copies, input, garbage_collection;
    interval_set device_waits;     /* the host waits for the device */
    struct names names;            /* each starts with a byte that holds its kind */
    VEC(struct name_total) totals; /* by time */
};

static inline bool activity_has_launches(const struct activity *activity)
{
    const size_t samples = 8, count = activity->work.count;
    size_t issued = 0;
    for (size_t i = 0; count && i < samples; i++)
        issued += activity->work.items[count - 1 - count * i / (2 * samples)].issued != UNKNOWN;
    return issued > samples / 4;
}

static inline enum total_kind activity_kind(const struct activity *activity, uint32_t name)
{
    return (enum total_kind)names_get(&activity->names, name).bytes[0];
}

/* As the contents of a JSON string. */
struct text activity_name(const struct activity *activity, uint32_t name);
uint32_t activity_intern(struct activity *activity, enum total_kind kind, struct text name);

void activity_free(struct activity *activity);

const char *total_kind_name(enum total_kind kind);
