/* What the category and name of a slice in a profiler trace say about it. */
#pragma once

#include "base/names.h"
#include "trace/event.h"
#include "trace/format/rank_format_comm.h"

#define STEP_PREFIX "ProfilerStep#"

struct meaning {
    enum event_role role;                   /* ROLE_CALL for any span about communication */
    const struct comm_kernel *communicates; /* or NULL; such a kernel has no role */
    bool launches_kernel;
    uint32_t memo; /* as in struct trace_event */
};

enum category {
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_RUNTIME,
    CATEGORY_HOST,
    CATEGORY_PYTHON,
    CATEGORY_GPU_ANNOTATION,
    CATEGORY_OTHER,
    CATEGORY_COUNT
};

/* Names repeat, so each is studied once. All zeroes is empty. */
struct glossary {
    const struct comm_patterns *comm_kernels; /* the user's, or NULL */
    struct names names[CATEGORY_COUNT];
    VEC(struct meaning) meanings[CATEGORY_COUNT];
};

/* Valid until the next call. */
struct meaning *glossary_look_up(struct glossary *glossary, const struct trace_event *event);
void glossary_free(struct glossary *glossary);
