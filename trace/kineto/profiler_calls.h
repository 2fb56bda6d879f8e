/* Finds the collectives in a profiler trace. A kernel's name cannot be trusted, so each kernel is
 * followed to its launch call and on to the spans around that call. Events come in any order. */
#pragma once

#include "base/error.h"
#include "trace/kineto/profiler_groups.h"
#include "trace/stretch.h"

struct profiler_calls;

struct profiler_calls *profiler_calls_new(struct profiler_groups *groups);
void profiler_calls_shelve(struct profiler_calls *calls, struct shelf *shelf);

void profiler_calls_add_kernel(struct profiler_calls *calls, const struct trace_event *event);
void profiler_calls_add_launch(struct profiler_calls *calls, const struct trace_event *event);

/* Takes nccl:*, gloo:*, MPI_* and record_param_comms. */
void profiler_calls_add_host_span(struct profiler_calls *calls, const struct trace_event *event);

/* Takes c10d::send and c10d::recv_. */
void profiler_calls_add_p2p_operator(struct profiler_calls *calls, const struct trace_event *event);

/* Adds the calls of the stretch and its context, and their groups, to the summary. */
void profiler_calls_finish(struct profiler_calls *calls, const struct stretch *stretch);

/* If there are calls that cannot be timed. */
void profiler_calls_warn(const struct profiler_calls *calls, string_vec *warnings);

void profiler_calls_free(struct profiler_calls *calls);
