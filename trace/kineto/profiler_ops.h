/* Reads the events of a profiler trace that PyTorch makes its operator table from. */
#pragma once

#include "trace/kineto/profiler_reader.h"
#include "trace/op_events.h"

bool profiler_ops_read(const struct event_producer *producer, const struct trace_source *source,
                       struct op_events *events, string_vec *warnings, struct error *error);
