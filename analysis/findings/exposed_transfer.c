/* Detects much time in transfers that no compute overlaps. */
#include "analysis/findings/finding.h"

#define MIN_TRANSFER_SHARE 0.20 /* of the judged time */

void exposed_transfer_detect(const struct detector_input *input, finding_vec *found)
{
    const struct judged *judged = input->judged;
    if (judged->transfer_share >= MIN_TRANSFER_SHARE)
        VEC_PUSH(*found, (struct finding){
                             .cost = (int64_t)(judged->transfer_share * (double)judged->time)});
}
