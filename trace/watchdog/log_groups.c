/* Tells which ranks' calls are in the same group. A log lists no members, and older releases of
 * PyTorch give several groups one name, or none. */
#include "trace/watchdog/log_ranks.h"

/* Calls of these kinds are counted apart. */
enum call_kind {
    CALLS_COLLECTIVE,
    CALLS_MESSAGE, /* sends, receives, and batches that may be such */
    CALLS_UNNAMED, /* known only by a traceback or the like, so of any group */
};

/* Each such group lists all ranks, and no real job has as many. */
#define MAX_WHOLE_GROUPS 8

struct log_group {
    const struct log_fact *named; /* or NULL */
    enum call_kind kind;
    int size, highest_index;
    enum collective_op op; /* of its first call that has one */
    bool ops_differ;
    bool has_other_numbers; /* some member's number in it is not its rank */
    bool has_number_twice;
    bool is_excess; /* it has all ranks, but MAX_WHOLE_GROUPS came before it */
};

struct grouping {
    const struct job_log *log;
    int world_size;
    struct names keys, members, signatures;
    VEC(struct log_group) groups;
    int_vec rank_of_member;
};

static struct log_group *group_of(struct grouping *grouping, const struct log_call *call)
{
    const struct log_fact *facts = &call->facts, *named = call->of_group;
    enum call_kind kind = facts->direction || facts->is_batch ? CALLS_MESSAGE
                          : facts->kind == FACT_EXCEPTION     ? CALLS_UNNAMED
                                                              : CALLS_COLLECTIVE;
    uint64_t name = named ? text_hash(fact_text(grouping->log, named, named->group), 0) : 0;
    size_t index = KEY_INDEX(&grouping->keys, (int64_t)name, kind);
    if (index >= grouping->groups.count)
        index = VEC_PUSH(grouping->groups, (struct log_group){named, .kind = kind});
    return &grouping->groups.items[index];
}

static void survey_call(struct grouping *grouping, int rank, const struct log_call *call)
{
    struct log_group *group = group_of(grouping, call);
    const struct log_fact *facts = &call->facts;
    group->size = (int)max64(group->size, facts->size);
    group->highest_index = (int)max64(group->highest_index, facts->index);
    group->ops_differ |= group->op && facts->op && group->op != facts->op;
    group->op = group->op ? group->op : facts->op;
    if (facts->index < 0)
        return;
    group->has_other_numbers |= facts->index != rank;
    size_t member = KEY_INDEX(&grouping->members, group - grouping->groups.items, facts->index);
    if (member >= grouping->rank_of_member.count)
        member = VEC_PUSH(grouping->rank_of_member, rank);
    group->has_number_twice |= grouping->rank_of_member.items[member] != rank;
}

/* Whether the name may stand for several groups, whose calls cannot be compared. */
static bool is_several(const struct grouping *grouping, const struct log_group *group)
{
    return group->has_number_twice || grouping->log->ranks_are_ambiguous ||
           (group->has_other_numbers && !(group->named && group->named->group_is_shared));
}

/* A group of the first ranks that has over half of the job's is taken to have all. */
static int size_of(const struct grouping *grouping, const struct log_group *group)
{
    const struct log_fact *named = group->named;
    int size = (int)max64(group->size, group->highest_index + 1), least = (int)max64(size, 2);
    if (is_several(grouping, group) || group->kind == CALLS_MESSAGE || group->is_excess)
        return 0;
    if (group->has_other_numbers)
        return least < grouping->world_size ? least : 0;
    bool is_default = fact_is_of_group_0(grouping->log, named);
    if (is_default || (group->size < size && (!named || size > grouping->world_size / 2)))
        return grouping->world_size;
    return least;
}

