/* Makes a summary's series from the events that were added to it: all at once, as summary_finish
 * does, or one stretch at a time. */
#pragma once

#include "trace/stretch.h"
#include "trace/summary.h"

/* Adds the lists that grow as a profiler trace's events are added. */
void summary_shelve(struct rank_summary *summary, struct shelf *shelf);

/* Leaves the stretch's series in the summary. Empty them before the next stretch is loaded. */
void summary_finish_stretch(struct rank_summary *summary, const struct stretch *stretch,
                            int64_t time_base);

/* Call once, after the last stretch. */
void summary_end(struct rank_summary *summary, int64_t time_base, string_vec *warnings);
