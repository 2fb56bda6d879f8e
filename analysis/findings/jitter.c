/* Detects much waiting for late ranks where no rank is steadily slow. */
#include "analysis/findings/finding.h"

void jitter_detect(const struct detector_input *input, finding_vec *found)
{
    const struct judged *judged = input->judged;
    if (judged->skew_share >= NOTABLE_SKEW_SHARE &&
        !findings_first(input->earlier, FINDING_SLOW_RANK))
        VEC_PUSH(*found,
                 (struct finding){.cost = (int64_t)(judged->skew_share * (double)judged->time)});
}
