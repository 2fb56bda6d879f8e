/* Bounds the lists of a summary that grow with the run, and are needed whole. */
#pragma once

#include "trace/summary.h"

/* If they take over an eighth of `room`: keeps the recent ones, and the best of each earlier
 * stretch. */
void thin_probes(struct rank_summary *summary, size_t room);

/* Leaves them the sparser the older they are. No gap that this makes can pass for a hang. */
void thin_work_ends(struct final_state *final);
