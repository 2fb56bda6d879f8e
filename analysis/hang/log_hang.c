#include "analysis/hang/log_hang.h"

/* Whether the log shows no wait of the rank's, for a call or for a peer that it lost. */
static bool is_idle(const struct job *job, const struct crash *crash, int rank)
{
    int rank_index = job_rank_index(job, rank);
    if (rank_index < 0)
        return true;
    const struct rank_summary *summary = &job->ranks.items[rank_index];
    return summary->final.open_calls.count == 0 &&
           !(crash->is_of_transport && summary->final.failure.exception);
}

static bool is_of_whole_job(const struct job *job, const struct stuck_call *call)
{
    return call->group->size == job->world_size;
}

static int nearness_of(const struct job *job, const struct crash *crash,
                       const struct stuck_call *call)
{
    int nearness = call->unidentified || !is_of_whole_job(job, call);
    VEC_EACH (member, call->members)
        if (!member_has_entered(member) && is_idle(job, crash, member->rank))
            nearness = (int)max64(nearness, 1 + member_is_absent(member));
    return stuck_call_count(call, member_is_mismatched) ? 3 : nearness;
}

/* A call of the whole job that lacks only ranks that wait elsewhere is an effect. */
static size_t choose_root(const struct job *job, const struct crash *crash,
                          const stuck_call_vec *calls)
{
    size_t root = 0;
    int best = -1;
    for (size_t i = 0; i < calls->count; i++) {
        int nearness = nearness_of(job, crash, &calls->items[i]);
        if (nearness > best ||
            (nearness == best && calls->items[i].entered < calls->items[root].entered))
            root = i, best = nearness;
    }
    return root;
}

static void list_members(int_vec *ranks, const struct stuck_call *call,
                         bool (*belongs)(const struct hang_member *))
{
    VEC_EACH (member, call->members)
        if (belongs(member))
            VEC_PUSH(*ranks, member->rank);
}

static bool is_usual(const struct hang_member *member)
{
    return member->signature >= 0 && !member->mismatched;
}

/* The minority is blamed if it stays one whatever the other members called. */
static void blame_mismatch(struct blame *blame, const struct stuck_call *root)
{
    size_t usual = stuck_call_count(root, is_usual);
    size_t others = root->members.count + (size_t)root->unidentified - usual;
    blame->cause = HANG_CAUSE_MISMATCH;
    if (usual)
        list_members(usual > others ? &blame->culprits : &blame->leads, root, member_is_mismatched);
    blame->lead_reason = LEAD_MISMATCHED;
}

static bool has_other_groups(const struct job *job, const struct stuck_call *root)
{
    VEC_EACH (summary, job->ranks)
        VEC_EACH (group, summary->groups)
            if (strcmp(group->name, root->group->name) != 0)
                return true;
    return false;
}

/* Of ranks that say themselves that they never came. With other groups about, one may be waiting
 * there for another, with time still to run. */
static void blame_absent(struct blame *blame, const struct job *job, const struct stuck_call *root,
                         const int_vec *idle)
{
    size_t entered = stuck_call_count(root, member_has_entered);
    size_t unknown = stuck_call_count(root, member_is_unknown) + (size_t)root->unidentified;
    int_vec absent = {0};
    VEC_EACH (member, root->members)
        if (member_is_absent(member) && member->summary->final.open_calls.count == 0)
            VEC_PUSH(absent, member->rank);
    if (absent.count > entered + unknown) {
        list_members(&blame->leads, root, member_has_entered);
        blame->lead_reason = LEAD_ENTERED_ALONE;
    } else if (absent.count && entered >= absent.count + (unknown > 0) &&
               (idle->count == 1 || !has_other_groups(job, root))) {
        blame->culprits = absent;
        blame->cause = HANG_CAUSE_HOLDS_UP;
        return;
    }
    VEC_FREE(absent);
}

/* A group's ranks are evenly spaced in nearly every layout, so two of them give the rest. */
static void mark_likely_members(const struct job *job, const struct stuck_call *call,
                                bool *is_likely)
{
    int64_t first_rank = -1, first_index = 0, stride = 0;
    VEC_EACH (member, call->members) {
        int64_t index =
            member->call ? member->summary->groups.items[member->call->group].own_index : -1;
        if (index < 0)
            continue;
        if (first_rank < 0)
            first_rank = member->rank, first_index = index;
        else if (!stride && index > first_index)
            stride = (member->rank - first_rank) / (index - first_index);
        if (member->rank != first_rank + stride * (index - first_index))
            return;
    }
    for (int64_t index = 0; stride && index < call->group->size; index++) {
        int64_t rank = first_rank + stride * (index - first_index);
        if (rank >= 0 && rank < job->world_size)
            is_likely[rank] = true;
    }
}

