/* Takes over the terminal on standard output for the screen, and gives it back. */
#pragma once

#include "watch/views/screen.h"

/* Whether standard output is a terminal that can be redrawn. */
bool terminal_is_usable(void);

void terminal_enter(void);
void terminal_draw(struct screen *screen, const struct watch_state *state);
/* Does nothing unless it was entered. It also runs at exit. */
void terminal_leave(void);
