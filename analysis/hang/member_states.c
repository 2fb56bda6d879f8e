#include "analysis/hang/member_states.h"

#include "base/names.h"

/* Files that were cut off together end this close: a heartbeat, a flush, and some to spare. */
#define RAGGED_END (3 * SECOND)

static int by_order(const void *a, const void *b)
{
    return COMPARE((*(const struct open_call *const *)a)->order,
                   (*(const struct open_call *const *)b)->order);
}

static void add_entry(struct roster *roster, const struct rank_summary *summary,
                      const struct group *group)
{
    struct roster_entry entry = {summary->rank, summary, .group = group};
    VEC_EACH (call, summary->final.open_calls) {
        if (&summary->groups.items[call->group] == group && call->order != UNKNOWN) {
            VEC_PUSH(entry.open_calls, call);
            VEC_PUSH(roster->open_orders, call->order);
        }
    }
    VEC_SORT(entry.open_calls, by_order);
    VEC_PUSH(roster->entries, entry);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct roster_entry *)a)->rank, ((const struct roster_entry *)b)->rank);
}

/* Adds the members whose files lack the group, or who have none. */
static void complete(struct roster *roster, const struct job *job)
{
    const struct group *group = roster->group;
    size_t present = roster->entries.count;
    bool is_world = group->size == job->world_size;
    for (size_t i = 0; i < (is_world ? (size_t)group->size : group->members.count); i++) {
        struct roster_entry entry = {.rank = is_world ? (int)i : group->members.items[i]};
        if (bsearch(&entry, roster->entries.items, present, sizeof entry, by_rank))
            continue;
        int rank_index = job_rank_index(job, entry.rank);
        entry.summary = rank_index < 0 ? NULL : &job->ranks.items[rank_index];
        VEC_PUSH(roster->entries, entry);
    }
    VEC_SORT(roster->entries, by_rank);
    roster->unidentified = (int)max64(group->size - (int64_t)roster->entries.count, 0);
    int64_vec *orders = &roster->open_orders;
    orders->count = sort_distinct64(orders->items, orders->count);
}

/* Groups with no name are told apart by the order in which the rank made them. */
static char *roster_key(const struct job *job, const struct group *group)
{
    char *key = group->size == 1 ? NULL : comm_key(job, group);
    char *longer = key && !group->named ? xformat("%s%s", group->name, key) : NULL;
    if (longer)
        free(key);
    return longer ? longer : key;
}

roster_vec rosters_find(const struct job *job)
{
    roster_vec rosters = {0};
    struct names keys = {0};
    VEC_EACH (summary, job->ranks) {
        VEC_EACH (group, summary->groups) {
            char *key = roster_key(job, group);
            if (!key)
                continue;
            size_t index = names_intern(&keys, text_of(key));
            if (index >= rosters.count)
                index = VEC_PUSH(rosters, (struct roster){.group = group});
            add_entry(&rosters.items[index], summary, group);
            free(key);
        }
    }
    names_free(&keys);
    VEC_EACH (roster, rosters)
        if (roster->open_orders.count)
            complete(roster, job);
    return rosters;
}

void rosters_free(roster_vec *rosters)
{
    VEC_EACH (roster, *rosters) {
        VEC_EACH (entry, roster->entries)
            VEC_FREE(entry->open_calls);
        VEC_FREE(roster->entries);
        VEC_FREE(roster->open_orders);
    }
    VEC_FREE(*rosters);
}

static const struct open_call *open_call_at(const struct roster_entry *entry, int64_t order)
{
    size_t at = VEC_PARTITION(call, entry->open_calls, (*call)->order < order);
    return at < entry->open_calls.count && entry->open_calls.items[at]->order == order
               ? entry->open_calls.items[at]
               : NULL;
}

static enum member_state standing_inside(const struct open_call *call,
                                         const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    if (call->gave_up != UNKNOWN) {
        bool trained_on = summary->steps.count && VEC_LAST(summary->steps).start > call->gave_up;
        return final->exited_well || trained_on ? MEMBER_FINISHED : MEMBER_INSIDE;
    }
    /* Its exit may be among what was lost. */
    if (final->last_loss >= call->entered && (call->by_channels || call->blocks))
        return MEMBER_RECORDS_LOST;
    /* A request that was never waited for, or a kernel whose record never came. */
    if (final->exited_well && !call->blocks)
        return MEMBER_FINISHED;
    return call->progress == PROGRESS_ENQUEUED ? MEMBER_ENQUEUED : MEMBER_INSIDE;
}

/* `peers_until` is how long the files of those that entered go on. */
static enum member_state standing_outside(const struct roster_entry *entry, int64_t order,
                                          int64_t peers_until)
{
    const struct final_state *final = &entry->summary->final;
    int64_t last_entry = entry->group ? entry->group->last_entry : UNKNOWN;
    int64_t blind_until = max64(final->last_loss, final->last_pause);
    if (entry->group && entry->group->last_order >= order)
        return MEMBER_FINISHED;
    if (blind_until != UNKNOWN && blind_until >= last_entry)
        return MEMBER_RECORDS_LOST;
    const struct rank_summary *summary = entry->summary;
    bool was_seen_at_all =
        summary->groups.count || summary->steps.count || summary->gpu.pci_address;
    bool lacks_numbers =
        entry->group && last_entry != UNKNOWN && entry->group->last_order == UNKNOWN;
    if (!was_seen_at_all || lacks_numbers)
        return MEMBER_RECORDS_LOST;
    return !final->has_end && final->time < peers_until - RAGGED_END ? MEMBER_FILE_STOPS
                                                                     : MEMBER_ABSENT;
}

