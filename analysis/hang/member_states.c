#include "analysis/hang/member_states.h"

#include "base/names.h"

/* Files that were cut off together end this close: a heartbeat, a flush, and some to spare. */
#define FILE_END_SLACK (3 * SECOND)

static int by_order(const void *a, const void *b)
{
    return COMPARE((*(const struct open_call *const *)a)->order,
                   (*(const struct open_call *const *)b)->order);
}

static void add_entry(struct member_list *list, const struct rank_summary *summary,
                      const struct group *group)
{
    struct member_listed_member entry = {summary->rank, summary, .group = group};
    VEC_EACH (call, summary->final.open_calls) {
        if (&summary->groups.items[call->group] == group && call->order != UNKNOWN) {
            VEC_PUSH(entry.open_calls, call);
            VEC_PUSH(list->open_orders, call->order);
        }
    }
    VEC_SORT(entry.open_calls, by_order);
    VEC_PUSH(list->entries, entry);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct member_listed_member *)a)->rank,
                   ((const struct member_listed_member *)b)->rank);
}

/* Adds the members that have no file, or whose file lacks the group. */
static void add_missing_members(struct member_list *list, const struct job *job)
{
    const struct group *group = list->group;
    size_t present = list->entries.count;
    bool is_world = group->size == job->world_size;
    for (size_t i = 0; i < (is_world ? (size_t)group->size : group->members.count); i++) {
        struct member_listed_member entry = {.rank = is_world ? (int)i : group->members.items[i]};
        if (bsearch(&entry, list->entries.items, present, sizeof entry, by_rank))
            continue;
        int rank_index = job_rank_index(job, entry.rank);
        entry.summary = rank_index < 0 ? NULL : &job->ranks.items[rank_index];
        VEC_PUSH(list->entries, entry);
    }
    VEC_SORT(list->entries, by_rank);
    list->unidentified = (int)max64(group->size - (int64_t)list->entries.count, 0);
    int64_vec *orders = &list->open_orders;
    orders->count = sort_distinct64(orders->items, orders->count);
}

/* Groups with no name are told apart by the order in which the rank made them. */
static char *group_key(const struct job *job, const struct group *group)
{
    char *key = group->size == 1 ? NULL : comm_key(job, group);
    char *longer = key && !group->named ? xformat("%s%s", group->name, key) : NULL;
    if (longer)
        free(key);
    return longer ? longer : key;
}

member_list_vec member_lists_find(const struct job *job)
{
    member_list_vec lists = {0};
    struct names keys = {0};
    VEC_EACH (summary, job->ranks) {
        VEC_EACH (group, summary->groups) {
            char *key = group_key(job, group);
            if (!key)
                continue;
            size_t index = names_intern(&keys, text_of(key));
            if (index >= lists.count)
                index = VEC_PUSH(lists, (struct member_list){.group = group});
            add_entry(&lists.items[index], summary, group);
            free(key);
        }
    }
    names_free(&keys);
    VEC_EACH (list, lists)
        if (list->open_orders.count)
            add_missing_members(list, job);
    return lists;
}

void member_lists_free(member_list_vec *lists)
{
    VEC_EACH (list, *lists) {
        VEC_EACH (entry, list->entries)
            VEC_FREE(entry->open_calls);
        VEC_FREE(list->entries);
        VEC_FREE(list->open_orders);
    }
    VEC_FREE(*lists);
}

static const struct open_call *open_call_at(const struct member_listed_member *entry, int64_t order)
{
    size_t at = VEC_PARTITION(call, entry->open_calls, (*call)->order < order);
    return at < entry->open_calls.count && entry->open_calls.items[at]->order == order
               ? entry->open_calls.items[at]
               : NULL;
}

static enum member_state state_with_open_call(const struct open_call *call,
                                              const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    if (call->failed_at != UNKNOWN) {
        bool trained_on = summary->steps.count && VEC_LAST(summary->steps).start > call->failed_at;
        return final->exited_cleanly || trained_on ? MEMBER_FINISHED : MEMBER_INSIDE;
    }
    /* Its exit may be among what was lost. */
    if (final->last_loss >= call->entered && (call->by_channels || call->blocks))
        return MEMBER_RECORDS_LOST;
    /* A request that was never waited for, or a kernel whose record never came. */
    if (final->exited_cleanly && !call->blocks)
        return MEMBER_FINISHED;
    return call->progress == PROGRESS_ENQUEUED ? MEMBER_ENQUEUED : MEMBER_INSIDE;
}

