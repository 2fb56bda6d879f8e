/* How near a rank's data loader is to its limit, from its workers' stacks. */
#pragma once

#include "analysis/steps/step_table.h"

/* The share of their time, over the judged steps, in which they fetch data. NAN with no samples. */
double loader_workers_busy(const struct job *job, const struct step_table *table, int rank_index);
