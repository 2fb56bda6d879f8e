/* Finds the collectives that ranks are stuck in, those of graph replays too. */
#include "analysis/hang/member_states.h"

/* Whether the collective cannot have completed, so that those in it must be waiting. */
static bool is_blocked(struct stuck_call *stuck, const struct member_list *list)
{
    size_t inside = stuck_call_count(stuck, member_is_inside);
    size_t waiting = stuck_call_count(stuck, member_is_waiting);
    bool someone_absent = stuck_call_count(stuck, member_is_absent) > 0;
    if (waiting == 0 || (!someone_absent && inside == 0))
        return false;
    member_states_compare(stuck, list);
    /* A broadcast's root, among others, can be done before a member arrives. */
    if (someone_absent)
        return inside > 0 || op_synchronises(stuck->op);
    return inside == stuck_call_count(stuck, member_has_entered) ||
           stuck_call_count(stuck, member_is_mismatched) > 0 ||
           (!stuck->group->on_device && !op_synchronises(stuck->op));
}

void stuck_collectives_find(struct stuck_search *search)
{
    member_list_vec lists = member_lists_find(search->job);
    VEC_EACH (list, lists) {
        struct stuck_call stuck = stuck_call_empty(STUCK_COLLECTIVE);
        VEC_EACH (order, list->open_orders) {
            member_states_find(&stuck, search->job, list, *order);
            if (!is_blocked(&stuck, list))
                continue;
            stuck_call_measure(&stuck, search->still_runs);
            /* If some members finished this one, they may be waiting in a later one. */
            if (stuck.waited > search->least_wait ||
                stuck_call_count(&stuck, member_has_finished) == 0)
                break;
        }
        stuck_search_offer(search, &stuck);
    }
    member_lists_free(&lists);
}
