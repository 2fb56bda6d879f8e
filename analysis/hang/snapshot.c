#include "analysis/hang/snapshot.h"

bool snapshot_shows_starts(const struct job *job)
{
    VEC_EACH (summary, job->ranks)
        VEC_EACH (call, summary->final.open_calls)
            if (call->progress == PROGRESS_STARTED && summary->groups.items[call->group].on_device)
                return true;
    return false;
}

/* A call that later ones have overtaken runs beside them, and keeps nothing in line. */
static bool is_in_line(const struct stuck_search *search, const struct hang_member *member)
{
    const struct rank_summary *summary = member->summary;
    if (!summary->groups.items[member->call->group].on_device)
        return false;
    if (search->shows_starts)
        return member->call->progress != PROGRESS_STARTED;
    for (const struct open_call *call = summary->final.open_calls.items; call < member->call;
         call++)
        if (call->progress != PROGRESS_FINISHED && !(call->flags & CALL_NONBLOCKING) &&
            summary->groups.items[call->group].on_device)
            return true;
    return false;
}

bool snapshot_is_blocked(const struct stuck_search *search, struct stuck_call *call)
{
    size_t running = 0;
    VEC_EACH (member, call->members)
        running += member_is_waiting(member) && !is_in_line(search, member);
    /* Streams run side by side, so without starts any call may be the one that a rank waits in. */
    if (stuck_call_count(call, member_is_mismatched) ||
        (!search->shows_starts && stuck_call_count(call, member_is_absent)))
        return stuck_call_count(call, member_is_waiting) > 0;
    VEC_EACH (member, call->members)
        if (running && member_is_waiting(member) && is_in_line(search, member))
            member->state = MEMBER_QUEUED;
    return running > 0;
}

static bool has_failed(const struct hang_member *member)
{
    return member_is_waiting(member) && member->failed_at != UNKNOWN;
}

static bool was_moving(const struct hang_member *member)
{
    return member_is_waiting(member) && member->summary->final.was_moving;
}

/* Not a request that the rank has gone past. */
static bool stopped_there(const struct hang_member *member)
{
    return member_is_waiting(member) && !(member->call->flags & CALL_NONBLOCKING);
}

static bool never_made_it(const struct hang_member *member)
{
    return member->state == MEMBER_ABSENT;
}

/* A rank that left no dump may have died just then. */
static bool rules_out_usual_wait(const struct hang_member *member)
{
    return member_is_unknown(member) || (stopped_there(member) && !member->call->is_recent);
}

/* A rank that is only behind the others may merely have dumped first. Where states lag, only a call
 * whose partner is known not to have been made is surely open. */
static bool stops_ranks(const struct stuck_call *call)
{
    const struct hang_member *waiter = stuck_call_waiter(call);
    bool has_finished = stuck_call_count(call, member_has_finished);
    if (stuck_call_count(call, stopped_there) == 0)
        return false;
    if (waiter->summary->final.states_lag)
        return waiter->call->sequence != UNKNOWN &&
               (stuck_call_count(call, never_made_it) ||
                (stuck_call_count(call, member_is_unknown) && !has_finished));
    return stuck_call_count(call, member_is_absent) || !has_finished;
}

enum hang_status snapshot_judge(struct hang *hang, struct job *job)
{
    const struct stuck_call *moving = NULL;
    bool shows_stop = false, shows_hang = false;
    VEC_EACH (call, hang->calls) {
        if (stuck_call_count(call, has_failed) || stuck_call_count(call, member_is_mismatched))
            return HANG_FOUND;
        if (stops_ranks(call)) {
            shows_stop = true;
            shows_hang |= stuck_call_count(call, rules_out_usual_wait) > 0;
        }
        moving = !moving && stuck_call_count(call, was_moving) ? call : moving;
    }
    if (moving) {
        WARN(&job->warnings,
             "%s: the job was still finishing calls while it was dumped, so its open calls are no "
             "hang.",
             summary_path(stuck_call_waiter(moving)->summary));
        return HANG_NONE;
    }
    if (shows_hang)
        return HANG_FOUND;
    struct blame *blame = &hang->blame;
    hang->is_usual_wait = shows_stop;
    if (hang->is_usual_wait || stuck_call_waiter(hang_root(hang))->summary->final.states_lag) {
        blame->leads.count = 0;
    } else {
        VEC_EACH (rank, blame->culprits)
            VEC_PUSH(blame->leads, *rank);
        VEC_SORT(blame->leads, compare_int);
    }
    blame->culprits.count = blame->cycle.count = 0;
    blame->cause = HANG_CAUSE_UNKNOWN;
    return HANG_UNPROVEN;
}
