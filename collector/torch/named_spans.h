/* The script's own spans, and the names that records refer to. Python's lock guards the state. */
#pragma once

#include <stdint.h>

#define MOST_SPAN_NAMES 4096

/* Returns the name's id, or 0 if there is no room for it. */
int named_spans_define(const char *name);

/* Call before a record that has that id. */
void named_spans_announce(int id);

/* Spans of one thread need not end in order. */
void named_span_begin(int id);
void named_span_end(int id);

/* Records the first spans that ended before the process joined. */
void named_spans_emit_early(void);
