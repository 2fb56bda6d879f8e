#include "analysis/replay/handovers.h"

/* An overlap is slight up to this part of the shorter task. Tasks that really run side by side
 * overlap by between one and two such parts just as often. */
#define SLIGHT 4
#define TIMES_CHANCE 4
#define MIN_OVERLAPS 3
#define TIMES_USUAL 4 /* the largest error, against the third quartile */

struct overlap_tally {
    int64_vec slight;
    size_t larger;
};

static void tally_overlap(struct overlap_tally *tally, const struct rank_task *earlier,
                          const struct rank_task *later)
{
    int64_t length = earlier->end - later->start;
    int64_t part = min64(earlier->end - earlier->start, later->end - later->start) / SLIGHT;
    if (length > 0 && length <= part)
        VEC_PUSH(tally->slight, min64(length, MAX_DURATION));
    tally->larger += length > max64(part, 0) && length <= 2 * part;
}

/* 0 unless slight overlaps are far more common than chance makes them. */
static int64_t measure_timer_error(const struct rank_tasks *tasks)
{
    struct overlap_tally tally = {0};
    size_t hint = 0;
    VEC_EACH (call, tasks->calls) {
        size_t before = VEC_PARTITION_NEAR(work, tasks->work, &hint, work->start < call->start);
        size_t begun = VEC_PARTITION_NEAR(work, tasks->work, &hint, work->start < call->end);
        if (before)
            tally_overlap(&tally, &tasks->work.items[before - 1], call);
        if (begun > before)
            tally_overlap(&tally, call, &tasks->work.items[begun - 1]);
        if (call > tasks->calls.items)
            tally_overlap(&tally, call - 1, call);
    }
    int64_t error = 0;
    sort64(tally.slight.items, tally.slight.count);
    if (tally.slight.count >= MIN_OVERLAPS + TIMES_CHANCE * tally.larger)
        error = min64(TIMES_USUAL * tally.slight.items[tally.slight.count * 3 / 4],
                      VEC_LAST(tally.slight) + VEC_LAST(tally.slight) / SLIGHT);
    VEC_FREE(tally.slight);
    return error;
}

/* The first start in `others` that lies in the last `error` of the task, or else the task's end. */
static int64_t handover_to(const rank_task_vec *others, const struct rank_task *task, int64_t error,
                           size_t *hint)
{
    int64_t earliest = max64(task->end - error, task->start + 1);
    size_t next = VEC_PARTITION_NEAR(other, *others, hint, other->start < earliest);
    return next < others->count ? min64(others->items[next].start, task->end) : task->end;
}

void handovers_trim_overlaps(struct rank_tasks *tasks)
{
    int64_t error = measure_timer_error(tasks);
    if (error == 0)
        return;
    VEC_EACH (work, tasks->work)
        work->end = handover_to(&tasks->calls, work, error, &tasks->call_hint);
    VEC_EACH (call, tasks->calls)
        call->end = min64(handover_to(&tasks->calls, call, error, &tasks->call_hint),
                          handover_to(&tasks->work, call, error, &tasks->work_hint));
}
