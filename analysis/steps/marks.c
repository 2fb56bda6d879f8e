#include "analysis/steps/marks.h"

/* A key holds the number, offset so that it is positive, under a count of the restarts. */
#define NUMBER_BITS 42
#define LARGEST_NUMBER (INT64_C(1) << (NUMBER_BITS - 3))
#define NUMBER_OFFSET (2 * LARGEST_NUMBER)
#define MOST_RESTARTS (1 << 20)
/* A kernel that starts this long after its launch stood in a queue. */
#define QUEUED MILLISECOND

int64_t mark_number(int64_t key)
{
    return (key & ((INT64_C(1) << NUMBER_BITS) - 1)) - NUMBER_OFFSET;
}

/* What to add to each rank's numbers. A collective's first member is the lowest, and so is done. */
static int64_t *find_offsets(const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    int64_t *offsets = xcalloc(job->ranks.count, sizeof *offsets);
    int64_vec votes = {0};
    for (size_t rank_index = 1; rank_index < job->ranks.count; rank_index++) {
        votes.count = 0;
        VEC_EACH (call, job->ranks.items[rank_index].calls) {
            const struct collective *collective = alignment_match_of(alignment, rank_index, call);
            if (collective && collective->calls[0] != call && call->step != UNKNOWN &&
                collective->calls[0]->step != UNKNOWN)
                VEC_PUSH(votes, min64(collective->calls[0]->step, LARGEST_NUMBER) -
                                    min64(call->step, LARGEST_NUMBER) +
                                    offsets[collective_rank_index(collective, 0)]);
        }
        offsets[rank_index] =
            min64(max64(median64(votes.items, votes.count), -LARGEST_NUMBER), LARGEST_NUMBER);
    }
    VEC_FREE(votes);
    return offsets;
}

/* What the host asked of the device in one step. */
struct reach {
    struct work first;
    int64_t first_kernel, last_kernel;
};

static struct reach *reach_of(struct reach *reaches, const mark_vec *marks, struct work work)
{
    size_t begun = VEC_PARTITION(mark, *marks, mark->span.host.start <= work.issued);
    if (begun == 0 || work.end == UNKNOWN || work.issued > marks->items[begun - 1].span.host.end)
        return NULL;
    struct reach *reach = &reaches[begun - 1];
    reach->first = work.start < reach->first.start ? work : reach->first;
    return reach;
}

/* A call that goes on beside the next step's kernels does not prolong its own step. */
static void follow_calls(struct reach *reaches, mark_vec *marks, const struct rank_summary *summary,
                         const call_vec *calls)
{
    VEC_EACH (call, *calls) {
        struct reach *reach =
            summary->groups.items[call->group].on_device && summary_knows_issue(summary, call)
                ? reach_of(reaches, marks,
                           (struct work){call->start, call->end, .issued = call->issued})
                : NULL;
        if (reach && call->end <= reach[1].first_kernel) {
            struct interval *device = &marks->items[reach - reaches].span.device;
            device->end = max64(device->end, call->end);
        }
    }
}

/* In a window's first step the device may still be busy with work that was asked for before, which
 * the trace may or may not show. */
static int64_t end_of_earlier_work(const struct rank_summary *summary, struct work first)
{
    const struct activity *activity = &summary->activity;
    size_t earlier = VEC_PARTITION(work, activity->work, work->start < first.start);
    return first.start - first.issued > QUEUED ? first.start
           : earlier && activity_has_launches(activity)
               ? min64(activity->work.items[earlier - 1].end, first.start)
               : INT64_MIN;
}

/* A step is over when the device has done what the host asked for in it. */
static void follow_device(mark_vec *marks, const struct rank_summary *summary)
{
    struct reach *reaches = xcalloc(marks->count + 1, sizeof *reaches);
    for (size_t i = 0; i <= marks->count; i++)
        reaches[i] =
            (struct reach){{.start = INT64_MAX, .issued = INT64_MAX}, INT64_MAX, INT64_MIN};
    VEC_EACH (work, summary->activity.work) {
        struct reach *reach = reach_of(reaches, marks, *work);
        if (reach) {
            reach->first_kernel = min64(reach->first_kernel, work->start);
            reach->last_kernel = max64(reach->last_kernel, work->end);
        }
    }
    follow_calls(reaches, marks, summary, &summary->calls);
    follow_calls(reaches, marks, summary, &summary->p2p);
    VEC_EACH (mark, *marks) {
        const struct reach *reach = &reaches[mark - marks->items];
        struct interval *device = &mark->span.device;
        const struct step_span *before = mark > marks->items ? &mark[-1].span : NULL;
        device->end = max64(device->end, reach->last_kernel);
        if (before && mark->key == mark[-1].key + 1 &&
            mark->span.host.start - before->host.end < before->device.end - before->device.start)
            device->start = before->device.end;
        else if (reach->first.start != INT64_MAX)
            device->start = max64(device->start, end_of_earlier_work(summary, reach->first));
        device->start = before ? max64(device->start, before->device.end) : device->start;
        device->end = max64(device->end, device->start);
    }
    free(reaches);
}

static mark_vec marks_of(const struct rank_summary *summary, int64_t offset)
{
    mark_vec marks = {0};
    int64_t restarts = 0;
    const struct step *last = NULL;
    VEC_EACH (step, summary->steps) {
        if (last && step->number == last->number && step->start < last->end)
            continue;
        restarts += last && step->number <= last->number && restarts < MOST_RESTARTS;
        int64_t number = min64(step->number, LARGEST_NUMBER) + offset + NUMBER_OFFSET;
        struct interval time = {step->start, step->end};
        VEC_PUSH(marks, (struct mark){restarts << NUMBER_BITS | number, {time, time}});
        last = step;
    }
    if (marks.count)
        follow_device(&marks, summary);
    return marks;
}

mark_vec *marks_find(const struct alignment *alignment)
{
    const struct job *job = alignment->job;
    int64_t *offsets = find_offsets(alignment);
    mark_vec *marks = xcalloc(job->ranks.count, sizeof *marks);
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        marks[rank_index] = marks_of(&job->ranks.items[rank_index], offsets[rank_index]);
    free(offsets);
    return marks;
}
