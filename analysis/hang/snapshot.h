/* The rules that differ for a snapshot (IS_SNAPSHOT). It shows where each rank stood in its calls,
 * but neither for how long, nor whether the rank was working. Its open calls are oldest first. */
#pragma once

#include "analysis/hang/hang.h"

/* Whether any GPU is seen to have started an open call. Then the others have not been started. */
bool snapshot_shows_starts(const struct job *job);

/* A host runs ahead of its GPU, so most open calls only stand in line. Marks the members for which
 * that is so, and returns whether the call tells who waits for whom. */
bool snapshot_is_blocked(const struct stuck_search *search, struct stuck_call *call);

/* The status of a hang that has its calls and its blame. Turns culprits into leads where the
 * snapshot may show no more than a usual wait. */
enum hang_status snapshot_judge(struct hang *hang, struct job *job);
