/* Why a rank is slow: the part of its step that exceeds its peers' the most. */
#pragma once

#include "analysis/excess/candidates.h"
#include "analysis/steps/profile.h"

#define CAUSES(X)                                                                                  \
    X(CAUSE_UNKNOWN, "unknown")                                                                    \
    X(CAUSE_INPUT, "input")                                                                        \
    X(CAUSE_COMPUTE, "compute")                                                                    \
    X(CAUSE_WORKLOAD, "workload")                                                                  \
    X(CAUSE_MEMCPY, "memcpy")                                                                      \
    X(CAUSE_HOST, "host")                                                                          \
    /* A straggler has none of the rest, which only findings have. */                              \
    X(CAUSE_GC, "gc")                                                                              \
    X(CAUSE_CHECKPOINT, "checkpoint")                                                              \
    X(CAUSE_CPU_CONTENTION, "cpu_contention")                                                      \
    X(CAUSE_THROTTLING, "throttling")                                                              \
    X(CAUSE_NETWORK, "network")                                                                    \
    X(CAUSE_SCHEDULE, "schedule")

enum cause {
    CAUSES(AS_ENUMERATOR) CAUSE_COUNT
};

#define CAUSE_DETAILS(X)                                                                           \
    X(DETAIL_NONE, NULL)                                                                           \
    X(HOST_GC, "garbage_collection")                                                               \
    X(HOST_PAUSE, "pause")                                                                         \
    X(HOST_OR_LOADER, "no_loader_seen")                                                            \
    X(HOST_SLOW, "slow_host") /* many operators take longer to launch */                           \
    X(BY_STACKS, "by_stacks") /* its times are then all of the rank's own */                       \
    X(WORK_MORE, "more")                                                                           \
    X(WORK_LARGER, "larger")                                                                       \
    X(COMPUTE_SIZES_UNKNOWN, "sizes_unknown")

enum cause_detail {
    CAUSE_DETAILS(AS_ENUMERATOR)
};

struct diagnosis {
    enum cause cause;
    enum cause_detail detail;
    int64_t own, peers;      /* the time of that kind in a late step */
    enum cause second_cause; /* at least half as large; CAUSE_UNKNOWN if there is none */
    int64_t second_excess;
    evidence_vec evidence; /* what differs most, first */
};

/* The other candidates are not used as peers. The caller frees the evidence. */
struct diagnosis cause_find(const struct step_set *set, const struct candidate *candidate,
                            const candidate_vec *candidates);

/* CAUSE_CHECKPOINT if the name with the most time says so, and otherwise `cause`. */
enum cause cause_of_pause(enum cause cause, const evidence_vec *evidence);

const char *cause_name(enum cause cause);
/* NULL for DETAIL_NONE. */
const char *cause_detail_name(enum cause_detail detail);
