/* Places gloo's and MPI's nonblocking sends and receives in time, once they are paired. */
#pragma once

#include "merger/matching.h"

/* Such a call starts when a thread waits for it, and its partner may have been done by then. Moves
 * it to where it mattered to the partner: its posting. The ranks must be on one clock. Returns
 * whether any moved, in which case the pairs no longer point at their calls. */
bool nonblocking_place(struct job *job, const struct matching *p2p);
