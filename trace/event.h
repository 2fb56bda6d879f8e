/* The one event model. Every reader turns its format into these. */
#pragma once

#include "base/intervals.h"
#include "base/numbers.h"
#include "base/text.h"

/* Times beyond the year 2096 are damage. The limit leaves room to add and subtract times. */
#define MAX_TIME (INT64_C(4000000000) * SECOND)
#define MAX_DURATION (INT64_C(366) * 24 * 3600 * SECOND)

/* The plausible times of one file. They are needed if some of its events lie far from the rest. */
struct time_bounds {
    struct interval starts;
    int64_t last_end;
    bool zero_is_missing, is_needed;
};

/* What an event means to the analysis. */
enum event_role {
    ROLE_NONE,
    ROLE_KERNEL,
    ROLE_DEVICE_BUSY, /* kernels that are not told apart */
    ROLE_DEVICE_COPY,
    ROLE_LAUNCH,      /* the call that asks for a kernel or a copy */
    ROLE_DEVICE_WAIT, /* the host waits for the device */
    ROLE_OPERATOR,
    ROLE_PHASE,
    ROLE_INPUT,
    ROLE_GC,
    ROLE_BLOCKED, /* the thread that computes waits for communication */
    ROLE_CALL,    /* communication, on a thread that may not be that one */
    ROLE_SPAN,    /* anything else on the host */
    ROLE_PAUSE,   /* a checkpoint or the like, which all that runs inside it is part of */
    ROLE_LABEL,   /* the script's own name for some time, which stays its phase's time too */
    ROLE_STEP,
};

static inline bool role_is_on_device(enum event_role role)
{
    return role >= ROLE_KERNEL && role <= ROLE_DEVICE_COPY;
}

static inline bool phase_is_of_flow(char phase)
{
    return phase == 's' || phase == 't' || phase == 'f';
}

#define EVENT_MAX_EXTRAS 16

/* All text is borrowed from the reader, and valid only while the sink has the event. */
struct trace_event {
    char phase; /* as in Chrome's trace format: 'X' slice, 'i' instant, 'M' metadata, ... */
    enum event_role role;
    struct text name, category;  /* contents of JSON strings, escapes as they are */
    struct text process, thread; /* together they name a track within the file */
    uint64_t track_key;          /* of those two, if the reader has it at hand; or 0 */
    struct text id;              /* of a flow or an asynchronous slice */
    struct text args;            /* a JSON value */
    int64_t start, duration;     /* nanoseconds from the file's time base, or UNKNOWN */
    int64_t step;                /* the number, for ROLE_STEP */
    /* For the first pass, in events that have a role. Each is 0 if it is not known. */
    uint64_t track;      /* equal within a thread or stream */
    int64_t correlation; /* ties a kernel or a copy to its launch */
    int64_t off_cpu;     /* how long the thread did not run */
    float log_size; /* of the threads in a grid, the bytes of a copy, or an operator's inputs */
    /* If set, a cache for an id of this name and role. It holds 0 at first. */
    uint32_t *name_memo;

    /* If set, all the text is strict JSON, and this index holds it. */
    const struct json_index *index;
    bool args_are_flat; /* then: they are an object that holds no other */

    size_t extra_count; /* members that only a viewer cares about */
    struct {
        struct text key, value;
    } extras[EVENT_MAX_EXTRAS];
};

/* Equal within a thread or stream of one file. */
static inline uint64_t event_track_key(const struct trace_event *event)
{
    return event->track_key ? event->track_key
                            : text_hash(event->thread, text_hash(event->process, 0));
}

struct event_sink {
    void (*accept)(void *context, const struct trace_event *event);
    void *context;
};
