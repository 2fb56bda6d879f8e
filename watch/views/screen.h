/* The view for a terminal: one screen, drawn from its top left corner. */
#pragma once

#include <stdio.h>

#include "watch/state.h"

#define SCREEN_EVENTS 8

struct screen {
    int columns, rows;
    bool in_colour, in_unicode;
    string_vec events; /* the newest, oldest first */
};

/* Call once after each refresh. */
void screen_take_events(struct screen *screen, const struct watch_state *state);
void screen_draw(FILE *out, const struct screen *screen, const struct watch_state *state);
