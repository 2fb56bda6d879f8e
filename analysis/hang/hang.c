#include "analysis/hang/hang.h"

#include "analysis/hang/member_states.h"

/* In a job that has ended, a shorter wait is no hang. */
#define MIN_HANG_DURATION SECOND
/* A wait is usual after this many waits that were as long and are recent. One is recent if it ended
 * within RECENT_LENGTHS times its own length before. */
#define MIN_SIMILAR_WAITS 2
#define RECENT_LENGTHS 10

typedef VEC(struct hang) hang_vec;

const char *member_state_name(enum member_state state)
{
    static const char *const names[] = {MEMBER_STATES(AS_NAME)};
    return names[state];
}

static void add_if_after(int64_vec *times, int64_t time, int64_t since, int64_t until)
{
    if (time > since && time < until)
        VEC_PUSH(*times, time);
}

/* How long the rank did nothing while in that call. An open call alone proves little: a host runs
 * ahead of its GPU, and a rank may train on beside a request. If the job has ended, the longest
 * such time counts, as the rank may have cleaned up after a timeout. */
static int64_t time_without_progress(const struct rank_summary *summary,
                                     const struct open_call *open, bool still_runs)
{
    int64_t until = open->failed_at != UNKNOWN ? open->failed_at : summary->final.time;
    int64_t since = max64(open->entered, summary->final.earlier_progress);
    int64_vec times = {0};
    VEC_EACH (call, summary->calls) {
        add_if_after(&times, call->issued, since, until);
        add_if_after(&times, call->end, since, until);
    }
    VEC_EACH (step, summary->steps)
        add_if_after(&times, step->end, since, until);
    if (summary->kernel_count) {
        VEC_EACH (busy, summary->compute)
            for (int64_t time = busy->end; time > max64(busy->start, since); time -= SECOND / 10)
                add_if_after(&times, time, since, until);
    }
    VEC_PUSH(times, max64(until, since));
    sort64(times.items, times.count);
    int64_t longest = 0;
    VEC_EACH (time, times) {
        longest = still_runs ? *time - since : max64(longest, *time - since);
        since = *time;
    }
    VEC_FREE(times);
    return longest;
}

static size_t count_members(const struct hang *hang, bool (*belongs)(const struct hang_member *))
{
    size_t count = 0;
    VEC_EACH (member, hang->members)
        count += belongs(member);
    return count;
}

static bool is_inside(const struct hang_member *member)
{
    return member->state == MEMBER_INSIDE;
}

static bool has_finished(const struct hang_member *member)
{
    return member->state == MEMBER_FINISHED;
}

/* Whether the collective cannot have completed, so that those in it must be waiting. */
static bool is_blocked(struct hang *hang, const struct member_list *list)
{
    size_t inside = count_members(hang, is_inside);
    size_t waiting = count_members(hang, member_is_waiting);
    bool someone_absent = count_members(hang, member_is_absent) > 0;
    if (waiting == 0 || (!someone_absent && inside == 0))
        return false;
    member_states_compare(hang, list);
    /* A broadcast's root, among others, can be done before a member arrives. */
    if (someone_absent)
        return inside > 0 || op_synchronises(hang->op);
    return inside == count_members(hang, member_has_entered) ||
           count_members(hang, member_is_mismatched) > 0 ||
           (!hang->group->on_device && !op_synchronises(hang->op));
}

/* If a member is absent, the longest wait of any member counts. Otherwise the wait starts when the
 * last member entered. */
static int64_t measure_wait(const struct hang *hang)
{
    int64_t longest = 0, last_entry = INT64_MIN, last_time = INT64_MIN;
    VEC_EACH (member, hang->members) {
        if (!member_is_waiting(member))
            continue;
        longest =
            max64(longest, time_without_progress(member->summary, member->call, hang->still_runs));
        last_entry = max64(last_entry, member->call->entered);
        last_time = max64(last_time, member->summary->final.time);
    }
    return count_members(hang, member_is_absent) ? longest : min64(longest, last_time - last_entry);
}

/* For each group, the first collective that has blocked its members for over `least_wait`. */
static hang_vec find_candidates(const struct job *job, bool still_runs, int64_t least_wait)
{
    hang_vec candidates = {0};
    member_list_vec lists = member_lists_find(job);
    VEC_EACH (list, lists) {
        struct hang hang = {.still_runs = still_runs};
        VEC_EACH (order, list->open_orders) {
            member_states_find(&hang, list, *order);
            if (!is_blocked(&hang, list))
                continue;
            hang.waited = measure_wait(&hang);
            /* If some members finished this one, they may be waiting in a later one. */
            if (hang.waited > least_wait || count_members(&hang, has_finished) == 0)
                break;
        }
        if (hang.waited > least_wait)
            VEC_PUSH(candidates, hang);
        else
            VEC_FREE(hang.members);
    }
    member_lists_free(&lists);
    return candidates;
}

/* How many of a collective's absent members are waiting in another collective. */
enum blocked_elsewhere {
    NONE_BLOCKED,
    SOME_BLOCKED,
    ALL_BLOCKED
};

