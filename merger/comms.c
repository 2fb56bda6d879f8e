#include "merger/comms.h"

#include "base/names.h"
#include "merger/infer_members.h"

char *comm_key(const struct job *job, const struct group *group)
{
    const char *name = group->named ? group->name : "";
    if (group->size == job->world_size)
        return xformat("%s/all", name);
    if (group->members.count)
        return xformat("%s/%llx", name,
                       (unsigned long long)hash_bytes(HASH_SEED, group->members.items,
                                                      group->members.count * sizeof(int)));
    return group->named ? xformat("%s/%d", name, group->size) : NULL;
}

static int by_start(const void *a, const void *b)
{
    /* A summary's calls are sorted, so their addresses are too. */
    return COMPARE(*(const struct call *const *)a, *(const struct call *const *)b);
}

/* Nameless communicators with the same members cannot be told apart, so their calls are merged. */
static void join_comm(struct communicator *comm, struct member_calls member)
{
    if (comm->members.count == 0 || VEC_LAST(comm->members).rank_index != member.rank_index) {
        VEC_PUSH(comm->members, member);
        return;
    }
    struct member_calls *shared = &VEC_LAST(comm->members);
    VEC_EACH (call, member.calls)
        VEC_PUSH(shared->calls, *call);
    VEC_SORT(shared->calls, by_start);
    VEC_FREE(member.calls);
}

static void place_groups(const struct job *job, int rank_index, struct names *keys, comm_vec *comms,
                         member_calls_vec *unplaced)
{
    const struct rank_summary *summary = &job->ranks.items[rank_index];
    struct member_calls *members = xcalloc(summary->groups.count, sizeof *members);
    VEC_EACH (call, summary->calls)
        if (call->end != UNKNOWN)
            VEC_PUSH(members[call->group].calls, call);
    for (size_t i = 0; i < summary->groups.count; i++) {
        struct member_calls member = members[i];
        member.rank_index = rank_index;
        member.group = &summary->groups.items[i];
        member.exact_sequence = job_provides(job, HAS_EXACT_SEQUENCE);
        char *key = member.calls.count ? comm_key(job, member.group) : NULL;
        if (key) {
            size_t index = names_intern(keys, text_of(key));
            if (index == comms->count)
                VEC_PUSH(*comms, (struct communicator){.name = member.group->name});
            join_comm(&comms->items[index], member);
        } else if (member.calls.count) {
            VEC_PUSH(*unplaced, member);
        }
        free(key);
    }
    free(members);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct member_calls *)a)->rank_index,
                   ((const struct member_calls *)b)->rank_index);
}

static void move_member(struct communicator *comm, struct member_calls *member)
{
    VEC_PUSH(comm->members, *member);
    memset(&member->calls, 0, sizeof member->calls);
}

static bool lacks_member(const struct job *job, const struct communicator *comm,
                         const struct member_calls *member)
{
    const struct group *group = comm->members.items[0].group;
    int rank = job->ranks.items[member->rank_index].rank;
    if (member->group->is_from_kernel_names ||
        bsearch(member, comm->members.items, comm->members.count, sizeof *member, by_rank))
        return false;
    return group->size == job->world_size ||
           (group->members.count &&
            bsearch(&rank, group->members.items, group->members.count, sizeof rank, compare_int));
}

/* One rank's trace may lack the group arguments that its peers' have. */
static void add_missing_members(const struct job *job, member_calls_vec *unplaced, comm_vec *comms)
{
    VEC_EACH (member, *unplaced) {
        struct communicator *best = NULL;
        size_t most_pairs = member->calls.count / 2;
        VEC_EACH (comm, *comms) {
            if (!lacks_member(job, comm, member))
                continue;
            struct pairing pairing = pairing_find(comm->members.items, member);
            free(pairing.partner);
            best = pairing.count > most_pairs ? comm : best;
            most_pairs = pairing.count > most_pairs ? pairing.count : most_pairs;
        }
        if (best) {
            move_member(best, member);
            VEC_SORT(best->members, by_rank);
        }
    }
}

/* The latest inferred communicator that makes the same calls on the same stream, or NULL. */
static const struct communicator *sibling_of(const comm_vec *comms, const struct member_calls *seed)
{
    for (size_t i = comms->count; i--;) {
        const struct member_calls *member = comms->items[i].members.items;
        if (comms->items[i].inferred && strcmp(member->group->name, seed->group->name) == 0 &&
            calls_look_alike(member->calls.items[0], seed->calls.items[0]))
            return &comms->items[i];
    }
    return NULL;
}

