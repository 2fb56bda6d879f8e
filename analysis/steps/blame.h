/* Charges each wait to the last arriver, or to the rank that kept that one waiting elsewhere. */
#pragma once

#include "analysis/steps/waits.h"

/* By rank index: the wait time that each caused. The sum equals that of all ranks' waits. Those in
 * a window's margin only explain later ones. The caller frees it. */
int64_t *blame_waits(const struct alignment *alignment, const arrival_vec *arrivals);
