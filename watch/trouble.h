/* Looks for a hang or a crash whenever a rank has stood still, or has ended. */
#pragma once

#include "watch/folder.h"
#include "watch/state.h"

/* Whether a look could find anything. It costs little while all ranks move. */
bool trouble_is_possible(const struct watch_state *state, const struct folder *folder,
                         int64_t hang_after);

/* Replaces the state's trouble, and tells of a hang that is new. */
void trouble_examine(struct watch_state *state, const struct folder *folder, int64_t hang_after);

/* The earliest time on the rank's clock that a later look may want. */
int64_t trouble_horizon(const struct watch_state *state, const struct recording *member,
                        int64_t hang_after);

void trouble_free(struct watch_trouble *trouble);