/* `peers_until` is how long the files of those that entered go on. */
static enum member_state state_without_open_call(const struct member_listed_member *entry,
                                                 int64_t order, int64_t peers_until)
{
    const struct final_state *final = &entry->summary->final;
    int64_t last_entry = entry->group ? entry->group->last_entry : UNKNOWN;
    int64_t unrecorded_until = max64(final->last_loss, final->last_pause);
    if (entry->group && entry->group->last_order >= order)
        return MEMBER_FINISHED;
    if (unrecorded_until != UNKNOWN && unrecorded_until >= last_entry)
        return MEMBER_RECORDS_LOST;
    const struct rank_summary *summary = entry->summary;
    bool was_seen_at_all =
        summary->groups.count || summary->steps.count || summary->gpu.pci_address;
    bool lacks_numbers =
        entry->group && last_entry != UNKNOWN && entry->group->last_order == UNKNOWN;
    if (!was_seen_at_all || lacks_numbers)
        return MEMBER_RECORDS_LOST;
    return !final->has_end && final->time < peers_until - FILE_END_SLACK ? MEMBER_FILE_STOPS
                                                                         : MEMBER_ABSENT;
}

/* A missing start means "queued" only if the same source, CUPTI or NCCL's channels, showed a peer's
 * start. */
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

/* A member that entered after a peer had timed out counts as absent. */
static void find_too_late(struct hang *hang)
{
    int64_t timed_out = INT64_MAX;
    VEC_EACH (member, hang->members)
        if (member_is_waiting(member) && member->call->failed_at != UNKNOWN &&
            member->call->failed_at - member->call->entered > SECOND)
            timed_out = min64(timed_out, member->call->failed_at);
    VEC_EACH (member, hang->members)
        if (member->call && member->call->entered > timed_out)
            member->state = MEMBER_ABSENT;
}

void member_states_find(struct hang *hang, const struct member_list *list, int64_t order)
{
    hang->members.count = 0;
    hang->group = list->group;
    hang->unidentified = list->unidentified;
    hang->entered = INT64_MAX;
    int64_t peers_until = 0;
    VEC_EACH (entry, list->entries) {
        const struct open_call *call = open_call_at(entry, order);
        VEC_PUSH(hang->members,
                 (struct hang_member){entry->rank, entry->summary, MEMBER_NO_FILE, call,
                                      call ? call->op : OP_UNKNOWN, call ? call->bytes : UNKNOWN,
                                      call ? call->root : -1, .signature = -1});
        if (!call)
            continue;
        hang->sequence = call->sequence;
        hang->entered = min64(hang->entered, call->entered);
        peers_until = max64(peers_until, entry->summary->final.time);
    }
    VEC_EACH (member, hang->members) {
        const struct member_listed_member *entry =
            &list->entries.items[member - hang->members.items];
        if (member->call)
            member->state = state_with_open_call(member->call, member->summary);
        else if (member->summary)
            member->state = state_without_open_call(entry, order, peers_until);
    }
    find_queued(hang);
    find_too_late(hang);
}

static void look_up_finished_call(struct hang_member *member, const struct group *group,
                                  int64_t sequence)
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
    /* No NCCL collective takes different sizes on different ranks. */
    bool sizes_differ = a->bytes != b->bytes && a->bytes != UNKNOWN && b->bytes != UNKNOWN;
    bool roots_differ = a->root != b->root && a->root >= 0 && b->root >= 0;
    return calls_look_alike(&left, &right) && !roots_differ &&
           !(hang->group->on_device && sizes_differ);
}

struct signature {
    const struct hang_member *example;
    size_t members;
};

void member_states_compare(struct hang *hang, const struct member_list *list)
{
    VEC_EACH (member, hang->members)
        if (member->state == MEMBER_FINISHED && !member->call)
            look_up_finished_call(member, list->entries.items[member - hang->members.items].group,
                                  hang->sequence);
    VEC(struct signature) signatures = {0};
    VEC_EACH (member, hang->members) {
        if (member->op == OP_UNKNOWN)
            continue;
        size_t index = 0;
        while (index < signatures.count &&
               !are_alike(hang, member, signatures.items[index].example))
            index++;
        if (index >= signatures.count)
            index = VEC_PUSH(signatures, (struct signature){member, 0});
        signatures.items[index].members++;
        member->signature = (int)index;
    }
    const struct signature *usual = NULL;
    size_t ties = 0;
    VEC_EACH (signature, signatures)
        usual = !usual || signature->members > usual->members ? signature : usual;
    VEC_EACH (signature, signatures)
        ties += signature != usual && signature->members == usual->members;
    hang->op = usual ? usual->example->op : OP_UNKNOWN;
    hang->bytes = usual ? usual->example->bytes : UNKNOWN;
    VEC_EACH (member, hang->members)
        member->mismatched =
            member->signature >= 0 && (ties || &signatures.items[member->signature] != usual);
    VEC_FREE(signatures);
}
