/* Detects pipeline stages that have more work or input than the others. Its cost is the largest
 * excess of their ranks. A stage of one rank is a slow rank instead. */
#include "analysis/findings/finding.h"

void pipeline_stage_detect(const struct detector_input *input, finding_vec *found)
{
    const struct step_set *set = input->set;
    struct finding finding = {0};
    VEC_EACH (candidate, input->shortlist->in_heavy_stages) {
        if ((double)candidate->excess < CLEAR_SHARE * (double)set->time)
            continue;
        VEC_PUSH(finding.ranks, set->alignment->job->ranks.items[candidate->rank_index].rank);
        finding.cost = max64(finding.cost, candidate->excess);
    }
    if (finding.ranks.count)
        VEC_PUSH(*found, finding);
}
