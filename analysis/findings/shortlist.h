/* The ranks that are steadily slower than their peers. The search is costly, so it is made once for
 * all detectors. */
#pragma once

#include "analysis/findings/candidates.h"
#include "analysis/replay/replay.h"

/* A gain or an excess of this share of the time is clear even against other stages, or beside a
 * far slower rank. */
#define CLEAR_SHARE 0.035

struct shortlist {
    candidate_vec ranks; /* that may be at fault */
    /* Those that are slower only because their whole stage has more work or input. That comes from
     * how the model was partitioned, and is no rank's fault. */
    candidate_vec in_heavy_stages;
    bool hosts_may_wait;   /* some host time may be a wait that the trace does not show */
    bool is_cut_by_clocks; /* a rank that is seen late is left out, as the clocks may explain it */
};

void shortlist_make(struct shortlist *shortlist, struct replay *replay);
/* Keeps the flags. */
void shortlist_free(struct shortlist *shortlist);
