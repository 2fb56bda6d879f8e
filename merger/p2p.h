/* Pairs each send with its receive. A pair is stored as a collective of two members. The pairs from
 * one rank to another in one group form a channel, which is stored as a communicator.
 * docs/clocks.md has the method. */
#pragma once

#include "merger/clocks.h"

/* With no clocks yet, pass NULL: only what order and step numbers settle is paired. With clocks,
 * the summaries must be on the common one, and peers that they do not name are filled in. */
void p2p_find(struct matching *p2p, struct job *job, const struct rank_clock *clocks);

/* Call once. See merger/open_messages.h. */
void p2p_settle_open(struct job *job);
