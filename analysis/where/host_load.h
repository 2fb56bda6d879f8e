/* Whether the machine, and not the code, explains one side's excess over the other. */
#pragma once

#include "analysis/where/side.h"

#define HOST_LOADS(X)                                                                              \
    X(LOAD_THROTTLING, "cgroup_throttling")                                                        \
    X(LOAD_RUN_QUEUE, "run_queue_delay")                                                           \
    X(LOAD_PAGING, "major_faults")                                                                 \
    X(LOAD_IO, "io_wait")

enum host_load_kind {
    HOST_LOADS(AS_ENUMERATOR) HOST_LOAD_COUNT
};

#define LOAD_JUDGEMENTS(X)                                                                         \
    X(LOAD_OPEN, "open")                                                                           \
    X(LOAD_RULED_OUT, "ruled_out")                                                                 \
    X(LOAD_EXPLAINS, "explains")

enum load_judgement {
    LOAD_JUDGEMENTS(AS_ENUMERATOR)
};

struct host_load {
    bool is_judged;
    struct load {
        double value[BOTH_SIDES]; /* per step: nanoseconds, or faults; NAN if not recorded */
        enum load_judgement judgement;
    } loads[HOST_LOAD_COUNT];
};

/* `excess` is the time in a step that is to be explained. */
struct host_load host_load_judge(const struct time_side sides[BOTH_SIDES], double excess);

/* The first that explains the excess, or HOST_LOAD_COUNT. */
enum host_load_kind host_load_cause(const struct host_load *load);

/* The worst of a side's hosts in its steps. */
struct network_load {
    const struct rank_summary *retransmitter, *with_errors; /* NULL if that is not recorded */
    double retransmitted;                                   /* a share of the TCP segments */
    double link_errors;
};

struct network_load network_load_of(const struct time_side *side);

const char *host_load_name(enum host_load_kind kind);
const char *load_judgement_name(enum load_judgement judgement);