/* Kernels run among the members of some process group, so a group with the same members confirms
 * the inference. */
static bool has_known_members(const struct job *job, const struct communicator *comm)
{
    VEC_EACH (group, job->ranks.items[comm->members.items->rank_index].groups) {
        size_t same = 0;
        /* A rank file lists no members for a group of all ranks. */
        if (group->size == job->world_size && comm->members.count == (size_t)job->world_size &&
            group->named && !group->on_device && job_provides(job, HAS_EXACT_SEQUENCE))
            return true;
        while (group->members.count == comm->members.count && same < comm->members.count &&
               group->members.items[same] ==
                   job->ranks.items[comm->members.items[same].rank_index].rank)
            same++;
        if (same == comm->members.count)
            return true;
    }
    return false;
}

static int by_falling_count(const void *a, const void *b)
{
    return COMPARE((*(struct member_calls *const *)b)->calls.count,
                   (*(struct member_calls *const *)a)->calls.count);
}

/* Returns how many of the communicators rest on more than the assumption that all ranks are
 * members. */
static size_t infer_comms(const struct job *job, member_calls_vec *unplaced, comm_vec *comms)
{
    VEC(struct member_calls *) seeds = {0};
    size_t subgroups = 0;
    VEC_EACH (member, *unplaced)
        VEC_PUSH(seeds, member);
    VEC_SORT(seeds, by_falling_count);
    VEC_EACH (next, seeds) {
        struct member_calls *seed = *next;
        if (seed->calls.count == 0) /* it has joined an earlier one */
            continue;
        int size = seed->group->size;
        const struct communicator *sibling = sibling_of(comms, seed);
        candidate_member_vec candidates = infer_members_find(job, seed, unplaced, sibling);
        int64_t jitter = infer_members_jitter(&candidates);
        struct communicator comm = {.name = seed->group->name,
                                    .inferred = true,
                                    .jitter =
                                        sibling ? (3 * sibling->jitter + jitter) / 4 : jitter};
        move_member(&comm, seed);
        VEC_EACH (candidate, candidates)
            move_member(&comm, candidate->member);
        VEC_SORT(comm.members, by_rank);
        bool subgroup = comm.members.count > 1 && comm.members.count < job->ranks.count;
        /* With files missing, a sibling's member can take an absent member's place unnoticed. */
        bool gaps =
            job->missing_ranks.count && unplaced->count > job->ranks.count && job->ranks.count > 2;
        comm.guessed = gaps || (subgroup && (int)comm.members.count != size);
        comm.is_confirmed = comm_is_by_kernels_alone(&comm) && has_known_members(job, &comm);
        comm.guessed &= !comm.is_confirmed;
        subgroups += (subgroup || comm.guessed) && !comm_is_by_kernels_alone(&comm);
        VEC_PUSH(*comms, comm);
        VEC_FREE(candidates);
    }
    VEC_FREE(seeds);
    return subgroups;
}

void comms_find(struct job *job, int64_t clock_slack, comm_vec *comms)
{
    struct names keys = {0};
    member_calls_vec unplaced = {0};
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        place_groups(job, (int)rank_index, &keys, comms, &unplaced);
    VEC_EACH (member, unplaced)
        member->clock_slack = clock_slack;
    add_missing_members(job, &unplaced, comms);
    size_t guessed = infer_comms(job, &unplaced, comms);
    if (guessed && clock_slack == UNKNOWN)
        WARN(&job->warnings,
             "%s and its peers do not list their process groups' members; those of %zu "
             "group%s were inferred from timing.",
             summary_path(job->ranks.items), guessed, plural(guessed));
    VEC_EACH (comm, *comms) {
        int size = 0;
        VEC_EACH (member, comm->members)
            size = (int)max64(size, member->group->size);
        comm->incomplete =
            !comm->is_confirmed && comm->members.count < (size_t)(size ? size : job->world_size);
    }
    names_free(&keys);
    VEC_FREE(unplaced);
}

void comms_free(comm_vec *comms)
{
    VEC_EACH (comm, *comms) {
        VEC_EACH (member, comm->members)
            VEC_FREE(member->calls);
        VEC_FREE(comm->members);
    }
    VEC_FREE(*comms);
}
