#include "merger/step_choice.h"

#include <inttypes.h>

#include "merger/infer_steps.h"

struct inferred_steps {
    int64_vec ends;
    int64_t first;
};

static int64_t step_at(const struct inferred_steps *steps, int64_t time)
{
    size_t over = VEC_PARTITION(end, steps->ends, *end <= time);
    return over && over < steps->ends.count ? steps->first + (int64_t)over - 1 : UNKNOWN;
}

static void number_collectives(struct matching *matching, const struct inferred_steps *steps)
{
    VEC_EACH (collective, matching->collectives)
        collective->step =
            step_at(steps, collective->calls[collective_last_member(collective)]->start);
}

static void number_calls(const struct alignment *alignment, size_t rank_index, call_vec *calls,
                         const struct inferred_steps *steps)
{
    VEC_EACH (call, *calls) {
        const struct collective *collective = alignment_match_of(alignment, rank_index, call);
        call->step = collective ? collective->step : step_at(steps, call->start);
    }
}

static void mark_inferred_steps(struct alignment *alignment, const struct inferred_steps *steps)
{
    const int64_vec *ends = &steps->ends;
    alignment->marks_are_inferred = true;
    number_collectives(&alignment->matching, steps);
    number_collectives(&alignment->p2p, steps);
    VEC_EACH (summary, alignment->job->ranks) {
        size_t rank_index = summary - alignment->job->ranks.items;
        number_calls(alignment, rank_index, &summary->calls, steps);
        number_calls(alignment, rank_index, &summary->p2p, steps);
        summary->steps.count = 0;
        for (size_t i = 1; i < ends->count; i++)
            if (ends->items[i] > summary->window.start && ends->items[i - 1] < summary->window.end)
                VEC_PUSH(summary->steps, (struct step){steps->first + (int64_t)i - 1,
                                                       ends->items[i - 1], ends->items[i]});
    }
}

void step_choice_mark(struct alignment *alignment)
{
    if (!infer_steps_is_needed(alignment))
        return;
    struct inferred_steps steps = {infer_step_ends(alignment), infer_first_step(alignment)};
    if (steps.ends.count)
        mark_inferred_steps(alignment, &steps);
    VEC_FREE(steps.ends);
}

void step_choice_add(struct step_choice *choice, const struct rank_summary *summary)
{
    VEC_EACH (step, summary->steps) {
        interval_include(&choice->numbers, step->number);
        if (!step_range_has(&choice->range, step->number))
            continue;
        choice->first = step->start < choice->time.start ? step->number : choice->first;
        choice->time = interval_hull(choice->time, (struct interval){step->start, step->end});
    }
}

bool step_choice_check(const struct step_choice *choice, const struct job *job, bool are_inferred,
                       struct error *error)
{
    const char *path = summary_path(job->ranks.items);
    if (choice->time.start != INT64_MAX)
        return true;
    if (choice->numbers.start > choice->numbers.end)
        return FAIL(error, "--steps: %s and its peers have no step marks, and none can be inferred",
                    path);
    return FAIL(
        error, "--steps selects nothing: %s and its peers have %s %" PRId64 ":%" PRId64 "%s", path,
        are_inferred ? "no step marks, and the inferred steps are" : "steps", choice->numbers.start,
        choice->numbers.end, job->last ? " in the time that --last chose" : "");
}

bool step_choice_apply(struct alignment *alignment, const struct step_range *range,
                       struct error *error)
{
    if (!range->given)
        return true;
    struct step_choice choice = step_choice_start(range);
    step_choice_mark(alignment);
    VEC_EACH (summary, alignment->job->ranks)
        step_choice_add(&choice, summary);
    return step_choice_check(&choice, alignment->job, alignment->marks_are_inferred, error);
}
