/* Writes the ranks' events as one trace on the common clock. */
#pragma once

#include "base/output.h"
#include "merger/alignment.h"
#include "merger/timeline/rank_plan.h"

enum timeline_format {
    TIMELINE_JSON,
    TIMELINE_GZIP, /* of JSON, as one member */
    TIMELINE_PERFETTO,
};

struct timeline_selection {
    struct step_range asked_steps;
    struct interval window; /* for steps that have no marks; otherwise all time */
    int_vec ranks;          /* sorted; empty selects all */
    enum timeline_detail detail;
};

bool timeline_has_rank(const struct timeline_selection *selection, int rank);

/* Widens each rank's time to those of the marked steps that its summary holds, up to the end of
 * their last collective. */
void timeline_find_steps(struct interval *times, const struct job *job,
                         const struct step_range *range);

/* The time that is shown of each rank, by rank index. `step_times` is from the above, or NULL for
 * all steps. It may add to the job's warnings. The caller frees it. */
struct interval *timeline_spans(struct job *job, const struct timeline_selection *selection,
                                const struct interval *step_times);

struct timeline {
    enum timeline_format format;
    const struct timeline_selection *selection;
    const struct interval *spans;
    struct overlay *overlays; /* by rank index; timeline_write empties them */
    int64_t arrows;           /* the number of arrows in the overlays */
    int64_t size;             /* set by timeline_write: the bytes, before any gzip */
};

/* Reads the files again. Notes on repaired events are added to the job's warnings. */
bool timeline_write(struct timeline *timeline, struct output *output,
                    const struct alignment *alignment, struct error *error);
