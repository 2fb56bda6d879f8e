#include "analysis/hang/stuck_call.h"

/* Files that were cut off together end this close: a heartbeat, a flush, and some to spare. */
#define FILE_END_SLACK (3 * SECOND)

const char *stuck_kind_name(enum stuck_kind kind)
{
    static const char *const names[] = {STUCK_KINDS(AS_NAME)};
    return names[kind];
}

const char *member_state_name(enum member_state state)
{
    static const char *const names[] = {MEMBER_STATES(AS_NAME)};
    return names[state];
}

struct stuck_call stuck_call_empty(enum stuck_kind kind)
{
    return (struct stuck_call){kind, .sequence = UNKNOWN, .bytes = UNKNOWN};
}

void stuck_search_offer(struct stuck_search *search, struct stuck_call *call)
{
    if (call->waited > search->least_wait || call->waited == UNKNOWN)
        VEC_PUSH(search->found, *call);
    else
        VEC_FREE(call->members);
}

struct interval stuck_call_span(const struct stuck_call *call)
{
    struct interval span = {call->entered, INT64_MAX};
    VEC_EACH (member, call->members)
        if (member_is_waiting(member) && member->failed_at != UNKNOWN)
            span.end = min64(span.end, member->failed_at);
    return span;
}

size_t stuck_call_count(const struct stuck_call *call, bool (*belongs)(const struct hang_member *))
{
    size_t count = 0;
    VEC_EACH (member, call->members)
        count += belongs(member);
    return count;
}

const struct hang_member *stuck_call_waiter(const struct stuck_call *call)
{
    const struct hang_member *best = NULL;
    VEC_EACH (member, call->members)
        if (member_is_waiting(member) && (!best || (best->only_posted && !member->only_posted)))
            best = member;
    return best;
}

/* An open call alone proves little: a host runs ahead of its GPU, and a rank may train on beside a
 * request. */
static int64_t wait_of(const struct hang_member *member, bool still_runs)
{
    if (rank_is_snapshot(member->summary))
        return member->failed_at == UNKNOWN ? UNKNOWN : member->failed_at - member->entered;
    struct interval open = {member->entered, member->failed_at != UNKNOWN
                                                 ? member->failed_at
                                                 : member->summary->final.time};
    struct interval idle = stillness_of_calls(member->summary, open, still_runs);
    return idle.end - idle.start;
}

/* If a member is absent, the longest wait of any member counts. Otherwise the wait starts when the
 * last member entered. */
void stuck_call_measure(struct stuck_call *call, bool still_runs)
{
    int64_t last_entry = 0, last_time = 0;
    call->entered = INT64_MAX;
    const struct hang_member *waiter = stuck_call_waiter(call);
    bool is_snapshot = waiter && rank_is_snapshot(waiter->summary);
    call->waited = is_snapshot ? UNKNOWN : 0;
    VEC_EACH (member, call->members) {
        if (!member_is_waiting(member))
            continue;
        call->waited = max64(call->waited, wait_of(member, still_runs));
        call->entered = min64(call->entered, member->entered);
        last_entry = max64(last_entry, member->entered);
        last_time = max64(last_time, member->summary->final.time);
    }
    if (!is_snapshot && stuck_call_count(call, member_is_absent) == 0)
        call->waited = min64(call->waited, last_time - last_entry);
}

bool rank_file_stops(const struct rank_summary *summary, int64_t peers_until)
{
    const struct final_state *final = &summary->final;
    return !rank_is_snapshot(summary) && !final->has_end && final->failure.time == UNKNOWN &&
           final->time < peers_until - FILE_END_SLACK;
}

struct hang_member member_outside(const struct job *job, int rank, int64_t last_entry,
                                  int64_t peers_until)
{
    struct hang_member member = {rank,
                                 .state = MEMBER_NO_FILE,
                                 .entered = UNKNOWN,
                                 .failed_at = UNKNOWN,
                                 .bytes = UNKNOWN,
                                 .root = -1,
                                 .signature = -1};
    int rank_index = job_rank_index(job, rank);
    if (rank_index < 0)
        return member;
    member.summary = &job->ranks.items[rank_index];
    const struct final_state *final = &member.summary->final;
    int64_t unrecorded_until = max64(final->last_loss, final->last_pause);
    member.state = unrecorded_until != UNKNOWN && unrecorded_until >= last_entry
                       ? MEMBER_RECORDS_LOST
                   : rank_file_stops(member.summary, peers_until) ? MEMBER_FILE_STOPS
                                                                  : MEMBER_ABSENT;
    return member;
}

bool rank_got_over(const struct rank_summary *summary, int64_t failed_at)
{
    return summary->final.exited_cleanly ||
           (summary->steps.count && VEC_LAST(summary->steps).start > failed_at);
}

static enum member_state state_inside(const struct rank_summary *summary,
                                      const struct open_call *call)
{
    const struct final_state *final = &summary->final;
    if (call->failed_at != UNKNOWN)
        return rank_got_over(summary, call->failed_at) ? MEMBER_FINISHED : MEMBER_INSIDE;
    /* Its exit may be among what was lost. */
    if (final->last_loss >= call->entered && (call->by_channels || call->blocks))
        return MEMBER_RECORDS_LOST;
    /* A request that was never waited for, or a kernel whose record never came. */
    if (final->exited_cleanly && !call->blocks)
        return MEMBER_FINISHED;
    return call->progress == PROGRESS_ENQUEUED ? MEMBER_ENQUEUED : MEMBER_INSIDE;
}

struct hang_member member_inside(const struct rank_summary *summary, const struct open_call *call)
{
    /* A wait for a collective's request is seen only as a phase. */
    bool is_blocked = call->blocks || call->failed_at != UNKNOWN ||
                      summary->groups.items[call->group].on_device ||
                      (call->op != OP_SEND_RECV && summary->final.phase == SPAN_BLOCKED);
    return (struct hang_member){summary->rank, summary,        state_inside(summary, call),
                                call,          call->entered,  call->failed_at,
                                !is_blocked,   call->op,       call->bytes,
                                call->root,    .signature = -1};
}

/* By an error, or by exiting from within the call, as when its launcher has gone; or UNKNOWN. */
static int64_t gave_up_at(const struct hang_member *member)
{
    const struct failure *failure = &member->summary->final.failure;
    bool exited =
        failure->exit_status && !failure->exception && (!member->call || member->call->blocks);
    return member->failed_at == UNKNOWN && exited ? failure->time : member->failed_at;
}

void stuck_call_mark_too_late(struct stuck_call *call)
{
    int64_t timed_out = INT64_MAX;
    VEC_EACH (member, call->members) {
        int64_t left = member_is_waiting(member) ? gave_up_at(member) : UNKNOWN;
        if (left != UNKNOWN && left - member->entered > SECOND)
            timed_out = min64(timed_out, left);
    }
    VEC_EACH (member, call->members)
        if (member->entered > timed_out)
            member->state = MEMBER_ABSENT;
}
