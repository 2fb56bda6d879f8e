/* Whether the ranks' work differs from step to step because its size does. */
#pragma once

#include "analysis/excess/measures.h"

enum size_evidence {
    SIZES_DO_NOT_EXPLAIN,
    SIZES_EXPLAIN,    /* work follows the number, grids or shapes of kernels or operators */
    FEW_KERNELS_VARY, /* while the rest keep their times, so it is the data and not the device */
    SIZES_UNKNOWN,
};

/* Both as ratios to the mean of the rank's stage in that step, less the rank's usual ratio. */
struct size_point {
    double size, work;
};
typedef VEC(struct size_point) size_point_vec;

struct size_fit {
    enum size_evidence evidence;
    double correlation;  /* of the logarithms; NAN without sizes that vary */
    double spread;       /* the standard deviation of the work's logarithm */
    double *unexplained; /* by rank index and judged step: the ratio that size does not explain */
    size_point_vec samples; /* a few hundred, to draw */
};

/* `left_out` is by rank index. */
struct size_fit size_fit_make(const struct measures *measures, const bool *left_out);
void size_fit_free(struct size_fit *fit);
