#include "analysis/hang.h"

#include <inttypes.h>

#include "analysis/roll_call.h"

/* For a job that has ended. */
#define SHORTEST_HANG SECOND

typedef VEC(struct hang) hang_vec;

const char *standing_name(enum standing standing)
{
    static const char *const names[] = {STANDINGS(AS_NAME)};
    return names[standing];
}

static void add_if_after(int64_vec *times, int64_t time, int64_t since, int64_t until)
{
    if (time > since && time < until)
        VEC_PUSH(*times, time);
}

/* How long the rank did nothing after that time. An open call alone proves little: a host runs
 * ahead of its GPU, and a rank may train on beside a request. Of a job that has ended the longest
 * such time counts, as it may have cleaned up after a timeout. */
static int64_t stillness(const struct digest *digest, int64_t since, bool still_runs)
{
    int64_t until = digest->final.time;
    since = max64(since, digest->final.earlier_progress);
    int64_vec times = {0};
    VEC_EACH (call, digest->calls) {
        add_if_after(&times, call->issued, since, until);
        add_if_after(&times, call->end, since, until);
    }
    VEC_EACH (step, digest->steps)
        add_if_after(&times, step->end, since, until);
    if (digest->kernel_count) {
        VEC_EACH (busy, digest->compute)
            for (int64_t time = busy->end; time > max64(busy->start, since); time -= SECOND / 10)
                add_if_after(&times, time, since, until);
    }
    VEC_PUSH(times, max64(until, since));
    VEC_SORT(times, compare_int64);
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
    return member->standing == STANDING_INSIDE;
}

/* Whether the collective cannot have completed, so that those in it must be waiting. */
static bool is_blocked(struct hang *hang, const struct roster *roster)
{
    size_t inside = count_members(hang, is_inside);
    size_t waiting = count_members(hang, member_is_waiting);
    bool someone_absent = count_members(hang, member_is_absent) > 0;
    if (waiting == 0 || (!someone_absent && inside == 0))
        return false;
    roll_call_compare(hang, roster);
    /* A broadcast's root, among others, can be done before a member arrives. */
    if (someone_absent)
        return inside > 0 || op_synchronises(hang->op);
    return inside == count_members(hang, member_has_entered) ||
           count_members(hang, member_is_mismatched) > 0;
}

/* With someone absent, any member's wait shows it. Otherwise it is from when all were in. */
static int64_t measure_wait(const struct hang *hang)
{
    int64_t longest = 0, last_entry = INT64_MIN, last_time = INT64_MIN;
    VEC_EACH (member, hang->members) {
        if (!member_is_waiting(member))
            continue;
        longest =
            max64(longest, stillness(member->digest, member->call->entered, hang->still_runs));
        last_entry = max64(last_entry, member->call->entered);
        last_time = max64(last_time, member->digest->final.time);
    }
    return count_members(hang, member_is_absent) ? longest : min64(longest, last_time - last_entry);
}

/* The first of each group that has held its members for a while. */
static hang_vec find_candidates(const struct job *job, bool still_runs, int64_t least_wait)
{
    hang_vec candidates = {0};
    roster_vec rosters = rosters_find(job);
    VEC_EACH (roster, rosters) {
        struct hang hang = {.still_runs = still_runs};
        VEC_EACH (order, roster->open_orders) {
            roll_call(&hang, roster, *order);
            if (is_blocked(&hang, roster)) {
                hang.waited = measure_wait(&hang);
                break;
            }
        }
        if (hang.waited > (still_runs ? least_wait : SHORTEST_HANG))
            VEC_PUSH(candidates, hang);
        else
            VEC_FREE(hang.members);
    }
    rosters_free(&rosters);
    return candidates;
}

/* Whether all that are absent from it are themselves waiting in another. */
static bool is_knock_on(const struct hang *hang, const bool *waits_somewhere)
{
    size_t excused = 0, absent = 0;
    VEC_EACH (member, hang->members) {
        absent += member_is_absent(member);
        excused += member_is_absent(member) && waits_somewhere[member->rank];
    }
    return absent > 0 && excused == absent;
}

/* The earliest that is not merely held up by another. In a deadlock all are. */
static struct hang *choose_root(const hang_vec *candidates)
{
    bool *waits_somewhere = xcalloc(MAX_RANKS + 1, sizeof *waits_somewhere);
    VEC_EACH (hang, *candidates)
        VEC_EACH (member, hang->members)
            waits_somewhere[member->rank] |= member_is_waiting(member);
    struct hang *root = NULL;
    VEC_EACH (hang, *candidates) {
        hang->is_knock_on = is_knock_on(hang, waits_somewhere);
        if (!root || hang->is_knock_on < root->is_knock_on ||
            (hang->is_knock_on == root->is_knock_on && hang->entered < root->entered))
            root = hang;
    }
    free(waits_somewhere);
    return root;
}

static const struct digest *first_waiter(const struct hang *hang)
{
    const struct hang_member *member = hang->members.items;
    while (!member_is_waiting(member))
        member++;
    return member->digest;
}

static bool is_after_steps(const struct hang *hang, const struct step_range *steps)
{
    const struct digest *digest = first_waiter(hang);
    return steps->given && digest->steps.count && steps->last <= VEC_LAST(digest->steps).number;
}

bool hang_find(struct hang *hang, struct job *job, const struct step_range *steps,
               int64_t hang_after)
{
    bool still_runs = false, has_open_calls = false, found = false;
    VEC_EACH (digest, job->ranks) {
        still_runs |= digest->final.runs;
        has_open_calls |= digest->final.open_calls.count > 0;
    }
    hang_vec candidates = has_open_calls
                              ? find_candidates(job, still_runs, min64(hang_after, SHORTEST_HANG))
                              : (hang_vec){0};

    const struct hang *root = candidates.count ? choose_root(&candidates) : NULL;
    if (root && still_runs && root->waited < hang_after)
        WARN(&job->warnings,
             "%s: the job still runs, and has waited %s in %s %" PRId64 " of %s; --hang-after "
             "makes that a hang at %s.",
             digest_path(first_waiter(root)), format_duration(root->waited).text, op_name(root->op),
             root->sequence, root->group->name, format_duration(hang_after).text);
    else if (root && is_after_steps(root, steps))
        WARN(&job->warnings, "%s: the job hung after the chosen steps.",
             digest_path(first_waiter(root)));
    else
        found = root != NULL;
    VEC_EACH (candidate, candidates) {
        if (found && candidate == root)
            *hang = *root;
        else
            VEC_FREE(candidate->members);
    }
    VEC_FREE(candidates);
    return found;
}
