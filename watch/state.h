/* What `watch` knows after a refresh. Every view and alert shows this and nothing else, so they all
 * agree. Times are nanoseconds, or UNKNOWN. */
#pragma once

#include <cJSON.h>

#include "analysis/analysis.h"

#define WATCH_STATUSES(X)                                                                          \
    X(WATCH_NO_JOB, "no_job")     /* the folder holds no rank file yet */                          \
    X(WATCH_STARTING, "starting") /* too few steps to judge */                                     \
    X(WATCH_RUNNING, "running")                                                                    \
    X(WATCH_SILENT, "silent")   /* some files have stopped growing, with no word of why */         \
    X(WATCH_WAITING, "waiting") /* for longer than a hang takes, but it is not shown to be one */  \
    X(WATCH_HUNG, "hung")                                                                          \
    X(WATCH_ENDED, "ended")

enum watch_status {
    WATCH_STATUSES(AS_ENUMERATOR)
};

struct watch_rank {
    char *host; /* NULL if it has no file yet, or that does not say */
    bool has_file, has_ended;
    bool is_late, is_silent;   /* its file has not grown for a moment, or for long */
    bool is_straggler;         /* by a confirmed finding */
    bool is_culprit;           /* of the hang */
    int64_t wait, caused_wait; /* totals of this run, which only rise */
    double lateness;           /* its recent own time beyond its peers', in steps; or NAN */
};

struct watch_straggler {
    int rank;
    cJSON *json; /* an entry of stragglers[] */
};

/* A confirmed finding, as it was last seen. */
struct watch_finding {
    enum finding_kind kind;
    int_vec ranks;
    int64_t gain; /* per step */
    double share; /* of the time */
    char *text;   /* a line with its title and gain, and then indented ones */
    cJSON *json;  /* an entry of findings[] */
    VEC(struct watch_straggler) stragglers;
    int topic;           /* tells it from the others; see confirm.c */
    size_t first_window; /* the number of the one that confirmed it */
};

typedef VEC(struct watch_finding) watch_finding_vec;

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

/* A hang, a wait that may become one, or a crash. All zeroes is none. */
struct watch_trouble {
    enum hang_status status;
    bool has_crashed;
    int64_t waited;
    int_vec culprits;
    char *text;  /* in lines, with the stacks */
    cJSON *json; /* holds the report's `hang`, `waiting` and `crash` */
};

/* The usual step of one window, or of several. */
struct trend_point {
    double step_time;
    double quick_time;        /* the lower quartile */
    double parts[PART_COUNT]; /* of the mean rank's step; zeroes if they are not known */
    int64_t step, wall_time;  /* of its first step; each may be UNKNOWN */
    size_t window;            /* the number of its last */
};
typedef VEC(struct trend_point) trend_point_vec;

struct watch_state {
    enum watch_status status;
    enum verdict verdict;
    char *run;         /* NULL with WATCH_NO_JOB */
    bool is_hung;      /* also once a hung job has been killed */
    int64_t step;      /* the number of the last that was judged; UNKNOWN without marks */
    int64_t step_time; /* the usual length of the newest steps */
    int64_t data_age;  /* since any file last grew */
    VEC(struct watch_rank) ranks;   /* by rank, for the whole world */
    watch_finding_vec findings;     /* largest gain first */
    VEC(struct watch_event) events; /* what changed in this refresh */

    struct watch_trouble trouble;
    trend_point_vec history; /* of the newest windows */
    size_t unconfirmed;      /* how many findings wait for more steps */
    int64_t skipped;         /* of the run's time, which was not judged to save the processor */
    cJSON *report;           /* of the newest window, with what is not confirmed; or NULL */
    char *doubt;             /* why the steps are inconclusive; or NULL */
};

/* Adds an event with the first line of `text`, which it takes over, and a copy of `json`. */
void state_tell(struct watch_state *state, enum watch_event_kind kind, char *text,
                const cJSON *json);
void state_forget_events(struct watch_state *state);

/* The status in a sentence; and the lines with which the views open. The caller frees each. */
char *state_describe_status(const struct watch_state *state);
char *state_describe(const struct watch_state *state);

void watch_finding_free(struct watch_finding *finding);

const char *watch_status_name(enum watch_status status);
const char *watch_event_name(enum watch_event_kind kind);
