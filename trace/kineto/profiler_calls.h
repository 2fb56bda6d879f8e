/* Finds the collectives in a profiler trace. A kernel's name cannot be trusted, so each kernel is
 * followed to its launch call and on to the spans around that call. Events come in any order. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

struct profiler_calls;

struct profiler_calls *profiler_calls_new(struct rank_summary *summary);
void profiler_calls_add_kernel(struct profiler_calls *calls, const struct trace_event *event);
void profiler_calls_add_launch(struct profiler_calls *calls, const struct trace_event *event);

/* Takes nccl:*, gloo:* and record_param_comms. */
void profiler_calls_add_host_span(struct profiler_calls *calls, const struct trace_event *event);

/* Takes c10d::send and c10d::recv_. */
void profiler_calls_add_p2p_operator(struct profiler_calls *calls, const struct trace_event *event);

/* Takes distributedInfo's pg_config. */
void profiler_calls_set_groups(struct profiler_calls *calls, struct text config);

/* Adds the groups of pg_config too that make no call, as other kernels may run among them. */
void profiler_calls_add_idle_groups(struct profiler_calls *calls);

/* Adds the calls and their groups to the summary. */
bool profiler_calls_finish(struct profiler_calls *calls, string_vec *warnings, struct error *error);

/* The names of threads and groups that it keeps. */
const struct names *profiler_calls_texts(const struct profiler_calls *calls);

void profiler_calls_free(struct profiler_calls *calls);
