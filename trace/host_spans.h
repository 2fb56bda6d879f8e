/* Nests the spans of the host's threads, and adds each one's own time to the totals. */
#pragma once

#include "trace/launches.h"
#include "trace/name_totals.h"

struct host_span {
    int64_t start, end;
    uint32_t track, name;
    float log_size;          /* 0 if unknown */
    uint32_t off_cpu_plus_1; /* few have one, so it is kept apart */
};

struct open_span;
typedef VEC(struct open_span) span_stack;

struct host_spans { /* all zeroes is empty */
    VEC(struct host_span) list;
    int64_vec off_cpu;
    VEC(enum event_role) roles; /* by name: ROLE_PAUSE, ROLE_LABEL or ROLE_NONE */
    VEC(span_stack) open;       /* by track: those that go on into the next stretch */
};

/* A list that outgrows this goes to huge pages at once, as each small one is a fault. */
#define HOST_SPANS_FEW (16 << 10)
#define HOST_SPANS_MANY (384 << 10)

/* A new one, to be filled in. */
static inline struct host_span *host_spans_add(struct host_spans *spans)
{
    if (spans->list.count == HOST_SPANS_FEW)
        VEC_RESERVE(spans->list, HOST_SPANS_MANY);
    return VEC_ADD(spans->list);
}

/* For ROLE_PAUSE and ROLE_LABEL. */
void host_spans_note_role(struct host_spans *spans, uint32_t name, enum event_role role);

void host_spans_sum(struct host_spans *spans, size_t tracks, const struct stretch *stretch,
                    struct activity *activity, struct name_totals *totals);

void host_spans_free(struct host_spans *spans);
