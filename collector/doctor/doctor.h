/* Finds out what `ddptrace record` would capture on this machine. */
#pragma once

#include "base/memory.h"
#include "collector/config/config.h"
#include "collector/config/placement.h"

#define GRADES(X)                                                                                  \
    X(GRADE_OK, "ok")                                                                              \
    X(GRADE_PARTLY, "partly")                                                                      \
    X(GRADE_NONE, "none") /* which may be as it should, as on a machine with no GPU */             \
    X(GRADE_BROKEN, "broken")

enum grade {
    GRADES(AS_ENUMERATOR)
};

struct check_result {
    const char *topic;
    enum grade grade;
    char *fact;
    const char *advice; /* may be NULL */
};

struct doctor { /* set the first four; the rest starts as zeroes */
    const char *folder, *python;
    const struct record_config *config;
    struct placement placement;
    VEC(struct check_result) results;
    char *torch_cupti, *torch_nccl; /* the libraries that PyTorch loads, or NULL */
    bool has_gpu;
};

void doctor_add(struct doctor *doctor, const char *topic, enum grade grade, const char *advice,
                const char *format, ...) __attribute__((format(printf, 5, 6)));

/* Every rank must call it, at about the same time. Returns whether this rank's clock is its own. */
bool doctor_check_clock(struct doctor *doctor);

void doctor_check_installation(struct doctor *doctor);
void doctor_check_folder(struct doctor *doctor);

/* Reads the stack of a process that it starts for the purpose. */
void doctor_check_stacks(struct doctor *doctor);

/* PyTorch, the driver, NVML, CUPTI, NCCL and MPI. */
void doctor_check_libraries(struct doctor *doctor);

void doctor_free(struct doctor *doctor);