static enum blocked_elsewhere absent_blocked_elsewhere(const struct hang *hang,
                                                       const bool *waits_somewhere)
{
    size_t count = 0;
    VEC_EACH (member, hang->members)
        count += member_is_absent(member) && waits_somewhere[member->rank];
    return count == 0                                      ? NONE_BLOCKED
           : count < count_members(hang, member_is_absent) ? SOME_BLOCKED
                                                           : ALL_BLOCKED;
}

/* The root cause: the earliest hang that is not just the effect of another. In a deadlock, every
 * hang is such an effect. */
static struct hang *choose_root(const hang_vec *candidates)
{
    bool *waits_somewhere = xcalloc(MAX_RANKS + 1, sizeof *waits_somewhere);
    VEC_EACH (hang, *candidates)
        VEC_EACH (member, hang->members)
            waits_somewhere[member->rank] |= member_is_waiting(member);
    struct hang *root = NULL;
    enum blocked_elsewhere least = ALL_BLOCKED;
    VEC_EACH (hang, *candidates) {
        enum blocked_elsewhere blocked = absent_blocked_elsewhere(hang, waits_somewhere);
        hang->is_secondary = blocked == ALL_BLOCKED;
        if (!root || blocked < least || (blocked == least && hang->entered < root->entered)) {
            root = hang;
            least = blocked;
        }
    }
    free(waits_somewhere);
    return root;
}

static const struct hang_member *first_waiter(const struct hang *hang)
{
    const struct hang_member *member = hang->members.items;
    while (!member_is_waiting(member))
        member++;
    return member;
}

/* A job with a slow rank waits like this in every step, and was merely cancelled in one. */
static bool is_usual_wait(const struct hang *hang)
{
    const struct hang_member *waiter = first_waiter(hang);
    int similar_waits = 0;
    VEC_EACH (call, waiter->summary->calls) {
        int64_t length = call->end == UNKNOWN ? 0 : call->end - call->start;
        similar_waits += call->group == waiter->call->group && length >= hang->waited &&
                         (waiter->call->entered - call->end) / RECENT_LENGTHS < length;
    }
    return similar_waits >= MIN_SIMILAR_WAITS && waiter->call->failed_at == UNKNOWN;
}

static bool is_after_steps(const struct hang *hang, const struct step_range *steps)
{
    const struct rank_summary *summary = first_waiter(hang)->summary;
    return steps->given && summary->steps.count && steps->last <= VEC_LAST(summary->steps).number;
}

static enum hang_status classify(const struct hang *root, const struct step_range *steps,
                                 int64_t hang_after, string_vec *warnings)
{
    const char *path = summary_path(first_waiter(root)->summary);
    if (root->still_runs && root->waited < hang_after) {
        WARN(warnings,
             "%s: the job still runs, and has waited %s in a collective. That counts as a hang "
             "from %s, which --hang-after sets.",
             path, format_duration(root->waited).text, format_duration(hang_after).text);
        return HANG_NOT_YET;
    }
    if (!root->still_runs && is_usual_wait(root))
        WARN(warnings,
             "%s: the job ended %s into a wait, which is no hang, as it had just come through "
             "longer ones.",
             path, format_duration(root->waited).text);
    else if (is_after_steps(root, steps))
        WARN(warnings, "%s: the job hung after the chosen steps.", path);
    else
        return HANG_FOUND;
    return HANG_NONE;
}

enum hang_status hang_find(struct hang *hang, struct job *job, const struct step_range *steps,
                           int64_t hang_after)
{
    bool still_runs = false, has_open_calls = false;
    VEC_EACH (summary, job->ranks) {
        still_runs |= summary->final.is_running;
        has_open_calls |= summary->final.open_calls.count > 0;
    }
    if (!has_open_calls)
        return HANG_NONE;
    hang_vec candidates = find_candidates(
        job, still_runs, still_runs ? min64(hang_after, MIN_HANG_DURATION) : MIN_HANG_DURATION);
    const struct hang *root = choose_root(&candidates);
    VEC_EACH (candidate, candidates) {
        if (candidate == root)
            *hang = *root;
        else
            VEC_FREE(candidate->members);
    }
    bool found = candidates.count > 0;
    VEC_FREE(candidates);
    return found ? classify(hang, steps, hang_after, &job->warnings) : HANG_NONE;
}

int64_t hang_final_silence(const struct job *job)
{
    if (!job_provides(job, HAS_OPEN_CALLS))
        return 0;
    int64_t last_activity = INT64_MIN, end = INT64_MIN;
    VEC_EACH (summary, job->ranks) {
        last_activity = max64(last_activity, summary->final.earlier_progress);
        VEC_EACH (call, summary->calls)
            last_activity = max64(
                last_activity, call->end != UNKNOWN || !summary->groups.items[call->group].on_device
                                   ? call->end
                                   : call->issued);
        if (summary->steps.count)
            last_activity = max64(last_activity, VEC_LAST(summary->steps).end);
        if (summary->kernel_count && summary->compute.count)
            last_activity = max64(last_activity, VEC_LAST(summary->compute).end);
        end = summary->final.exited_cleanly ? end : max64(end, summary->final.time);
    }
    return last_activity != INT64_MIN && end > last_activity ? end - last_activity : 0;
}
