/* The slices that a JSON viewer would drop or nest wrongly if they were written as they come.
 * Finding them takes a reading of its own, since events come in any order. */
#pragma once

#include "merger/rank_feed.h"

struct misfit {
    uint32_t extra_lane; /* as in struct slice */
    bool comes_early;    /* before a longer one with the same start, which must be written first */
};

struct misfits { /* all zeroes is none */
    struct names keys;
    VEC(struct misfit) list;
};

bool misfits_find(struct misfits *misfits, const struct rank_plan *plan, struct error *error);

/* Zeroes for an event that fits. A flow goes with the slice that starts when it does. */
struct misfit misfits_look_up(const struct misfits *misfits, uint64_t lane_key,
                              const struct placed *placed);

void misfits_free(struct misfits *misfits);
