/* Finds the collectives that ranks are stuck in, those of graph replays too. */
#include "analysis/hang/member_states.h"
#include "analysis/hang/snapshot.h"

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

static void find_in_recording(struct stuck_search *search, const struct member_list *list)
{
    struct stuck_call stuck = stuck_call_empty(STUCK_COLLECTIVE);
    VEC_EACH (order, list->open_orders) {
        member_states_find(&stuck, search->job, list, *order);
        if (!is_blocked(&stuck, list))
            continue;
        stuck_call_measure(&stuck, search->still_runs);
        /* If some members finished this one, they may be waiting in a later one. */
        if (stuck.waited > search->least_wait || stuck_call_count(&stuck, member_has_finished) == 0)
            break;
    }
    stuck_search_offer(search, &stuck);
}

/* The first in which members were left behind, and the first that none has finished. */
static void find_in_snapshot(struct stuck_search *search, const struct member_list *list)
{
    bool has_found = false;
    VEC_EACH (order, list->open_orders) {
        struct stuck_call stuck = stuck_call_empty(STUCK_COLLECTIVE);
        member_states_find(&stuck, search->job, list, *order);
        bool has_finished = stuck_call_count(&stuck, member_has_finished);
        bool is_wanted = !has_found || !has_finished;
        if (is_wanted)
            member_states_compare(&stuck, list);
        if (!is_wanted || !snapshot_is_blocked(search, &stuck)) {
            VEC_FREE(stuck.members);
            continue;
        }
        stuck_call_measure(&stuck, false);
        VEC_PUSH(search->found, stuck);
        has_found = true;
        if (!has_finished)
            break;
    }
}

void stuck_collectives_find(struct stuck_search *search)
{
    member_list_vec lists = member_lists_find(search->job);
    VEC_EACH (list, lists)
        (job_provides(search->job, IS_SNAPSHOT) ? find_in_snapshot : find_in_recording)(search,
                                                                                        list);
    member_lists_free(&lists);
}
