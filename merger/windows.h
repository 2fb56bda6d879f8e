/* A job on one clock, seen a window of steps at a time. A short run is one window that is always
 * there. docs/scale.md has the method. */
#pragma once

#include "merger/alignment.h"
#include "merger/survey.h"
#include "merger/window_warnings.h"

struct windows {
    struct job *job;
    /* Of a long run, this matches nothing, and the summaries hold only the run's end. */
    struct alignment run;
    bool is_literal; /* as in summary_needs */
    struct step_range steps;

    /* The rest is of long runs only. */
    VEC(struct window) list;
    struct survey survey;
    int64_t *earlier_progress; /* by rank index: as the files give it */
    struct alignment loaded;
    struct rank_summary *set_aside; /* the job's summaries, while a window has their place */
    unsigned provides;              /* likewise */
    size_t warnings_before;
    struct window_warnings warnings;
};

/* Aligns the job, and applies its --last. Adds to its warnings. */
void windows_make(struct windows *windows, struct job *job, bool is_literal);
void windows_free(struct windows *windows);

/* Applies --steps, as step_choice_apply does. A long run's windows then cover little else. */
bool windows_choose_steps(struct windows *windows, const struct step_range *steps,
                          struct error *error);

static inline bool windows_are_of_long_run(const struct windows *windows)
{
    return windows->job->store;
}

static inline size_t windows_count(const struct windows *windows)
{
    return windows_are_of_long_run(windows) ? windows->list.count : 1;
}

/* About how many steps fill a window of a long run. */
static inline size_t windows_steps_in_one(const struct windows *windows)
{
    const struct survey *survey = &windows->survey;
    return survey->period ? survey->in_window / survey->period : survey->in_window;
}

/* Whether a step that starts then belongs to that window. */
bool windows_own(const struct windows *windows, size_t index, int64_t time);

/* The job's summaries hold that window until windows_unload. The first time round, take them in
 * order. */
const struct alignment *windows_load(struct windows *windows, size_t index);
void windows_unload(struct windows *windows);

/* As windows_load, but only the series in those spans, in place of a window. They are not matched.
 */
void windows_load_spans(struct windows *windows, const interval_set *spans);
