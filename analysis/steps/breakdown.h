/* Where each rank's time goes in each step. */
#pragma once

#include "analysis/steps/step_table.h"

/* A moment belongs to the first of these that applies. */
#define PARTS(X)                                                                                   \
    X(PART_COMPUTE, "compute")                                                                     \
    X(PART_WAIT, "exposed_wait")                                                                   \
    X(PART_TRANSFER, "exposed_transfer")                                                           \
    X(PART_UNMATCHED, "exposed_unmatched") /* wait or transfer; nothing tells which */             \
    X(PART_COPIES, "copies")                                                                       \
    X(PART_INPUT, "input")                                                                         \
    X(PART_IDLE, "idle")

enum part {
    PARTS(AS_ENUMERATOR) PART_COUNT
};

struct breakdown {
    int64_t parts[PART_COUNT]; /* they add up to the step */
    int64_t communication;     /* exposed or not */
    int calls, unmatched_calls;
};

/* Laid out like the table's spans. The caller frees it. */
struct breakdown *breakdown_make(const struct alignment *alignment, const struct step_table *table,
                                 const struct rank_waits *waits);

int64_t breakdown_length(const struct breakdown *breakdown);

/* The step less its exposed communication. */
int64_t breakdown_own_time(const struct breakdown *breakdown);

/* The share of the communication during which the rank computed; NAN if there is none. */
double breakdown_overlap(const struct breakdown *breakdown);

void breakdown_add(struct breakdown *sum, const struct breakdown *more);
void breakdown_divide(struct breakdown *sum, size_t count);

const char *part_name(enum part part);
