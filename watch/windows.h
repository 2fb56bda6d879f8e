/* Cuts a run into windows of fresh steps as they arrive, and judges each. */
#pragma once

#include "watch/confirm.h"
#include "watch/look.h"
#include "watch/trend.h"

struct step_windows { /* all zeroes to start with */
    struct confirmer confirmer;
    struct trend trend;
    int64_t retry_span; /* the last try had too few steps; the next waits for this much time */
    size_t in_long, long_size; /* judged windows since the last long one, and their bytes */
    bool has_marks, has_judged;
    bool is_in_doubt;  /* the newest steps were enough, and yet inconclusive, or lack a rank */
    bool is_too_dense; /* judging all its steps would take more than CPU_SHARE */
    int64_t span;      /* of the last window */
};

/* Judges the next window if the files hold it. Returns whether it looked. */
bool step_windows_advance(struct step_windows *windows, struct watch_state *state,
                          const struct folder *folder, int64_t now);

/* For a run that has ended, or is looked at only once: takes what is left. */
void step_windows_finish(struct step_windows *windows, struct watch_state *state,
                         const struct folder *folder);

void step_windows_free(struct step_windows *windows, struct watch_state *state);
