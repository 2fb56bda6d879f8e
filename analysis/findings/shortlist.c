#include "analysis/findings/shortlist.h"

#include "analysis/findings/cause.h"

/* Returns whether any of those dropped was seen to arrive late. */
static bool drop_within_clock_error(candidate_vec *candidates)
{
    bool any_was_seen = false;
    VEC_EACH (candidate, *candidates) {
        any_was_seen |= !candidate->is_beyond_clock_error && !candidate->is_hidden;
        if (!candidate->is_beyond_clock_error)
            VEC_FREE(candidate->steps);
    }
    VEC_KEEP(candidate, *candidates, candidate->steps.count);
    return any_was_seen;
}

static bool is_in_heavy_stage(const struct step_set *set, const struct candidate *candidate,
                              const candidate_vec *candidates)
{
    if (candidate->scope != PEERS_IN_JOB ||
        peers_group(&set->peers, PEERS_IN_STAGE, candidate->rank_index)->count == 1)
        return false;
    struct diagnosis diagnosis = cause_find(set, candidate, candidates);
    evidence_free(&diagnosis.evidence);
    return diagnosis.cause == CAUSE_WORKLOAD || diagnosis.cause == CAUSE_INPUT;
}

void shortlist_make(struct shortlist *shortlist, struct replay *replay)
{
    const struct step_set *set = replay->set;
    candidate_vec all = {0};
    *shortlist = (struct shortlist){0};
    if (candidates_find(&all, set) && replay->is_possible) {
        int64_t *host_times = replay_host_times(replay, &shortlist->hosts_may_wait);
        candidates_find_on_hosts(&all, set, host_times);
        free(host_times);
    }
    shortlist->is_cut_by_clocks = drop_within_clock_error(&all);
    VEC_EACH (candidate, all) {
        if (is_in_heavy_stage(set, candidate, &all))
            VEC_PUSH(shortlist->in_heavy_stages, *candidate);
        else
            VEC_PUSH(shortlist->ranks, *candidate);
    }
    VEC_FREE(all);
}

void shortlist_free(struct shortlist *shortlist)
{
    candidates_free(&shortlist->ranks);
    candidates_free(&shortlist->in_heavy_stages);
}
