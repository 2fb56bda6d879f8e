/* What the category and name of a slice in a profiler trace say about it. */
#pragma once

#include "base/names.h"
#include "trace/event.h"
#include "trace/format/rank_format_comm.h"

#define STEP_PREFIX "ProfilerStep#"

struct name_info {
    enum event_role role;                   /* ROLE_CALL for any span about communication */
    const struct comm_kernel *communicates; /* or NULL; such a kernel has no role */
    bool launches_kernel, is_p2p_operator, is_python;
    uint32_t memo; /* as in struct trace_event */
};

enum category {
    CATEGORY_KERNEL,
    CATEGORY_COPY,
    CATEGORY_RUNTIME,
    CATEGORY_HOST,
    CATEGORY_PYTHON,
    CATEGORY_GPU_ANNOTATION,
    /* The next two are those of other tools' events. */
    CATEGORY_MPI,       /* a call that blocks, with the arguments of a collective's kernel */
    CATEGORY_UNMATCHED, /* it may wait for other ranks, but nothing tells for which */
    CATEGORY_OTHER,
    CATEGORY_COUNT
};

/* Names repeat, so each is classified once. All zeroes is empty. */
struct name_classifier {
    const struct comm_patterns *comm_kernels; /* the user's, or NULL */
    struct names names[CATEGORY_COUNT];
    VEC(uint32_t) places[CATEGORY_COUNT]; /* by name: in `infos` */
    VEC(struct name_info) infos;
};

/* One of `infos`; valid until the next call. */
struct name_info *profiler_names_classify(struct name_classifier *classifier,
                                          const struct trace_event *event);
void profiler_names_free(struct name_classifier *classifier);
