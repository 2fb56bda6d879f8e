/* Reads PyTorch profiler (Kineto) traces. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

/* Fills a summary whose only source is the trace. */
bool profiler_summarize(struct rank_summary *summary, string_vec *warnings, struct error *error);

bool profiler_stream(const struct trace_source *source, const struct event_sink *sink,
                     struct error *error);
