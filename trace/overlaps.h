/* The slices of a file that a JSON viewer would drop or nest wrongly if they were written as they
 * come. Events come in any order, so they must be known before the writing starts. */
#pragma once

#include "base/tasks/pack.h"
#include "trace/event.h"
#include "trace/nesting.h"

struct misfit {
    uint32_t extra_lane; /* as in struct slice */
    bool comes_early;    /* before a longer one with the same start, which must be written first */
};

struct misfits { /* all zeroes is not yet known */
    bool is_known;
    struct names keys;
    VEC(struct misfit) list;
};

struct slice_survey { /* all zeroes is empty */
    struct names lane_keys;
    VEC(slice_vec) lanes;
    uint64_t latest_key;
    slice_vec *latest;
};

/* Give it every event of the file, in order. */
void slice_survey_add(struct slice_survey *survey, const struct trace_event *event);
/* Frees the survey. */
struct misfits slice_survey_finish(struct slice_survey *survey);

/* Zeroes for an event that fits. A flow goes with the slice that starts when it does. */
struct misfit misfits_look_up(const struct misfits *misfits, uint64_t lane_key,
                              const struct trace_event *event);

void misfits_pack(struct pack *pack, struct misfits *misfits);
void misfits_free(struct misfits *misfits);
