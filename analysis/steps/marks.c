#include "analysis/steps/marks.h"

/* A key holds the number, offset so that it is positive, under a count of the restarts. */
#define NUMBER_BITS 42
#define LARGEST_NUMBER (INT64_C(1) << (NUMBER_BITS - 3))
#define NUMBER_OFFSET (2 * LARGEST_NUMBER)
#define MAX_RESTARTS (1 << 20)
/* A kernel that starts this long after its launch stood in a queue. */
#define QUEUED MILLISECOND

int64_t mark_number(int64_t key)
{
    return (key & ((INT64_C(1) << NUMBER_BITS) - 1)) - NUMBER_OFFSET;
}

/* What to add to each rank's step numbers. A collective's first member is its lowest rank, whose
 * offset is already known. */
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
struct step_work {
    struct work first;
    int64_t first_kernel, last_kernel;
};

static struct step_work *note_launch(struct step_work *by_step, const mark_vec *marks,
                                     struct work work)
{
    size_t begun = VEC_PARTITION(mark, *marks, mark->span.host.start <= work.issued);
    if (begun == 0 || work.end == UNKNOWN || work.issued > marks->items[begun - 1].span.host.end)
        return NULL;
    struct step_work *launched = &by_step[begun - 1];
    launched->first = work.start < launched->first.start ? work : launched->first;
    return launched;
}

/* A call that goes on beside the next step's kernels does not prolong its own step. */
static void follow_calls(struct step_work *by_step, mark_vec *marks,
                         const struct rank_summary *summary, const call_vec *calls)
{
    VEC_EACH (call, *calls) {
        struct step_work *launched =
            summary->groups.items[call->group].on_device && summary_knows_issue(summary, call)
                ? note_launch(by_step, marks,
                              (struct work){call->start, call->end, .issued = call->issued})
                : NULL;
        if (launched && call->end <= launched[1].first_kernel) {
            struct interval *device = &marks->items[launched - by_step].span.device;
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
    struct step_work *by_step = xcalloc(marks->count + 1, sizeof *by_step);
    for (size_t i = 0; i <= marks->count; i++)
        by_step[i] =
            (struct step_work){{.start = INT64_MAX, .issued = INT64_MAX}, INT64_MAX, INT64_MIN};
    VEC_EACH (work, summary->activity.work) {
        struct step_work *launched = note_launch(by_step, marks, *work);
        if (launched) {
            launched->first_kernel = min64(launched->first_kernel, work->start);
            launched->last_kernel = max64(launched->last_kernel, work->end);
        }
    }
    follow_calls(by_step, marks, summary, &summary->calls);
    follow_calls(by_step, marks, summary, &summary->p2p);
    VEC_EACH (mark, *marks) {
        const struct step_work *launched = &by_step[mark - marks->items];
        struct interval *device = &mark->span.device;
        const struct step_span *before = mark > marks->items ? &mark[-1].span : NULL;
        device->end = max64(device->end, launched->last_kernel);
        if (before && mark->key == mark[-1].key + 1 &&
            mark->span.host.start - before->host.end < before->device.end - before->device.start)
            device->start = before->device.end;
        else if (launched->first.start != INT64_MAX)
            device->start = max64(device->start, end_of_earlier_work(summary, launched->first));
        device->start = before ? max64(device->start, before->device.end) : device->start;
        device->end = max64(device->end, device->start);
    }
    free(by_step);
}

static mark_vec marks_of(const struct rank_summary *summary, int64_t offset)
{
    mark_vec marks = {0};
    int64_t restarts = 0;
    const struct step *last = NULL;
    VEC_EACH (step, summary->steps) {
        if (last && step->number == last->number && step->start < last->end)
            continue;
        restarts += last && step->number <= last->number && restarts < MAX_RESTARTS;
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
