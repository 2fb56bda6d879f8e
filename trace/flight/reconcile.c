/* Each rank dumps by itself, so the dumps of a run need not show one moment. They can be checked
 * against each other: no rank finishes an allreduce, or the like, that a member has not entered. */
#include <inttypes.h>

#include "trace/flight/combine.h"

const struct call *dump_member_last_joint_call(const struct dump_member *member)
{
    for (size_t i = member->calls.count; i--;)
        if (member->calls.items[i]->flags & CALL_SYNCHRONISES &&
            member->calls.items[i]->op != OP_ALLTOALL)
            return member->calls.items[i];
    return NULL;
}

/* What the entries of a group's members show. */
struct progress {
    int64_t first_open, last_entered;
    int64_t shift; /* from a status to a sequence number; UNKNOWN if statuses say nothing */
};

static struct progress progress_of(const struct shared_group *group)
{
    struct progress progress = {INT64_MAX, UNKNOWN, UNKNOWN};
    bool has_messages = false;
    VEC_EACH (member, group->members) {
        const struct group *own = member->group;
        VEC_EACH (call, member->open_calls)
            if ((*call)->progress == PROGRESS_UNFINISHED || (*call)->progress == PROGRESS_STARTED)
                progress.first_open = min64(progress.first_open, (*call)->order);
        progress.last_entered = max64(progress.last_entered, own->last_order);
        has_messages |= own->has_messages;
        /* Backends other than ProcessGroupNCCL count from 0. */
        if (own->last_order != UNKNOWN && own->last_enqueued != UNKNOWN &&
            (own->last_order == own->last_enqueued || own->last_order == own->last_enqueued + 1))
            progress.shift = max64(progress.shift, own->last_order - own->last_enqueued);
    }
    progress.shift = has_messages ? UNKNOWN : progress.shift;
    return progress;
}

/* Of the statuses that no name is tied to, the only one that could be this group's; or UNKNOWN. */
static int64_t nameless_status(const struct rank_summary *summary, const struct progress *progress)
{
    int64_t found = UNKNOWN;
    for (size_t i = summary->groups.count; i-- && !summary->groups.items[i].name[0];) {
        int64_t status = summary->groups.items[i].last_enqueued;
        if (status < progress->first_open - 1 - progress->shift ||
            status > progress->last_entered - progress->shift || status == found)
            continue;
        if (found != UNKNOWN)
            return UNKNOWN;
        found = status;
    }
    return found;
}

/* A dump of active calls alone looks the same whether the rank finished a call or never made it. */
static void find_last_orders(const struct shared_group *group)
{
    struct progress progress = progress_of(group);
    VEC_EACH (member, group->members) {
        const struct rank_summary *summary = member->summary;
        struct group *own = member->group;
        bool has_history =
            !summary->final.lacks_start || summary->calls.count || summary->p2p.count;
        if (own->last_entry != UNKNOWN || has_history || progress.first_open == INT64_MAX)
            continue;
        int64_t status = progress.shift == UNKNOWN       ? UNKNOWN
                         : own->last_enqueued != UNKNOWN ? own->last_enqueued
                                                         : nameless_status(summary, &progress);
        own->last_order = status == UNKNOWN ? UNKNOWN : status + progress.shift;
        own->last_entry = status == UNKNOWN ? 0 : UNKNOWN; /* a time with no number is unknown */
    }
}

static void reopen(struct open_call *call, const struct group *group)
{
    call->progress = PROGRESS_UNFINISHED;
    call->blocks = !group->on_device;
}

/* The last collective that all members are known to have entered, or else the first that one has
 * not. A member with no number says nothing. */
static int64_t entered_by_all(const struct shared_group *group)
{
    int64_t least = INT64_MAX;
    VEC_EACH (member, group->members) {
        const struct group *own = member->group;
        if (own->last_order != UNKNOWN)
            least = min64(least, own->last_order);
        else if (own->last_entry == UNKNOWN && !member->summary->final.lacks_start)
            least = 0;
    }
    return least;
}

/* A call that ended though a member never came has failed. If the dump proves that it succeeded,
 * that member's dump was taken earlier, while the job went on. */
static bool check_finished(const struct shared_group *group)
{
    int64_t entered = entered_by_all(group);
    bool went_on = false;
    VEC_EACH (member, group->members) {
        const struct call *last = dump_member_last_joint_call(member);
        bool is_ahead = last && last->sequence > entered;
        int64_t first_doubt = INT64_MAX;
        VEC_EACH (call, member->open_calls)
            if ((*call)->progress == PROGRESS_ENQUEUED)
                first_doubt = min64(first_doubt, (*call)->order);
        if (is_ahead && first_doubt - 1 > entered) {
            went_on = true;
            continue;
        }
        VEC_EACH (call, member->open_calls)
            if ((*call)->progress == PROGRESS_ENQUEUED && (*call)->order > entered &&
                (is_ahead || op_synchronises((*call)->op)))
                reopen(*call, member->group);
    }
    return went_on;
}

