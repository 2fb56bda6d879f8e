/* Finds the one arrival so late that a report's `stall` gives it, whatever the findings are. */
#pragma once

#include "analysis/steps/step_set.h"

struct stall {
    struct arrival arrival; /* its collective is NULL if there is none */
    int64_t wait;           /* the longest in that collective */
};

struct stall stall_find(const struct step_set *set);
