/* Reads PyTorch profiler (Kineto) traces. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

/* Fills a digest whose only source is the trace. */
bool profiler_digest(struct digest *digest, string_vec *warnings, struct error *error);

bool profiler_stream(const struct trace_source *source, const struct event_sink *sink,
                     struct error *error);
