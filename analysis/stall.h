/* Finds the one arrival that a report's `stall` gives. */
#pragma once

#include "analysis/steps/step_set.h"

struct stall {
    struct arrival arrival; /* its collective is NULL if there is none */
    int64_t wait;           /* the longest in that collective */
};

/* One that passes SHORTEST_STALL, STALL_STEPS and STALL_SHARE, whatever the findings are. */
struct stall stall_find(const struct step_set *set);

/* The longest wait for that rank, however short. */
struct stall stall_of_rank(const struct step_set *set, int rank_index);
