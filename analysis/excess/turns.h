/* A stage may have two ranks, so one of them can get all its pauses by chance. This tests a rank's
 * pauses against those of the whole pipeline. */
#pragma once

#include "analysis/excess/candidates.h"

/* Removes the candidates that pause no more than the ranks of other stages do. */
void turns_drop_candidates(candidate_vec *candidates, const struct measures *measures);
