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

struct finding {
    const char *topic;
    enum grade grade;
    char *fact;
    const char *advice; /* may be NULL */
};

struct examination { /* set the first four; the rest starts as zeroes */
    const char *folder, *python;
    const struct record_config *config;
    struct placement placement;
    VEC(struct finding) findings;
    char *torch_cupti, *torch_nccl; /* the libraries that PyTorch loads, or NULL */
    bool has_gpu;
};

void examination_add(struct examination *examination, const char *topic, enum grade grade,
                     const char *advice, const char *format, ...)
    __attribute__((format(printf, 5, 6)));

/* Every rank must call it, at about the same time. Returns whether this rank's clock is its own. */
bool examine_clock(struct examination *examination);

void examine_installation(struct examination *examination);
void examine_folder(struct examination *examination);

/* PyTorch, the driver, NVML, CUPTI, NCCL and MPI. */
void examine_libraries(struct examination *examination);

void examination_free(struct examination *examination);
