/* What a window adds to each rank's figures in the state. */
#pragma once

#include "watch/look.h"
#include "watch/state.h"

/* Adds the waits for the arrivals up to that time which no earlier look has counted. */
void rank_figures_add_waits(struct watch_state *state, const struct look *look, int64_t until);

void rank_figures_take_lateness(struct watch_state *state, const struct look *look);