static bool differ(const struct call *a, const struct call *b)
{
    if (a->op != b->op)
        return a->op != OP_UNKNOWN && b->op != OP_UNKNOWN;
    return op_has_one_size(a->op) && a->bytes != b->bytes && a->bytes != UNKNOWN &&
           b->bytes != UNKNOWN;
}

struct mismatch {
    const struct dump_member *member;
    const struct call *own, *usual;
};

static struct mismatch first_mismatch(const struct shared_group *group)
{
    const struct dump_member *fullest = shared_group_fullest(group);
    struct mismatch first = {0};
    VEC_EACH (member, group->members) {
        VEC_EACH (call, member->calls) {
            const struct call *other = dump_member_call(fullest, (*call)->sequence);
            if (first.own && (*call)->sequence >= first.own->sequence)
                break;
            if (other && differ(*call, other))
                first = (struct mismatch){member, *call, other};
        }
    }
    return first;
}

/* NCCL checks nothing, so a mismatched call can end with wrong data, and leave the next one stuck.
 */
static void check_history(const struct shared_group *group, string_vec *warnings)
{
    struct mismatch mismatch = first_mismatch(group);
    if (!mismatch.own)
        return;
    int64_t sequence = mismatch.own->sequence;
    size_t recent = 0;
    bool has_stopped = progress_of(group).first_open != INT64_MAX;
    VEC_EACH (member, group->members) {
        VEC_EACH (call, member->open_calls) {
            recent += (*call)->order == sequence;
            has_stopped |= (*call)->order == sequence && (*call)->progress == PROGRESS_ENQUEUED;
        }
    }
    if (has_stopped && recent == group->members.count) {
        VEC_EACH (member, group->members)
            VEC_EACH (call, member->open_calls)
                if ((*call)->order == sequence)
                    reopen(*call, member->group);
        return;
    }
    WARN(warnings,
         "%s: rank %d finished collective %" PRId64 " of %s as %s (%s), and rank %d as %s (%s). "
         "The ranks were out of step from there, and their data may be wrong.",
         summary_path(mismatch.member->summary), mismatch.member->summary->rank, sequence,
         mismatch.member->group->name, op_name(mismatch.own->op),
         format_bytes(mismatch.own->bytes).text, shared_group_fullest(group)->summary->rank,
         op_name(mismatch.usual->op), format_bytes(mismatch.usual->bytes).text);
}

/* A broadcast's root can be done with it while the others wait in an allreduce. */
static void reopen_beside_stuck(const struct shared_group *group)
{
    int64_t order = progress_of(group).first_open;
    struct call stuck = {0};
    VEC_EACH (member, group->members)
        VEC_EACH (call, member->open_calls)
            if ((*call)->order == order && (*call)->progress != PROGRESS_FINISHED)
                stuck = (struct call){.op = (*call)->op, .bytes = (*call)->bytes};
    VEC_EACH (member, group->members)
        VEC_EACH (call, member->open_calls)
            if ((*call)->order == order && (*call)->progress != PROGRESS_STARTED &&
                differ(&stuck, &(struct call){.op = (*call)->op, .bytes = (*call)->bytes}))
                reopen(*call, member->group);
}

/* Where states lag, a rank whose last call a peer has finished is done with it too; or else it is
 * about to be missed in the next. */
static void close_beside_finished(const struct shared_group *group)
{
    const struct group *first = group->members.items->group;
    if (group->members.count != (size_t)first->size)
        return;
    int64_t entered = entered_by_all(group);
    const struct dump_member *fullest = shared_group_fullest(group);
    VEC_EACH (member, group->members) {
        if (!member->summary->final.states_lag ||
            !dump_member_call(fullest, member->group->last_order))
            continue;
        VEC_EACH (call, member->open_calls) {
            const struct call *done = dump_member_call(fullest, (*call)->order);
            if (done &&
                (first->on_device || done->end != UNKNOWN ||
                 fullest->group->last_order > done->sequence) &&
                done->flags & CALL_SYNCHRONISES && done->sequence <= entered &&
                (*call)->failed_at == UNKNOWN &&
                !differ(done, &(struct call){.op = (*call)->op, .bytes = (*call)->bytes}))
                (*call)->progress = PROGRESS_FINISHED;
        }
    }
}

void dumps_reconcile(const shared_group_vec *groups, string_vec *warnings)
{
    bool went_on = false;
    VEC_EACH (group, *groups) {
        find_last_orders(group);
        went_on |= check_finished(group);
        close_beside_finished(group);
        check_history(group, warnings);
        reopen_beside_stuck(group);
    }
    VEC_EACH (group, *groups)
        VEC_EACH (member, group->members)
            member->summary->final.was_moving |= went_on;
}
