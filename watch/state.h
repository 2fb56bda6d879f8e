/* What `watch` knows after a refresh. Every view and alert shows this and nothing else, so they all
 * agree. Times are nanoseconds, or UNKNOWN. */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

#define WATCH_STATUSES(X)                                                                          \
    X(WATCH_NO_JOB, "no_job")     /* the folder holds no rank file yet */                          \
    X(WATCH_STARTING, "starting") /* too few steps to judge */                                     \
    X(WATCH_RUNNING, "running")                                                                    \
    X(WATCH_SILENT, "silent") /* some files have stopped growing, with no word of why */           \
    X(WATCH_HUNG, "hung")                                                                          \
    X(WATCH_ENDED, "ended")

enum watch_status {
    WATCH_STATUSES(AS_ENUMERATOR)
};

struct watch_rank {
    char *host; /* NULL if it has no file yet, or that does not say */
    bool has_file, has_ended, is_silent;
    bool is_straggler;         /* by a confirmed finding */
    bool is_culprit;           /* of the hang */
    int64_t wait, caused_wait; /* totals of this run, which only rise */
    double lateness;           /* its recent own time beyond its peers', in steps; or NAN */
};

/* A confirmed finding, as it was last seen. */
struct watch_finding {
    enum finding_kind kind;
    int_vec ranks;
    int64_t gain; /* per step */
    double share; /* of the time */
    char *text;   /* a line with its title and gain, and then indented ones */
    cJSON *json;  /* an entry of findings[] */
};

#define WATCH_EVENTS(X)                                                                            \
    X(EVENT_RUN, "run") /* the first, or a restart; the totals start again */                      \
    X(EVENT_STATUS, "status")                                                                      \
    X(EVENT_FINDING, "finding") /* it is new, or names another rank too */                         \
    X(EVENT_CLEARED, "cleared")                                                                    \
    X(EVENT_HANG, "hang")                                                                          \
    X(EVENT_CRASH, "crash")                                                                        \
    X(EVENT_WARNING, "warning")

enum watch_event_kind {
    WATCH_EVENTS(AS_ENUMERATOR)
};

struct watch_event {
    enum watch_event_kind kind;
    char *text;  /* one line */
    cJSON *json; /* the report's entry for a finding, a hang or a crash; otherwise NULL */
};

struct watch_state {
    enum watch_status status;
    enum verdict verdict;
    char *run;         /* NULL with WATCH_NO_JOB */
    bool is_hung;      /* also once a hung job has been killed */
    int64_t step;      /* the number of the last that was judged; UNKNOWN without marks */
    int64_t step_time; /* the mean of the newest steps */
    int64_t data_age;  /* since any file last grew */
    VEC(struct watch_rank) ranks;       /* by rank, for the whole world */
    VEC(struct watch_finding) findings; /* largest gain first */
    VEC(struct watch_event) events;     /* what changed in this refresh */
};
