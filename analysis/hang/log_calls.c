/* Finds the calls that a log says timed out, and what is known of each member. */
#include "analysis/hang/log_hang.h"
#include "analysis/hang/member_states.h"

/* Of a name that stands for several groups. More would tell no more. */
#define MAX_CALLS_OF_NAME 16

static struct hang_member member_of(const struct job *job, const struct member_listed_member *entry,
                                    int64_t order)
{
    bool is_behind = false;
    VEC_EACH (call, entry->open_calls) {
        if ((*call)->order == order)
            return member_inside(entry->summary, *call);
        is_behind |= (*call)->order < order;
    }
    struct hang_member member = member_outside(job, entry->rank, UNKNOWN, 0);
    member.state = !entry->group                      ? MEMBER_SILENT
                   : entry->group->last_order < order ? MEMBER_ABSENT
                   : is_behind                        ? MEMBER_SILENT
                                                      : MEMBER_FINISHED;
    return member;
}

static void add_call(stuck_call_vec *calls, const struct job *job, const struct member_list *list,
                     int64_t order)
{
    struct stuck_call stuck = stuck_call_empty(STUCK_COLLECTIVE);
    stuck.group = list->group;
    stuck.unidentified = list->unidentified;
    VEC_EACH (entry, list->entries) {
        struct hang_member member = member_of(job, entry, order);
        if (member.call || !list->group->miscounted)
            VEC_PUSH(stuck.members, member);
        if (!member.call || member.failed_at == UNKNOWN)
            continue;
        stuck.kind = member.op == OP_SEND_RECV ? STUCK_MESSAGE : STUCK_COLLECTIVE;
        stuck.sequence = stuck.kind == STUCK_COLLECTIVE ? member.call->sequence : UNKNOWN;
    }
    member_states_compare(&stuck, list);
    stuck_call_measure(&stuck, false);
    stuck.waited = stuck.waited > 0 ? stuck.waited : UNKNOWN;
    VEC_PUSH(*calls, stuck);
}

stuck_call_vec log_calls_find(const struct job *job)
{
    stuck_call_vec calls = {0};
    member_list_vec lists = member_lists_find(job);
    VEC_EACH (list, lists) {
        int64_vec orders = {0};
        VEC_EACH (entry, list->entries)
            VEC_EACH (call, entry->open_calls)
                if ((*call)->failed_at != UNKNOWN)
                    VEC_PUSH(orders, (*call)->order);
        size_t count = orders.count ? sort_distinct64(orders.items, orders.count) : 0;
        for (size_t i = 0; i < count && i < (list->group->miscounted ? MAX_CALLS_OF_NAME : 1); i++)
            add_call(&calls, job, list, orders.items[i]);
        VEC_FREE(orders);
    }
    member_lists_free(&lists);
    return calls;
}
