/* Reads the events for a file's operator table, whatever its format. */
#pragma once

#include "trace/op_events.h"

/* Set `events->grouping` first. Free the events even after a failure. */
bool op_events_read(struct op_events *events, const struct trace_source *source,
                    string_vec *warnings, struct error *error);
