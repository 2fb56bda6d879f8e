#include "merger/start_up.h"

/* A wait for a rank that has not started matters if it is this long, or this share of what follows.
 */
#define LONG_WAIT SECOND
#define NOTABLE_SHARE 0.05
#define LAUNCH_LATENCY (100 * MICROSECOND) /* at most, on an idle device */
#define COLLECTIVES_IN_A_STEP 16           /* assumed where there are no marks */

/* A collective, or a send with its receive. */
struct meeting {
    const struct collective *collective;
    int last;            /* the rank index that arrives last */
    int64_t first, time; /* when the longest wait starts, and the last arrival */
    int64_t wait, first_issue;
    bool waits_for_launch; /* the last member's call starts as soon as it is issued */
};
typedef VEC(struct meeting) meeting_vec;

static void add_meetings(meeting_vec *meetings, const struct alignment *alignment,
                         const struct matching *matching)
{
    VEC_EACH (collective, matching->collectives) {
        size_t last = collective_last_member(collective);
        const struct call *late = collective->calls[last];
        struct meeting meeting = {collective,
                                  .last = collective_rank_index(collective, last),
                                  .first = late->start,
                                  .time = late->start,
                                  .first_issue = late->issued,
                                  .waits_for_launch = late->start - late->issued < LAUNCH_LATENCY};
        for (size_t member = 0; member < collective_size(collective); member++) {
            const struct call *call = collective->calls[member];
            int64_t wait = min64(call->end, late->start) - call->start;
            meeting.first = wait > meeting.wait ? call->start : meeting.first;
            meeting.wait = max64(meeting.wait, wait);
            meeting.first_issue = min64(meeting.first_issue, call->issued);
        }
        if (alignment->clocks[meeting.last].reference == 0)
            VEC_PUSH(*meetings, meeting);
    }
}

static int by_time(const void *a, const void *b)
{
    const struct meeting *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->last, right->last);
}

static int64_t window_start(const struct rank_summary *summary)
{
    return summary->window.start;
}

static int64_t first_call(const struct rank_summary *summary)
{
    return min64(summary->calls.count ? summary->calls.items->issued : INT64_MAX,
                 summary->p2p.count ? summary->p2p.items->issued : INT64_MAX);
}

/* A step's mark can open long before the profiler records anything else. */
static int64_t first_work(const struct rank_summary *summary)
{
    const struct activity *activity = &summary->activity;
    const interval_set *const sets[] = {&summary->compute, &activity->input, &activity->copies,
                                        &activity->garbage_collection, &activity->device_waits};
    int64_t time = first_call(summary);
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        time = sets[i]->count ? min64(time, sets[i]->items->start) : time;
    return activity->totals.count ? min64(time, activity->totals.items->time) : time;
}

/* In its step 0 a job starts its loader's workers, compiles and tunes kernels. */
static int64_t end_of_set_up(const struct rank_summary *summary)
{
    if (summary->steps.count > 1 && summary->steps.items->number == 0)
        return summary->steps.items->end;
    return summary->final.earlier_progress == UNKNOWN ? first_call(summary) : INT64_MIN;
}

/* A late rank makes its peers wait like this in most steps. */
static bool recurs(const meeting_vec *meetings, const struct rank_summary *late, int64_t since,
                   int64_t wait)
{
    size_t later = 0, alike = 0;
    VEC_EACH (meeting, *meetings) {
        later += meeting->first > since;
        alike += meeting->first > since && meeting->wait > wait / 2;
    }
    size_t steps = late->steps.count
                       ? late->steps.count - VEC_PARTITION(step, late->steps, step->start <= since)
                       : later / COLLECTIVES_IN_A_STEP;
    return alike && 2 * alike >= steps;
}

/* The most that a member computed while it waited, before it ran out of work. */
static int64_t work_in_advance(const struct job *job, const struct meeting *meeting)
{
    int64_t most = 0;
    for (size_t member = 0; member < collective_size(meeting->collective); member++) {
        const interval_set *compute =
            &job->ranks.items[collective_rank_index(meeting->collective, member)].compute;
        size_t done = VEC_PARTITION(busy, *compute, busy->end < meeting->time);
        struct interval wait = {meeting->collective->calls[member]->start,
                                done ? compute->items[done - 1].end : INT64_MIN};
        if (wait.end > wait.start)
            most = max64(most, wait.end - wait.start - intervals_uncovered(compute, wait));
    }
    return min64(most, MAX_DURATION);
}

/* Ranks that waited have computed and launched in advance. So they wait again, until the devices
 * of the late ones have caught up, and their hosts too. */
static int64_t end_of_backlog(const struct job *job, const meeting_vec *meetings, int64_t opened)
{
    int64_t end = opened, devices_level = opened;
    bool hosts_are_level = false;
    VEC_EACH (meeting, *meetings) {
        if (meeting->time < opened)
            continue;
        if (meeting->first < opened)
            devices_level = max64(devices_level, meeting->time + work_in_advance(job, meeting));
        else if (meeting->first_issue < opened)
            hosts_are_level |= !meeting->waits_for_launch;
        if (meeting->first < devices_level || (meeting->first_issue < opened && !hosts_are_level))
            end = meeting->time + 1;
    }
    return end;
}

/* `opening` gives the time before which a rank has not started. If it is only a guess, a short wait
 * needs later steps to show that it is not the rank's habit. */
static int64_t find_by(const struct alignment *alignment, const meeting_vec *meetings,
                       int64_t (*opening)(const struct rank_summary *), bool is_guess)
{
    const struct job *job = alignment->job;
    const struct meeting *worst = NULL;
    int64_t longest = 0, opened = UNKNOWN;
    VEC_EACH (meeting, *meetings) {
        int64_t until =
            min64(opening(&job->ranks.items[meeting->last]), meeting->first + meeting->wait);
        if (until <= meeting->first)
            continue;
        worst = until - meeting->first > longest ? meeting : worst;
        longest = max64(longest, until - meeting->first);
        opened = max64(opened, until);
    }
    if (!worst)
        return UNKNOWN;
    const struct rank_summary *late = &job->ranks.items[worst->last];
    bool may_be_short = !job_provides(job, HAS_JOB_START) && (!is_guess || late->steps.count > 1);
    bool matters = longest >= LONG_WAIT ||
                   (may_be_short &&
                    (double)longest > NOTABLE_SHARE * (double)(late->window.end - worst->time));
    return matters && !recurs(meetings, late, opened, longest)
               ? end_of_backlog(job, meetings, opened)
               : UNKNOWN;
}

int64_t start_up_find_end(const struct alignment *alignment)
{
    meeting_vec meetings = {0};
    add_meetings(&meetings, alignment, &alignment->matching);
    add_meetings(&meetings, alignment, &alignment->p2p);
    VEC_SORT(meetings, by_time);
    int64_t end = job_provides(alignment->job, HAS_JOB_START)
                      ? find_by(alignment, &meetings, end_of_set_up, true)
                      : max64(find_by(alignment, &meetings, window_start, false),
                              find_by(alignment, &meetings, first_work, true));
    VEC_FREE(meetings);
    return end;
}