/* No start counts against a rank only where the same means showed a peer's. */
static void find_queued(struct hang *hang)
{
    bool started[2] = {false, false};
    VEC_EACH (member, hang->members)
        if (member_is_waiting(member) && member->call->progress == PROGRESS_STARTED)
            started[member->call->by_channels] = true;
    VEC_EACH (member, hang->members) {
        const struct open_call *call = member->call;
        if (member_is_waiting(member) && started[call->by_channels] &&
            call->progress == (call->by_channels ? PROGRESS_ENQUEUED : PROGRESS_UNFINISHED))
            member->state = MEMBER_QUEUED;
    }
}

/* One that came after a peer's timeout was absent when it mattered. */
static void find_too_late(struct hang *hang)
{
    int64_t timed_out = INT64_MAX;
    VEC_EACH (member, hang->members)
        if (member_is_waiting(member) && member->call->gave_up != UNKNOWN &&
            member->call->gave_up - member->call->entered > SECOND)
            timed_out = min64(timed_out, member->call->gave_up);
    VEC_EACH (member, hang->members)
        if (member->call && member->call->entered > timed_out)
            member->state = MEMBER_ABSENT;
}

void roll_call(struct hang *hang, const struct roster *roster, int64_t order)
{
    hang->members.count = 0;
    hang->group = roster->group;
    hang->unidentified = roster->unidentified;
    hang->entered = INT64_MAX;
    int64_t peers_until = 0;
    VEC_EACH (entry, roster->entries) {
        const struct open_call *call = open_call_at(entry, order);
        VEC_PUSH(hang->members,
                 (struct hang_member){entry->rank, entry->summary, MEMBER_NO_FILE, call,
                                      call ? call->op : OP_UNKNOWN, call ? call->bytes : UNKNOWN,
                                      call ? call->root : -1, .form = -1});
        if (!call)
            continue;
        hang->sequence = call->sequence;
        hang->entered = min64(hang->entered, call->entered);
        peers_until = max64(peers_until, entry->summary->final.time);
    }
    VEC_EACH (member, hang->members) {
        const struct roster_entry *entry = &roster->entries.items[member - hang->members.items];
        if (member->call)
            member->state = standing_inside(member->call, member->summary);
        else if (member->summary)
            member->state = standing_outside(entry, order, peers_until);
    }
    find_queued(hang);
    find_too_late(hang);
}

static void recall_finished(struct hang_member *member, const struct group *group, int64_t sequence)
{
    const struct rank_summary *summary = member->summary;
    for (size_t i = summary->calls.count; i--;) {
        const struct call *call = &summary->calls.items[i];
        if (&summary->groups.items[call->group] == group && call->sequence == sequence) {
            member->op = call->op;
            member->bytes = call->bytes;
            member->root = call->root;
            return;
        }
    }
}

static bool are_alike(const struct hang *hang, const struct hang_member *a,
                      const struct hang_member *b)
{
    struct call left = {.op = a->op, .bytes = a->bytes}, right = {.op = b->op, .bytes = b->bytes};
    /* NCCL has no form with parts of different sizes. */
    bool sizes_differ = a->bytes != b->bytes && a->bytes != UNKNOWN && b->bytes != UNKNOWN;
    bool roots_differ = a->root != b->root && a->root >= 0 && b->root >= 0;
    return calls_look_alike(&left, &right) && !roots_differ &&
           !(hang->group->on_device && sizes_differ);
}

struct form {
    const struct hang_member *example;
    size_t members;
};

void roll_call_compare(struct hang *hang, const struct roster *roster)
{
    VEC_EACH (member, hang->members)
        if (member->state == MEMBER_FINISHED && !member->call)
            recall_finished(member, roster->entries.items[member - hang->members.items].group,
                            hang->sequence);
    VEC(struct form) forms = {0};
    VEC_EACH (member, hang->members) {
        if (member->op == OP_UNKNOWN)
            continue;
        size_t index = 0;
        while (index < forms.count && !are_alike(hang, member, forms.items[index].example))
            index++;
        if (index >= forms.count)
            index = VEC_PUSH(forms, (struct form){member, 0});
        forms.items[index].members++;
        member->form = (int)index;
    }
    const struct form *usual = NULL;
    size_t rivals = 0;
    VEC_EACH (form, forms)
        usual = !usual || form->members > usual->members ? form : usual;
    VEC_EACH (form, forms)
        rivals += form != usual && form->members == usual->members;
    hang->op = usual ? usual->example->op : OP_UNKNOWN;
    hang->bytes = usual ? usual->example->bytes : UNKNOWN;
    VEC_EACH (member, hang->members)
        member->mismatched = member->form >= 0 && (rivals || &forms.items[member->form] != usual);
    VEC_FREE(forms);
}
