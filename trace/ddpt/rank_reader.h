/* Reads the rank files that `ddptrace record` writes. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

/* Fills a summary whose only source is the recording. */
bool rank_file_summarize(struct rank_summary *summary, string_vec *warnings, struct error *error);

bool rank_file_stream(const struct trace_source *source, const struct event_sink *sink,
                      struct error *error);
