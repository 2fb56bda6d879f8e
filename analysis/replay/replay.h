/* Predicts how much sooner the judged steps would end after a change. */
#pragma once

#include "analysis/replay/what_if.h"

struct prediction {
    double gain;       /* what the judged time would shrink by; it can be negative */
    double *by_step;   /* the same by judged step; the caller frees it */
    double host_limit; /* the most that the slowest host's own time allows */
};

/* A question that is likely to be asked again. */
struct known_answer {
    struct what_if what_if;
    struct named_ranks named;     /* NULLs if they do not matter */
    struct prediction prediction; /* its steps are NULL until it is known */
};

struct replay {
    const struct step_set *set;
    bool is_possible; /* see replay_is_possible */
    /* Set by replay_as_measured: some host time may be a wait that the trace does not show. */
    bool hosts_may_wait;
    window_vec windows;
    struct known_answer unchanged, last_by_edit;
};

/* Cheap: no graph is built before the first question. Borrows the set. */
void replay_init(struct replay *replay, const struct step_set *set);
void replay_free(struct replay *replay);

/* Whether enough of the job's communication is matched to replay how ranks wait for each other. */
bool replay_is_possible(const struct step_set *set);

/* Whether such gains may be reported. They can serve to compare ranks even if not. */
bool replay_can_predict(const struct replay *replay);

/* A long run's graph is built again for each call, so ask all questions at once. */
void replay_predict(struct replay *replay, const struct named_ranks *named,
                    const struct what_if *const *what_ifs, size_t count,
                    struct prediction *predictions);

/* From this many edits on, replay_predict_by_edit takes neighbouring ones together, and gives each
 * the figure for its batch. */
#define REPLAY_BATCHES_FROM 64

/* Sets `by_edit` to how much of the gain is lost if only that edit is left out, which is what its
 * rank would cost as the only fault. */
struct prediction replay_predict_by_edit(struct replay *replay, const struct named_ranks *named,
                                         const struct what_if *what_if, double *by_edit);

/* Replays the job with no change, and sets `error` to how much sooner than measured it ends.
 * Returns each host's own time, without its waits for the device. That is laid out like the set's
 * cells, with UNKNOWN where the trace does not show all of it, and the caller frees it. */
int64_t *replay_as_measured(struct replay *replay, double *error);
