/* Stands in for lost launch calls. A kernel's "External id" names the span that launched it.
 * Where it does not, NCCL's kernels still come in the order of their spans. */
#pragma once

#include "base/names.h"
#include "trace/event.h"
#include "trace/stretch.h"

struct owner_link {
    int64_t id;
    int64_t correlation; /* of a kernel or launch; 0 for a span */
    int64_t start, end;
    uint32_t thread; /* of a span: an index in `threads` */
};

typedef VEC(struct owner_link) link_vec;

struct launch_owners { /* all zeroes is empty */
    link_vec spans, kernels;
    link_vec launches, nccl_spans, nccl_kernels;
    struct names threads;
};

/* Each takes a slice that has a start and a duration. */
void launch_owners_add_span(struct launch_owners *owners, const struct trace_event *event);
void launch_owners_add_kernel(struct launch_owners *owners, const struct trace_event *event,
                              bool is_of_nccl);
void launch_owners_add_launch(struct launch_owners *owners, const struct trace_event *event);

void launch_owners_shelve(struct launch_owners *owners, struct shelf *shelf);

/* For each kernel that has no launch, passes on the part of its span that ends with the launch. */
void launch_owners_replace_lost(struct launch_owners *owners, const struct event_sink *sink);
void launch_owners_free(struct launch_owners *owners);
