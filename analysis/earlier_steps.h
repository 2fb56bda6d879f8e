/* The part of a long run of which only the recorder's summary is left. Times are nanoseconds. */
#pragma once

#include "trace/load/job.h"

/* Means of a step; or of a call, in a run that marks no steps. */
struct step_means {
    int64_t length;
    int64_t in_calls; /* or UNKNOWN */
    int64_t input, gc, paused;
};

struct earlier_period {
    int64_t first_step, count; /* the step is UNKNOWN in a run with none */
    int64_t start;             /* since 1970 */
    struct step_means means;
    int64_t longest, longest_step;
};

#define EARLIER_KINDS(X) X(EARLIER_SLOWDOWN, "slowdown") X(EARLIER_STALL, "stall")
#define EARLIER_CAUSES(X)                                                                          \
    X(EARLIER_UNEXPLAINED, NULL)                                                                   \
    X(EARLIER_INPUT, "input")                                                                      \
    X(EARLIER_GC, "gc")                                                                            \
    X(EARLIER_PAUSE, "pause")                                                                      \
    X(EARLIER_CALLS, "communication")

struct earlier_event {
    enum earlier_kind {
        EARLIER_KINDS(AS_ENUMERATOR)
    } kind;
    enum earlier_cause {
        EARLIER_CAUSES(AS_ENUMERATOR)
    } cause;
    int64_t first_step, last_step; /* UNKNOWN in a run with none */
    int64_t start, end;
    int64_t step, lost; /* how long a step took; and all of them beyond the usual */
    bool lasts;         /* a slowdown that has not ended */
    size_t others;      /* lesser ones of its kind, which are not listed */
    int_vec ranks;      /* those that did not wait longer while the others did */
};

struct earlier_steps { /* all zeroes if nothing was deleted */
    bool of_steps;
    /* What every rank still has records of. The steps are UNKNOWN in a run with none. */
    int64_t detail_start, first_detailed_step, last_step;
    int64_t start, end;                 /* of the summary, which reaches into the detail */
    VEC(struct earlier_period) periods; /* of the rank whose summary reaches furthest */
    int64_t usual_step;                 /* the best pace that it kept up; or UNKNOWN */
    VEC(struct earlier_event) events;   /* one that lasts, then by time lost */
};

struct analysis;

/* Compares with the ranks' mean steps in the detail. Finds nothing if steps were chosen. */
struct earlier_steps earlier_steps_find(const struct analysis *analysis);

/* The slowdown that has not ended, or NULL. */
static inline const struct earlier_event *earlier_steps_lasting(const struct earlier_steps *earlier)
{
    return earlier->events.count && earlier->events.items->lasts ? earlier->events.items : NULL;
}

void earlier_steps_free(struct earlier_steps *earlier);
