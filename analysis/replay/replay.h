/* Runs the job again, on paper, with some ranks behaving like their peers. */
#pragma once

#include "analysis/findings/candidates.h"
#include "analysis/replay/window.h"

/* Whether enough of the job's communication is matched for a replay to mean anything. */
bool replay_is_possible(const struct step_set *set);

/* What each rank's host took over its own work, laid out like the trial's cells. Free it.
 * Sets `doubtful` if some of that may have been a wait that the trace does not show. */
int64_t *replay_host_times(const struct step_set *set, window_vec *windows, bool *doubtful);

/* Returns what the judged time would shrink by with every suspect repaired, and sets each one's
 * gain: what it would add to that job on its own. */
int64_t replay_weigh(const struct step_set *set, window_vec *windows, candidate_vec *candidates);
