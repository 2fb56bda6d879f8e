#include "trace/integrity.h"

#include "trace/summary.h"

/* Time that two steps share, or that lies between steps in the wrong order. */
static int64_t contradiction_of_steps(const struct rank_summary *summary)
{
    int64_t most = 0;
    for (size_t i = 1; i < summary->steps.count; i++) {
        const struct step *step = &summary->steps.items[i], *before = step - 1;
        if (step->number == before->number)
            continue;
        most = max64(most, before->end - step->start);
        /* A restart repeats a number; a step that is out of place does not. */
        bool is_misplaced = step->number < before->number;
        for (const struct step *earlier = before;
             is_misplaced && earlier >= summary->steps.items && before - earlier < 1000; earlier--)
            is_misplaced = earlier->number != step->number && step->number > 0;
        most = is_misplaced ? max64(most, step->end - before->start) : most;
    }
    return most;
}

/* One stream runs its kernels in turn and in the order of their launches. */
static int64_t contradiction_of_kernels(const struct rank_summary *summary)
{
    int64_t most = 0, reached = INT64_MIN, last_issue = INT64_MIN;
    VEC_EACH (work, summary->activity.work) {
        if (work->end < reached)
            most = max64(most, reached - work->end);
        /* A copy can be staged for long, by another thread. */
        if (work->issued != UNKNOWN && !work->is_copy) {
            last_issue = max64(last_issue, work->issued);
            most = max64(most, last_issue - work->issued);
        }
        reached = max64(reached, work->end);
    }
    return most;
}

/* A host that waits for its device does not run through whole steps meanwhile. */
static int64_t contradiction_of_waits(const struct rank_summary *summary)
{
    int64_t most = 0;
    VEC_EACH (wait, summary->activity.device_waits) {
        size_t next = VEC_PARTITION(step, summary->steps, step->start <= wait->start);
        if (next + 1 < summary->steps.count)
            most = max64(most, wait->end - summary->steps.items[next + 1].end);
    }
    return most;
}

static enum integrity integrity_by_losses(const struct losses *losses)
{
    enum integrity integrity = losses->fails_checksum || losses->unreadable_share > NEGLIGIBLE_SHARE
                                   ? FILE_UNUSABLE
                               : losses->has_gaps ? FILE_DAMAGED
                                                  : FILE_INTACT;
    for (enum slice_class kind = 0; kind < SLICE_CLASS_COUNT; kind++) {
        size_t untimed = losses->slices[kind].untimed;
        bool is_much = (double)untimed > NEGLIGIBLE_SHARE * (double)losses->slices[kind].all;
        enum integrity own = is_much && kind == SLICE_OF_STEP ? FILE_LACKS_STEPS
                             : is_much && untimed > 1         ? FILE_UNUSABLE
                             : untimed                        ? FILE_DAMAGED
                                                              : FILE_INTACT;
        integrity = integrity_worse(integrity, own);
    }
    return integrity;
}

/* Not the window, which a misplaced event stretches. */
static int64_t busy_time(const struct rank_summary *summary)
{
    int64_t time = 0;
    VEC_EACH (step, summary->steps)
        time = min64(time + (step->end - step->start), MAX_TIME);
    return time ? time : intervals_length(&summary->compute);
}

enum integrity integrity_of(const struct rank_summary *summary, const struct losses *losses,
                            string_vec *warnings)
{
    enum integrity integrity = integrity_by_losses(losses);
    int64_t contradiction =
        max64(contradiction_of_steps(summary),
              max64(contradiction_of_kernels(summary), contradiction_of_waits(summary)));
    if (contradiction <= OVERLAP_TOLERANCE)
        return integrity;
    WARN(
        warnings,
        "%s: its times contradict each other by %s: its clock was stepped back, or some are wrong.",
        summary_path(summary), format_duration(contradiction).text);
    if ((double)contradiction > NEGLIGIBLE_SHARE * (double)busy_time(summary))
        return FILE_UNUSABLE;
    return integrity_worse(integrity, FILE_DAMAGED);
}
