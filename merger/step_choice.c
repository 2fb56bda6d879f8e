#include "merger/step_choice.h"

#include <inttypes.h>

#include "merger/infer_steps.h"

static int64_t step_at(const int64_vec *ends, int64_t time)
{
    size_t over = VEC_PARTITION(end, *ends, *end <= time);
    return over && over < ends->count ? (int64_t)over : UNKNOWN;
}

static void number_collectives(struct matching *matching, const int64_vec *ends)
{
    VEC_EACH (collective, matching->collectives)
        collective->step =
            step_at(ends, collective->calls[collective_last_member(collective)]->start);
}

static void number_calls(const struct alignment *alignment, size_t rank_index, call_vec *calls,
                         const int64_vec *ends)
{
    VEC_EACH (call, *calls) {
        const struct collective *collective = alignment_match_of(alignment, rank_index, call);
        call->step = collective ? collective->step : step_at(ends, call->start);
    }
}

static void mark_inferred_steps(struct alignment *alignment, const int64_vec *ends)
{
    alignment->marks_are_inferred = true;
    number_collectives(&alignment->matching, ends);
    number_collectives(&alignment->p2p, ends);
    VEC_EACH (summary, alignment->job->ranks) {
        size_t rank_index = summary - alignment->job->ranks.items;
        number_calls(alignment, rank_index, &summary->calls, ends);
        number_calls(alignment, rank_index, &summary->p2p, ends);
        summary->steps.count = 0;
        for (size_t i = 1; i < ends->count; i++)
            if (ends->items[i] > summary->window.start && ends->items[i - 1] < summary->window.end)
                VEC_PUSH(summary->steps,
                         (struct step){(int64_t)i, ends->items[i - 1], ends->items[i]});
    }
}

bool step_choice_apply(struct alignment *alignment, const struct step_range *range,
                       struct error *error)
{
    if (!range->given)
        return true;
    int64_vec ends = infer_steps_is_needed(alignment) ? infer_step_ends(alignment) : (int64_vec){0};
    if (ends.count)
        mark_inferred_steps(alignment, &ends);
    VEC_FREE(ends);
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    VEC_EACH (summary, alignment->job->ranks) {
        VEC_EACH (step, summary->steps) {
            if (step_range_has(range, step->number))
                return true;
            lowest = min64(lowest, step->number);
            highest = max64(highest, step->number);
        }
    }
    const char *path = summary_path(alignment->job->ranks.items);
    if (lowest > highest)
        return FAIL(error, "--steps: %s and its peers have no step marks, and none can be inferred",
                    path);
    return FAIL(
        error, "--steps selects nothing: %s and its peers have %s %" PRId64 ":%" PRId64 "%s", path,
        alignment->marks_are_inferred ? "no step marks, and the inferred steps are" : "steps",
        lowest, highest, alignment->job->last ? " in the time that --last chose" : "");
}
