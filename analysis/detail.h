/* Gets at the events behind an analysis. Those of a long run must be loaded again. */
#pragma once

#include "analysis/analysis.h"

/* Gets an analysis with the figures of single steps, as from analysis_of_steps, and their events.
 * For a short run that is the analysis itself. */
typedef void detail_visitor(const struct analysis *part, void *context);

/* Visits, in order, the windows that hold those entries of the step table; or with NULL, all. */
void detail_visit(const struct analysis *analysis, const index_vec *entries, detail_visitor *visit,
                  void *context);

/* The step of the part whose spans an entry of the analysis' table has, or NO_STEP. */
size_t detail_step_of(const struct analysis *part, const struct analysis *analysis, size_t entry);

/* An even choice of those entries, of which `shares` can be loaded together. The caller frees it.
 */
index_vec detail_choose(const struct analysis *analysis, const index_vec *entries, size_t shares);

/* Puts the events of those entries into the job's summaries, unmatched, until detail_unload. */
void detail_load(const struct analysis *analysis, const index_vec *entries);
void detail_unload(const struct analysis *analysis);
