#include "trace/flight/combine.h"

#include "trace/group_index.h"
#include "trace/reader.h"

#define BUFFER_ADVICE                                                                              \
    "set TORCH_FR_BUFFER_SIZE=2000, or before PyTorch 2.8 TORCH_NCCL_TRACE_BUFFER_SIZE, and dump " \
    "the backend that the job uses"

static int by_sequence(const void *a, const void *b)
{
    return COMPARE((*(struct call *const *)a)->sequence, (*(struct call *const *)b)->sequence);
}

static void add_members(shared_group_vec *groups, struct names *names, struct rank_summary *summary)
{
    struct dump_member *members = xcalloc(summary->groups.count, sizeof *members);
    VEC_EACH (call, summary->calls)
        if (call->sequence != UNKNOWN)
            VEC_PUSH(members[call->group].calls, call);
    VEC_EACH (call, summary->final.open_calls)
        if (call->order != UNKNOWN)
            VEC_PUSH(members[call->group].open_calls, call);
    VEC_EACH (group, summary->groups) {
        struct dump_member *member = &members[group - summary->groups.items];
        if (!group->name[0])
            continue;
        member->summary = summary;
        member->group = group;
        VEC_SORT(member->calls, by_sequence);
        /* Groups that are split from one parent can share a name. */
        char *key =
            xformat("%s/%d", group->name, group->members.count ? group->members.items[0] : 0);
        size_t index = names_intern(names, text_of(key));
        if (index >= groups->count)
            index = VEC_PUSH(*groups, (struct shared_group){0});
        VEC_PUSH(groups->items[index].members, *member);
        free(key);
    }
    free(members);
}

static shared_group_vec groups_find(summary_vec *ranks)
{
    shared_group_vec groups = {0};
    struct names names = {0};
    VEC_EACH (summary, *ranks)
        add_members(&groups, &names, summary);
    names_free(&names);
    return groups;
}

static void groups_free(shared_group_vec *groups)
{
    VEC_EACH (group, *groups) {
        VEC_EACH (member, group->members) {
            VEC_FREE(member->calls);
            VEC_FREE(member->open_calls);
        }
        VEC_FREE(group->members);
    }
    VEC_FREE(*groups);
}

static void drop_stale(summary_vec *ranks, string_vec *warnings)
{
    shared_group_vec groups = groups_find(ranks);
    dumps_mark_stale(&groups, warnings);
    groups_free(&groups);
    VEC_EACH (summary, *ranks)
        if (summary->rank < 0)
            summary_free(summary);
    VEC_KEEP(summary, *ranks, summary->rank >= 0);
}

/* Where no dump lists a group's members, they are the ranks that made a call in it. */
static void describe_group(const struct shared_group *shared, int world_size)
{
    bool on_device = true;
    int size = 0;
    VEC_EACH (member, shared->members) {
        on_device &= member->group->on_device;
        size = (int)max64(size, member->group->size);
    }
    const char *name = shared->members.items->group->name;
    if (size == 0 && (strcmp(name, "group 0") == 0 || strstr(name, "(default_pg)")))
        size = world_size;
    VEC_EACH (member, shared->members) {
        struct group *group = member->group;
        group->on_device = on_device;
        group->size = size ? size : (int)shared->members.count;
        if (group->members.count || group->size == world_size)
            continue;
        for (int i = 0; i < group->size; i++)
            VEC_PUSH(group->members, size ? i : shared->members.items[i].summary->rank);
    }
}

/* The groups that are only a status come last. */
static void finish_rank(struct rank_summary *summary, int world_size, struct interval window)
{
    while (summary->groups.count && !VEC_LAST(summary->groups).name[0])
        group_free(&summary->groups.items[--summary->groups.count]);
    VEC_KEEP(call, summary->final.open_calls,
             call->op == OP_SEND_RECV ||
                 (call->progress != PROGRESS_FINISHED && call->progress != PROGRESS_ENQUEUED));
    calls_sort(&summary->calls);
    calls_sort(&summary->p2p);
    summary_infer_compute(summary);
    summary->world_size = world_size;
    if (summary->final.time == UNKNOWN)
        summary->window = window;
    if (summary->calls.count) {
        summary->window.start = min64(summary->window.start, summary->calls.items->start);
        summary->window.end = max64(summary->window.end, VEC_LAST(summary->calls).end);
    }
    summary->final.time = summary->window.end;
}

static bool has_call_times(const summary_vec *ranks)
{
    size_t all = 0, timed = 0;
    VEC_EACH (summary, *ranks) {
        all += summary->calls.count;
        VEC_EACH (call, summary->calls)
            timed += call->end != UNKNOWN;
    }
    return 2 * timed > all;
}

static void warn_of_gaps(const summary_vec *ranks, string_vec *warnings)
{
    const struct rank_summary *miscounted = NULL;
    VEC_EACH (summary, *ranks) {
        miscounted = !miscounted && summary->integrity != FILE_INTACT ? summary : miscounted;
        if (summary->groups.count == 0)
            WARN(warnings, "%s: the dump is empty: rank %d made no call, or its recorder was off.",
                 summary_path(summary), summary->rank);
    }
    if (miscounted)
        WARN(warnings,
             "%s: this PyTorch does not number some of a group's collectives alike on all ranks, "
             "so those are not judged. From 2.6 it does.",
             summary_path(miscounted));
}

bool dumps_combine(summary_vec *ranks, unsigned *provides, string_vec *warnings,
                   struct error *error)
{
    bool has_groups = false;
    VEC_EACH (summary, *ranks)
        has_groups |= summary->groups.count > 0;
    if (!has_groups)
        return FAIL(error, "%s: the dump is empty%s; " BUFFER_ADVICE, summary_path(ranks->items),
                    ranks->count > 1 ? ", like all the others" : "");
    if (!dumps_assign_ranks(ranks, warnings, error))
        return false;
    drop_stale(ranks, warnings);
    if (ranks->count == 0)
        return FAIL(error, "the dumps contradict each other's times");
    warn_of_gaps(ranks, warnings);
    int world_size = 0;
    int64_t last = 0;
    VEC_EACH (summary, *ranks) {
        world_size = (int)max64(world_size, max64(summary->world_size, summary->rank + 1));
        last = max64(last, summary->final.time);
    }
    shared_group_vec groups = groups_find(ranks);
    VEC_EACH (group, groups)
        describe_group(group, world_size);
    dumps_reconcile(&groups, warnings);
    dumps_place_calls(&groups);
    groups_free(&groups);
    VEC_EACH (summary, *ranks)
        finish_rank(summary, world_size, (struct interval){last, last});
    *provides |= has_call_times(ranks) ? 0 : LACKS_CALL_TIMES;
    return true;
}
