#include "analysis/excess/judged.h"

#include <math.h>

#include "analysis/excess/measures.h"

struct judged judged_measure(const struct step_set *set, const bool *takes_part)
{
    const struct step_table *table = set->table;
    double wait = 0, transfer = 0, time = 0;
    for (size_t rank_index = 0; rank_index < set->alignment->job->ranks.count; rank_index++) {
        if (!takes_part[rank_index])
            continue;
        struct breakdown mean = step_set_mean_step(set, rank_index);
        wait += (double)mean.parts[PART_WAIT];
        transfer += (double)mean.parts[PART_TRANSFER];
        time += (double)breakdown_length(&mean);
    }
    size_t steps = table->source == STEPS_NONE ? 0 : table->judged.count;
    struct judged judged = {.time = set->time,
                            .step_time = steps ? set->time / (int64_t)steps : UNKNOWN,
                            .steps = steps,
                            .warm_up_steps = table->warm_up,
                            .collectives = set->arrivals.count,
                            .slices = set->slice_count,
                            .slices_are_steps = set->slices_are_steps,
                            .is_pipeline = set->peers.is_pipeline,
                            .wait_share = wait / fmax(time, 1),
                            .transfer_share = transfer / fmax(time, 1)};
    /* The stages of a pipeline wait for each other by design. */
    struct measures measures = measures_make(set, NULL);
    judged.skew_share =
        judged.is_pipeline
            ? fmin(measure_loss_by_turns(&measures) / (double)set->time, judged.wait_share)
            : judged.wait_share;
    return judged;
}
