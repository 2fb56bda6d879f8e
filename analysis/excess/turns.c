#include "analysis/excess/turns.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

struct pause {
    double excess;
    size_t step; /* in the step table */
};
typedef VEC(struct pause) pause_vec;

static bool pauses(const struct candidate *candidate, size_t steps)
{
    return candidate->scope == PEERS_IN_STAGE && 2 * candidate->steps.count <= steps &&
           (candidate->timing.pattern == PATTERN_SCATTERED ||
            candidate->timing.pattern == PATTERN_EVERY);
}

/* Every excess of `least` or more over a stage's median, but for those of the steadily slow. */
static pause_vec find_pauses(const struct measures *measures, const bool *is_steady, double least)
{
    pause_vec all = {0};
    VEC_EACH (stage, measures->set->peers.groups[PEERS_IN_STAGE].members) {
        double *baseline = measure_baseline(measures, MEASURE_OWN, stage);
        VEC_EACH (rank_index, *stage) {
            for (size_t step = 0; !is_steady[*rank_index] && step < measures->steps; step++) {
                double excess =
                    measure_at(measures, MEASURE_OWN, *rank_index, step) - baseline[step];
                if (excess >= least)
                    VEC_PUSH(all, (struct pause){excess, measures->set->table->judged.items[step]});
            }
        }
        free(baseline);
    }
    return all;
}

/* Pauses in the candidate's own steps are its own, or shared, as when two ranks save together. */
static bool is_by_chance(const struct candidate *candidate, const pause_vec *all, double ranks)
{
    size_t own = candidate->steps.count, others = 0;
    VEC_EACH (pause, *all) {
        size_t place = VEC_PARTITION(step, candidate->steps, *step < pause->step);
        others += pause->excess >= (double)candidate->level &&
                  (place == own || candidate->steps.items[place] != pause->step);
    }
    return others &&
           ranks * exp(stats_log_binomial_tail(own, own + others, 1 / ranks)) > MAX_CHANCE_OF_TURNS;
}

void turns_drop_candidates(candidate_vec *candidates, const struct measures *measures)
{
    bool *is_steady = xcalloc(measures->ranks, sizeof *is_steady);
    double least = INFINITY;
    VEC_EACH (candidate, *candidates) {
        if (pauses(candidate, measures->steps))
            least = fmin(least, (double)candidate->level);
        else
            is_steady[candidate->rank_index] |= candidate->scope == PEERS_IN_STAGE;
    }
    pause_vec all = isinf(least) ? (pause_vec){0} : find_pauses(measures, is_steady, least);
    VEC_EACH (candidate, *candidates)
        if (pauses(candidate, measures->steps) &&
            is_by_chance(candidate, &all, (double)measures->ranks))
            VEC_FREE(candidate->steps);
    VEC_KEEP(candidate, *candidates, candidate->steps.count);
    VEC_FREE(all);
    free(is_steady);
}
