/* What pairing reveals about gloo's and MPI's sends and receives. The ranks must be on one clock.
 */
#pragma once

#include "merger/matching.h"

/* A nonblocking call starts when a thread waits for it, and its partner may have been done by then.
 * Moves such a call to where it mattered to the partner: its posting. Returns whether any moved, in
 * which case the pairs no longer point at their calls. */
bool messages_place_arrivals(struct job *job, const struct matching *p2p);

/* A wait for several messages does not tell which of them are done. Takes those out of the open
 * calls whose other end has completed. If the rank blocks on nothing else, it is stuck by itself,
 * and they stay with PROGRESS_FINISHED. `groups` is as for infer_peers_fill. */
void messages_close_delivered(struct job *job, size_t *const *groups);