static char *name_of(const struct grouping *grouping, const struct log_group *group)
{
    const struct log_fact *named = group->named;
    if (!named)
        return xstrdup(group->kind == CALLS_UNNAMED ? "a group that the log does not name"
                                                    : "an unnamed NCCL group");
    struct text name = fact_text(grouping->log, named, named->group);
    struct text description = fact_text(grouping->log, named, named->description);
    return description.length ? xformat("NCCL group %.*s (%.*s)", (int)name.length, name.bytes,
                                        (int)description.length, description.bytes)
                              : xformat("NCCL group %.*s", (int)name.length, name.bytes);
}

/* In a group that is miscounted, calls that look alike get the same order. */
static int64_t order_of(struct grouping *grouping, const struct group *group,
                        const struct log_fact *facts, int64_t sequence)
{
    if (!group->miscounted)
        return sequence == UNKNOWN ? 1 : sequence;
    bool is_message = facts->direction || facts->is_batch;
    return (int64_t)KEY_INDEX(&grouping->signatures, facts->op, facts->direction,
                              is_message ? 0 : sequence, facts->elements);
}

static void add_call(struct grouping *grouping, struct rank_summary *summary,
                     const struct log_call *call)
{
    const struct log_group *shared = group_of(grouping, call);
    const struct log_fact *facts = &call->facts;
    bool is_count = facts->completed != UNKNOWN;
    /* Sends have a count of their own, which takes the place of that of collectives. */
    if (is_count && (facts->completed < 0 || facts->enqueued < facts->completed))
        return;
    size_t known = summary->groups.count;
    size_t index = summary_add_group(
        summary,
        (struct group){name_of(grouping, shared), .size = size_of(grouping, shared), .named = true,
                       .on_device = shared->kind != CALLS_UNNAMED, .own_index = facts->index,
                       .miscounted = shared->kind == CALLS_MESSAGE || is_several(grouping, shared),
                       .last_order = UNKNOWN, .last_entry = UNKNOWN});
    struct group *group = &summary->groups.items[index];
    if (index < known && !group->miscounted)
        return;
    int64_t sequence = !is_count ? facts->sequence : min64(facts->completed, INT64_MAX - 1) + 1;
    int64_t order = order_of(grouping, group, facts, sequence);
    group_note_entry(group, is_count ? facts->enqueued : max64(facts->enqueued, order),
                     facts->time);
    if (is_count && facts->enqueued == facts->completed)
        return;
    bool hides_op = shared->kind == CALLS_UNNAMED && shared->ops_differ;
    VEC_PUSH(summary->final.open_calls,
             (struct open_call){
                 index, sequence, UNKNOWN, order, fact_start(facts),
                 call->has_timed_out ? facts->time : UNKNOWN, -1, hides_op ? OP_UNKNOWN : facts->op,
                 PROGRESS_UNFINISHED, .blocks = !group->on_device, .flags = facts->direction,
                 .peer = -1, .tag = -1, .elements = max64(facts->elements, 0),
                 .frame = call->of_stack ? log_stack_copy(grouping->log, call->of_stack, summary)
                                         : NO_FRAME});
}

void log_groups_fill(const struct job_log *log, const struct log_ranks *ranks,
                     summary_vec *summaries)
{
    struct grouping grouping = {log, .world_size = ranks->world_size};
    VEC_EACH (rank, ranks->list)
        VEC_EACH (call, rank->calls)
            survey_call(&grouping, rank->rank, call);
    size_t whole = 0;
    VEC_EACH (group, grouping.groups)
        group->is_excess =
            size_of(&grouping, group) == ranks->world_size && ++whole > MAX_WHOLE_GROUPS;
    /* A rank's timeout says more of a group than its counts do. */
    for (int timeouts = 2; timeouts--;)
        VEC_EACH (rank, ranks->list)
            VEC_EACH (call, rank->calls)
                if (call->has_timed_out == timeouts)
                    add_call(&grouping, &summaries->items[rank - ranks->list.items], call);
    names_free(&grouping.keys);
    names_free(&grouping.members);
    names_free(&grouping.signatures);
    VEC_FREE(grouping.groups);
    VEC_FREE(grouping.rank_of_member);
}
