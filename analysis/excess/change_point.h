/* Finds the step from which a series is higher than before. */
#pragma once

#include "base/stats.h"

struct change_point {
    size_t first;         /* of the higher values; 0 if there is no such change */
    double before, after; /* means, with outliers clipped */
};

/* The best split, if the rise there stands out from the noise on both sides. `step_length` scales
 * the limits on noise. */
struct change_point change_point_find(const double *values, size_t count, double step_length);
