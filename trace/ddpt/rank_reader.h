/* Reads the rank files that `ddptrace record` writes. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

/* Fills a digest whose only source is the recording. */
bool rank_file_digest(struct digest *digest, string_vec *warnings, struct error *error);

bool rank_file_stream(const struct trace_source *source, const struct event_sink *sink,
                      struct error *error);
