/* Nests the spans of the host's threads, and adds each one's own time to the totals. */
#pragma once

#include "trace/launches.h"
#include "trace/name_totals.h"

struct open_span;
typedef VEC(struct open_span) span_stack;

struct host_spans { /* all zeroes is empty */
    kept_event_vec list;
    VEC(enum event_role) roles; /* by name: ROLE_PAUSE, ROLE_LABEL or ROLE_NONE */
    VEC(span_stack) open;       /* by track: those that go on into the next stretch */
};

/* For ROLE_PAUSE and ROLE_LABEL. */
void host_spans_note_role(struct host_spans *spans, uint32_t name, enum event_role role);

void host_spans_sum(struct host_spans *spans, const struct stretch *stretch,
                    struct activity *activity, struct name_totals *totals);

void host_spans_free(struct host_spans *spans);
