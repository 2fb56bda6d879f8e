/* One look at a run: a job made of its ranks' recent records, on one clock. */
#pragma once

#include "analysis/analysis.h"
#include "watch/folder.h"

struct look {
    struct job job;
    struct alignment alignment;
    struct analysis analysis;
    recording_list members; /* by rank index */
    size_t size;            /* of its series, in bytes */
};

/* Adds what ends after `since` on that rank's clock. Add them by rank, to all zeroes. */
void look_add(struct look *look, struct recording *member, int64_t since);

/* Each of these fills in the analysis, or returns false if the ranks make no job. */

/* Judges the steps that every rank's file holds in full, and looks for no hang. */
bool look_at_steps(struct look *look, const struct folder *folder);

/* Finds only a hang or a crash. */
bool look_at_end(struct look *look, const struct folder *folder, int64_t hang_after,
                 int64_t step_time);

/* A time of the common clock on that rank's own. */
int64_t look_local_time(const struct look *look, size_t rank_index, int64_t time);

void look_free(struct look *look);
