/* Detects ranks that hold up the job steadily, or now and then. Those of one kind form one finding,
 * since slow ranks hide each other: fixing only one of two gains nothing. */
#include "analysis/findings/detector.h"

static bool detect(const struct detector_input *input, struct finding *finding, enum fault fault)
{
    straggler_list list = stragglers_with(input->stragglers, fault);
    if (list.count == 0)
        return false;
    finding->fix = stragglers_fix(input->measures, input->named, &list, &finding->gain);
    detector_take_stragglers(input, finding, list);
    return true;
}

bool slow_rank_detect(const struct detector_input *input, struct finding *finding)
{
    return detect(input, finding, FAULT_STEADY);
}

bool rank_stall_detect(const struct detector_input *input, struct finding *finding)
{
    if (!detect(input, finding, FAULT_PAUSES))
        return false;
    finding->count = (double)finding->stragglers.items[0]->candidate.timing.count;
    finding->cause = cause_of_pause(finding->cause, &finding->evidence);
    return true;
}
