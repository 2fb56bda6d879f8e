#include "trace/integrity.h"

#include "trace/summary.h"

#define STEPS_LOOKED_BACK 1000

/* Time that two steps share, or that lies between steps in the wrong order. */
static int64_t contradiction_of_steps(const struct time_check *check, size_t first)
{
    int64_t most = 0;
    for (size_t i = first ? first : 1; i < check->steps.count; i++) {
        const struct step *step = &check->steps.items[i], *before = step - 1;
        if (step->number == before->number)
            continue;
        most = max64(most, before->end - step->start);
        /* A restart repeats a number; a step that is out of place does not. */
        bool is_misplaced = step->number < before->number;
        for (const struct step *earlier = before;
             is_misplaced && earlier >= check->steps.items && before - earlier < STEPS_LOOKED_BACK;
             earlier--)
            is_misplaced = earlier->number != step->number && step->number > 0;
        most = is_misplaced ? max64(most, step->end - before->start) : most;
    }
    return most;
}

/* One stream runs its kernels in turn and in the order of their launches. */
static int64_t contradiction_of_kernels(struct time_check *check, const struct activity *activity)
{
    int64_t most = 0;
    VEC_EACH (work, activity->work) {
        if (work->end < check->last_end)
            most = max64(most, check->last_end - work->end);
        /* A copy can be staged for long, by another thread. */
        if (work->issued != UNKNOWN && !work->is_copy) {
            check->last_issue = max64(check->last_issue, work->issued);
            most = max64(most, check->last_issue - work->issued);
        }
        check->last_end = max64(check->last_end, work->end);
    }
    return most;
}

/* A host that waits for its device does not run through whole steps meanwhile. */
static int64_t contradiction_of_waits(struct time_check *check, const struct activity *activity)
{
    int64_t most = 0;
    VEC_EACH (wait, activity->device_waits) {
        /* A wait that goes on from the stretch before comes in two parts. */
        int64_t start = wait->start == check->last_wait.end ? check->last_wait.start : wait->start;
        size_t next = VEC_PARTITION(step, check->steps, step->start <= start);
        if (next + 1 < check->steps.count)
            most = max64(most, wait->end - check->steps.items[next + 1].end);
        check->last_wait = (struct interval){start, wait->end};
    }
    return most;
}

void time_check_add(struct time_check *check, const struct rank_summary *summary)
{
    size_t earlier = check->steps.count;
    if (earlier > STEPS_LOOKED_BACK) {
        memmove(check->steps.items, check->steps.items + earlier - STEPS_LOOKED_BACK,
                STEPS_LOOKED_BACK * sizeof *check->steps.items);
        earlier = check->steps.count = STEPS_LOOKED_BACK;
    }
    VEC_EACH (step, summary->steps) {
        VEC_PUSH(check->steps, *step);
        check->step_time = min64(check->step_time + (step->end - step->start), MAX_TIME);
    }
    check->compute_time += intervals_length(&summary->compute);
    check->contradiction =
        max64(max64(check->contradiction, contradiction_of_steps(check, earlier)),
              max64(contradiction_of_kernels(check, &summary->activity),
                    contradiction_of_waits(check, &summary->activity)));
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

enum integrity integrity_of(const struct time_check *check, const struct losses *losses,
                            const char *path, string_vec *warnings)
{
    enum integrity integrity = integrity_by_losses(losses);
    if (check->contradiction <= OVERLAP_TOLERANCE)
        return integrity;
    WARN(
        warnings,
        "%s: its times contradict each other by %s: its clock was stepped back, or some are wrong.",
        path, format_duration(check->contradiction).text);
    /* Not the window, which a misplaced event stretches. */
    int64_t busy_time = check->step_time ? check->step_time : check->compute_time;
    if ((double)check->contradiction > NEGLIGIBLE_SHARE * (double)busy_time)
        return FILE_UNUSABLE;
    return integrity_worse(integrity, FILE_DAMAGED);
}
