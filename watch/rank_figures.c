#include "watch/rank_figures.h"

#include <math.h>

#include "analysis/steps/blame.h"

/* The weight of the newest window, which keeps the map from twinkling. */
#define NEWEST_SHARE 0.5

static struct watch_rank *rank_at(struct watch_state *state, const struct look *look,
                                  size_t rank_index)
{
    return &state->ranks.items[look->members.items[rank_index]->identity.rank];
}

/* On the clock of the rank that arrived, which no new fit of the clocks moves. */
static bool is_new(const struct look *look, const struct arrival *arrival)
{
    size_t rank_index = (size_t)arrival_rank_index(arrival);
    return look_local_time(look, rank_index, arrival->time) >
           look->members.items[rank_index]->counted;
}

void rank_figures_add_waits(struct watch_state *state, const struct look *look, int64_t until)
{
    size_t count = look->members.count;
    arrival_vec arrivals = arrivals_in(&look->alignment, &(struct step_range){0});
    VEC_KEEP(arrival, arrivals, arrival->time <= until && is_new(look, arrival));
    struct rank_waits *waits = waits_by_rank(&arrivals, count);
    int64_t *caused = blame_waits(&look->alignment, &arrivals);
    for (size_t rank_index = 0; rank_index < count; rank_index++) {
        struct watch_rank *rank = rank_at(state, look, rank_index);
        struct recording *member = look->members.items[rank_index];
        rank->wait = min64(rank->wait + intervals_length(&waits[rank_index].wait), MAX_TIME);
        rank->caused_wait = min64(rank->caused_wait + caused[rank_index], MAX_TIME);
        member->counted =
            max64(member->counted, until == MAX_TIME ? recording_time(member)
                                                     : look_local_time(look, rank_index, until));
    }
    free(caused);
    waits_free(waits, count);
    VEC_FREE(arrivals);
}

void rank_figures_take_lateness(struct watch_state *state, const struct look *look)
{
    const struct analysis *analysis = &look->analysis;
    const struct step_table *table = &analysis->table;
    for (size_t rank_index = 0; rank_index < look->members.count; rank_index++) {
        double late = 0, time = 0;
        VEC_EACH (step, table->judged) {
            int64_t own = analysis->lateness[rank_index * table->steps.count + *step];
            late += own == UNKNOWN ? 0 : (double)own;
            time += own == UNKNOWN ? 0 : (double)table->steps.items[*step].length;
        }
        double *lateness = &rank_at(state, look, rank_index)->lateness;
        double share = time > 0 ? late / time : NAN;
        *lateness = isnan(*lateness) ? share : *lateness + NEWEST_SHARE * (share - *lateness);
    }
}
