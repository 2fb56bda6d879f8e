/* The views for a pipe or a file. */
#pragma once

#include <stdio.h>

#include "watch/state.h"

/* A line for each event, after the time of day. Warnings go to standard error. */
void lines_write_events(FILE *out, const struct watch_state *state);

/* One line with the report's fields, and `watch`. */
void lines_write_json(FILE *out, const struct watch_state *state);