/* Of the idle ranks, those that some stuck call is seen to lack; or else all. */
static void suspect_idle(struct blame *blame, const struct job *job, const stuck_call_vec *calls,
                         const int_vec *idle)
{
    bool *is_likely = xcalloc((size_t)job->world_size, sizeof *is_likely), any = false;
    VEC_EACH (call, *calls)
        if (!is_of_whole_job(job, call) && !call->group->miscounted)
            mark_likely_members(job, call, is_likely);
    VEC_EACH (rank, *idle)
        any |= is_likely[*rank];
    VEC_EACH (rank, *idle)
        if ((!any || is_likely[*rank]) &&
            !(blame->culprits.count && bsearch(rank, blame->culprits.items, blame->culprits.count,
                                               sizeof *rank, compare_int)))
            VEC_PUSH(blame->leads, *rank);
    blame->lead_reason = LEAD_SILENT;
    free(is_likely);
}

static int64_t enqueued_by(const struct hang_member *member)
{
    return member->summary->groups.items[member->call->group].last_order;
}

static bool stands_out(const struct hang_member *member, enum lead_reason reason, int64_t timed_out,
                       int64_t most_enqueued)
{
    if (reason == LEAD_FINISHED)
        return member_has_finished(member);
    if (reason == LEAD_BEHIND)
        return !member_has_finished(member) && !member_is_unknown(member);
    if (reason == LEAD_LATE)
        return member->failed_at != UNKNOWN && member->entered > timed_out;
    return member->call && enqueued_by(member) < most_enqueued;
}

/* When all ranks wait, the few that differ from the rest are nearest to the fault. */
static void suspect_odd_ones(struct hang *hang)
{
    const struct stuck_call *root = hang_root(hang);
    struct blame *blame = &hang->blame;
    int64_t most_enqueued = 0;
    VEC_EACH (member, root->members)
        most_enqueued = max64(most_enqueued, member->call ? enqueued_by(member) : 0);
    for (int reason = LEAD_FINISHED; reason <= LEAD_ENQUEUED_LESS; reason++) {
        VEC_EACH (member, root->members)
            if (stands_out(member, reason, hang->span.end, most_enqueued))
                VEC_PUSH(blame->leads, member->rank);
        blame->lead_reason = reason;
        if (blame->leads.count && 2 * blame->leads.count < root->members.count)
            return;
        blame->leads.count = 0;
    }
}

static bool is_missing(const struct hang_member *member)
{
    return !member_has_entered(member);
}

/* The few that a call of the whole job lacks, as they wait in another. */
static void suspect_elsewhere(struct hang *hang, const struct job *job)
{
    VEC_EACH (call, hang->calls) {
        if (hang->blame.leads.count || !is_of_whole_job(job, call) ||
            2 * stuck_call_count(call, is_missing) >= call->members.count)
            continue;
        list_members(&hang->blame.leads, call, is_missing);
        hang->blame.lead_reason = LEAD_ELSEWHERE;
    }
}

static void blame_crashed(struct hang *hang, const struct crash *crash)
{
    VEC_EACH (rank, crash->alike)
        VEC_PUSH(hang->blame.culprits, *rank);
    hang->blame.cause = HANG_CAUSE_HOLDS_UP;
    VEC_EACH (member, hang->calls.items[hang->blame.root].members)
        if (member_is_unknown(member) && bsearch(&member->rank, crash->alike.items,
                                                 crash->alike.count, sizeof(int), compare_int))
            member->state = MEMBER_ABSENT;
}

static void blame_ranks(struct hang *hang, const struct job *job, const struct crash *crash)
{
    const struct stuck_call *root = hang_root(hang);
    struct blame *blame = &hang->blame;
    if (stuck_call_count(root, member_is_mismatched)) {
        blame_mismatch(blame, root);
        return;
    }
    int_vec idle = {0};
    for (int rank = 0; rank < job->world_size; rank++)
        if (is_idle(job, crash, rank))
            VEC_PUSH(idle, rank);
    blame_absent(blame, job, root, &idle);
    if (idle.count && blame->leads.count == 0)
        suspect_idle(blame, job, &hang->calls, &idle);
    else if (idle.count == 0 && !root->group->miscounted)
        suspect_odd_ones(hang);
    if (idle.count == 0)
        suspect_elsewhere(hang, job);
    VEC_FREE(idle);
}

struct hang log_hang_find(const struct job *job, const struct hang_request *request,
                          struct crash *crash)
{
    struct hang hang = {.calls = log_calls_find(job)};
    if (hang.calls.count == 0)
        return hang;
    hang.blame.root = choose_root(job, crash, &hang.calls);
    hang.span = stuck_call_span(hang_root(&hang));
    bool has_crashed = crash->first && !crash_may_follow_hang(crash);
    if (has_crashed && !crash->is_of_transport)
        blame_crashed(&hang, crash);
    else if (!job_provides(job, LACKS_JOB_RANKS))
        blame_ranks(&hang, job, crash);
    hang.status = has_crashed && hang_root(&hang)->waited < request->hang_after ? HANG_AFTER_CRASH
                                                                                : HANG_FOUND;
    if (!has_crashed)
        crash_free(crash);
    return hang;
}
