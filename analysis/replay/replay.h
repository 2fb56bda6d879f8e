/* Predicts how much sooner the judged steps would end after a change. */
#pragma once

#include "analysis/replay/what_if.h"

struct replay {
    const struct step_set *set;
    bool is_possible; /* see replay_is_possible */
    window_vec windows;
    /* The latest question and its answer, so that asking again costs nothing. */
    struct what_if latest;
    int64_t latest_gain;
};

/* Cheap: no graph is built before the first question. Borrows the set. */
void replay_init(struct replay *replay, const struct step_set *set);
void replay_free(struct replay *replay);

/* Whether enough of the job's communication is matched for a replay to mean anything. */
bool replay_is_possible(const struct step_set *set);

/* Whether its gains may be reported. They can serve to compare ranks even if not. */
bool replay_can_predict(const struct replay *replay);

/* What the judged time would shrink by. */
int64_t replay_gain(struct replay *replay, const struct what_if *what_if);

/* From this many edits on, replay_gain_by_edit takes neighbouring ones together, and gives each the
 * figure for its batch. */
#define REPLAY_BATCHES_FROM 64

/* Returns the same. Sets `by_edit` to how much of that gain is lost if only that edit is left out,
 * which is what its rank would cost as the only fault. */
int64_t replay_gain_by_edit(struct replay *replay, const struct what_if *what_if, int64_t *by_edit);

/* Each host's own time, without its waits for the device. Laid out like the set's cells; the
 * caller frees it. Sets `may_wait` if some of it may be a wait that the trace does not show. */
int64_t *replay_host_times(struct replay *replay, bool *may_wait);
