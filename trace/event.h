/* The one event model. Every reader turns its format into these. */
#pragma once

#include "base/numbers.h"
#include "base/text.h"

/* Times beyond the year 2096 are damage. The limit leaves room to add and subtract times. */
#define MAX_TIME (INT64_C(4000000000) * SECOND)
#define MAX_DURATION (INT64_C(366) * 24 * 3600 * SECOND)

/* What an event means to the analysis. */
enum event_role {
    ROLE_NONE,
    ROLE_DEVICE_COMPUTE,
    ROLE_HOST_COMPUTE,
    ROLE_HOST_STALL, /* the host does no model work: input, garbage collection, communication */
    ROLE_STEP,
};

#define EVENT_MAX_EXTRAS 16

/* All text is borrowed from the reader, and valid only while the sink has the event. */
struct trace_event {
    char phase; /* as in Chrome's trace format: 'X' slice, 'i' instant, 'M' metadata, ... */
    enum event_role role;
    struct text name, category;  /* contents of JSON strings, escapes as they are */
    struct text process, thread; /* what tells lanes apart within the file */
    struct text id;              /* of a flow or an asynchronous slice */
    struct text args;            /* a JSON value */
    int64_t start, duration;     /* nanoseconds from the file's time base, or UNKNOWN */
    int64_t step;                /* the number, for ROLE_STEP */
    size_t extra_count;          /* members that only a viewer cares about */
    struct {
        struct text key, value;
    } extras[EVENT_MAX_EXTRAS];
};

struct event_sink {
    void (*accept)(void *context, const struct trace_event *event);
    void *context;
};
