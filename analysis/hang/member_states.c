#include "analysis/hang/member_states.h"

#include "base/names.h"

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

static struct hang_member member_without_open_call(const struct job *job,
                                                   const struct member_listed_member *entry,
                                                   int64_t order, int64_t peers_until)
{
    const struct group *group = entry->group;
    const struct rank_summary *summary = entry->summary;
    struct hang_member member =
        member_outside(job, entry->rank, group ? group->last_entry : UNKNOWN, peers_until);
    if (!summary)
        return member;
    bool is_watched = summary->groups.count || summary->steps.count || summary->gpu.pci_address ||
                      summary->final.never_joined || summary->final.setups.count;
    bool lacks_numbers = group && group->last_entry != UNKNOWN && group->last_order == UNKNOWN;
    if (group && group->last_order >= order)
        member.state = MEMBER_FINISHED;
    else if (!is_watched || lacks_numbers)
        member.state = MEMBER_RECORDS_LOST;
    return member;
}

/* A missing start means "queued" only if the same source, CUPTI or NCCL's channels, showed a peer's
 * start. */
static void find_queued(struct stuck_call *stuck)
{
    bool started[2] = {false, false};
    VEC_EACH (member, stuck->members)
        if (member_is_waiting(member) && member->call->progress == PROGRESS_STARTED)
            started[member->call->by_channels] = true;
    VEC_EACH (member, stuck->members) {
        const struct open_call *call = member->call;
        if (member_is_waiting(member) && started[call->by_channels] &&
            call->progress == (call->by_channels ? PROGRESS_ENQUEUED : PROGRESS_UNFINISHED))
            member->state = MEMBER_QUEUED;
    }
}

void member_states_find(struct stuck_call *stuck, const struct job *job,
                        const struct member_list *list, int64_t order)
{
    stuck->members.count = 0;
    stuck->group = list->group;
    stuck->unidentified = list->unidentified;
    int64_t peers_until = 0;
    VEC_EACH (entry, list->entries) {
        const struct open_call *call = open_call_at(entry, order);
        if (!call)
            continue;
        stuck->sequence = call->sequence;
        peers_until = max64(peers_until, entry->summary->final.time);
    }
    VEC_EACH (entry, list->entries) {
        const struct open_call *call = open_call_at(entry, order);
        VEC_PUSH(stuck->members, call ? member_inside(entry->summary, call)
                                      : member_without_open_call(job, entry, order, peers_until));
    }
    if (!job_provides(job, IS_SNAPSHOT))
        find_queued(stuck);
    stuck_call_mark_too_late(stuck);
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

static bool are_alike(const struct stuck_call *stuck, const struct hang_member *a,
                      const struct hang_member *b)
{
    struct call left = {.op = a->op, .bytes = a->bytes}, right = {.op = b->op, .bytes = b->bytes};
    /* No NCCL collective takes different sizes on different ranks. A snapshot has PyTorch's. */
    bool sizes_agree =
        rank_is_snapshot(a->summary) ? op_has_one_size(a->op) : stuck->group->on_device;
    bool sizes_differ = a->bytes != b->bytes && a->bytes != UNKNOWN && b->bytes != UNKNOWN;
    sizes_differ |=
        member_elements(a) && member_elements(b) && member_elements(a) != member_elements(b);
    bool roots_differ = a->root != b->root && a->root >= 0 && b->root >= 0;
    return calls_look_alike(&left, &right) && !roots_differ && !(sizes_agree && sizes_differ);
}

struct signature {
    const struct hang_member *example;
    size_t members;
};

void member_states_compare(struct stuck_call *stuck, const struct member_list *list)
{
    VEC_EACH (member, stuck->members)
        if (member->state == MEMBER_FINISHED && !member->call)
            look_up_finished_call(member, list->entries.items[member - stuck->members.items].group,
                                  stuck->sequence);
    VEC(struct signature) signatures = {0};
    VEC_EACH (member, stuck->members) {
        if (member->op == OP_UNKNOWN)
            continue;
        size_t index = 0;
        while (index < signatures.count &&
               !are_alike(stuck, member, signatures.items[index].example))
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
    stuck->op = usual ? usual->example->op : OP_UNKNOWN;
    stuck->bytes = usual ? usual->example->bytes : UNKNOWN;
    VEC_EACH (member, stuck->members)
        member->mismatched =
            member->signature >= 0 && (ties || &signatures.items[member->signature] != usual);
    VEC_FREE(signatures);
}
