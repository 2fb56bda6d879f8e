#include "trace/load/nccl_members.h"

#include "base/names.h"
#include "trace/format/rank_format_gpu.h"

struct communicator {
    int_vec ranks, indices; /* of the members that have a file */
    int size, highest_index;
    bool miscounted;
};

struct nccl_members {
    struct names names;
    VEC(struct communicator) communicators; /* by name */
    /* By rank index and group: what the size of a reduce-scatter or all-to-all is still to be
     * multiplied by. */
    VEC(int *) shares;
};

static struct communicator *communicator_of(struct nccl_members *table, const struct group *group)
{
    if (!group->on_device || !group->named)
        return NULL;
    size_t index = names_intern(&table->names, text_of(group->name));
    if (index == table->communicators.count)
        VEC_PUSH(table->communicators, (struct communicator){0});
    return &table->communicators.items[index];
}

/* NCCL 2.26 does not report the size. It can be counted if no member's file can be missing. */
static int size_of(const struct communicator *communicator, const struct job *job)
{
    int seen = (int)communicator->ranks.count;
    if (communicator->size)
        return communicator->size;
    if (communicator->highest_index + 1 == job->world_size)
        return job->world_size;
    return job->missing_ranks.count == 0 && seen > 1 && seen == communicator->highest_index + 1
               ? seen
               : 0;
}

static int64_t times_shares(int64_t bytes, int shares)
{
    int64_t total;
    return bytes == UNKNOWN || shares == 0 || __builtin_mul_overflow(bytes, shares, &total)
               ? UNKNOWN
               : total;
}

/* NCCL gives a peer as its place in the communicator. */
static int rank_at(const struct nccl_members *table, const struct group *group, int index)
{
    if (!group->named || index < 0)
        return -1;
    const struct communicator *communicator =
        &table->communicators.items[names_find(&table->names, text_of(group->name))];
    const int_vec *indices = &communicator->indices;
    if ((size_t)index < indices->count && indices->items[index] == index)
        return communicator->ranks.items[index];
    VEC_EACH (known, *indices)
        if (*known == index)
            return communicator->ranks.items[known - indices->items];
    return -1;
}

static void complete_groups(struct job *job, struct nccl_members *table,
                            struct rank_summary *summary)
{
    int *shares = xcalloc(summary->groups.count, sizeof *shares);
    VEC_EACH (group, summary->groups) {
        const struct communicator *communicator = communicator_of(table, group);
        int size = communicator ? size_of(communicator, job) : 0;
        shares[group - summary->groups.items] = group->on_device && !group->size ? size : 1;
        if (!communicator)
            continue;
        group->size = size;
        group->miscounted = communicator->miscounted;
        /* A group of all ranks needs no list, which saves its square in memory. */
        if (size == (int)communicator->ranks.count && size != job->world_size)
            VEC_EACH (rank, communicator->ranks)
                VEC_PUSH(group->members, *rank);
        if (group->miscounted && summary->rank == communicator->ranks.items[0])
            WARN(&job->warnings,
                 "%s: %s is used in CUDA graphs, whose replays not every rank hears of; its "
                 "collectives are matched by time, and a hang in it is not detected.",
                 summary_path(summary), group->name);
    }
    VEC_EACH (call, summary->final.open_calls) {
        if (op_counts_shares(call->op))
            call->bytes = times_shares(call->bytes, shares[call->group]);
        if (call->op == OP_SEND_RECV && summary->groups.items[call->group].on_device)
            call->peer = rank_at(table, &summary->groups.items[call->group], call->peer);
    }
    VEC_KEEP(call, summary->final.open_calls, !summary->groups.items[call->group].miscounted);
    VEC_PUSH(table->shares, shares);
}

struct nccl_members *nccl_members_resolve(struct job *job)
{
    struct nccl_members *table = xcalloc(1, sizeof *table);
    VEC_EACH (summary, job->ranks) {
        VEC_EACH (group, summary->groups) {
            struct communicator *communicator = communicator_of(table, group);
            if (!communicator)
                continue;
            VEC_PUSH(communicator->ranks, summary->rank);
            VEC_PUSH(communicator->indices, group->own_index);
            communicator->size = (int)max64(communicator->size, group->size);
            communicator->highest_index = (int)max64(communicator->highest_index, group->own_index);
            communicator->miscounted |= group->miscounted;
        }
    }
    VEC_EACH (summary, job->ranks)
        complete_groups(job, table, summary);
    return table;
}

void nccl_members_correct(const struct nccl_members *members, size_t rank_index,
                          struct rank_summary *summary)
{
    VEC_EACH (call, summary->calls) {
        if (op_counts_shares(call->op))
            call->bytes = times_shares(call->bytes, members->shares.items[rank_index][call->group]);
        if (summary->groups.items[call->group].miscounted)
            call->sequence = UNKNOWN;
    }
    VEC_EACH (call, summary->p2p)
        if (summary->groups.items[call->group].on_device)
            call->peer = rank_at(members, &summary->groups.items[call->group], call->peer);
}

void nccl_members_free(struct nccl_members *members)
{
    if (!members)
        return;
    VEC_EACH (communicator, members->communicators) {
        VEC_FREE(communicator->ranks);
        VEC_FREE(communicator->indices);
    }
    VEC_EACH (shares, members->shares)
        free(*shares);
    VEC_FREE(members->shares);
    VEC_FREE(members->communicators);
    names_free(&members->names);
    free(members);
}
