#include "merger/matching.h"

#include "base/tasks/parallel.h"

static void describe(struct collective *collective)
{
    unsigned all = ~0U, any = 0;
    collective->bytes = collective->step = collective->sequence = UNKNOWN;
    for (size_t member = collective_size(collective); member--;) {
        const struct call *call = collective->calls[member];
        collective->bytes = call->bytes != UNKNOWN ? call->bytes : collective->bytes;
        collective->step = call->step != UNKNOWN ? call->step : collective->step;
        collective->sequence = call->sequence != UNKNOWN ? call->sequence : collective->sequence;
        collective->op = call->op != OP_UNKNOWN ? call->op : collective->op;
        if (call->op != OP_UNKNOWN || call->flags & CALL_SYNCHRONISES) {
            all &= call->flags;
            any |= call->flags;
        }
    }
    collective->synchronises = all & any & CALL_SYNCHRONISES;
    collective->ends_together =
        collective->synchronises && !(any & (CALL_NONBLOCKING | CALL_END_IS_BOUND));
}

void matching_add(struct matching *matching, const struct communicator *comm,
                  const struct call **calls)
{
    VEC_PUSH(matching->collectives, (struct collective){.comm = comm, .calls = calls});
    describe(&VEC_LAST(matching->collectives));
}

/* One lane's calls beside those of its communicator's leader. */
struct duet {
    const struct member_calls *leader, *lane;
    struct pairing pairing;
};

static void pair_duet(void *duets, size_t index)
{
    struct duet *duet = (struct duet *)duets + index;
    if (duet->lane != duet->leader)
        duet->pairing = pair_members(duet->leader, duet->lane);
}

/* A collective counts only if every lane has it, so any lane could lead. The longest gives the
 * pairing the most to go on. */
static const struct member_calls *leader_of(const struct communicator *comm)
{
    const struct member_calls *leader = comm->members.items;
    VEC_EACH (lane, comm->members)
        leader = lane->calls.count > leader->calls.count ? lane : leader;
    return leader;
}

/* Takes a duet for each lane, and frees their pairings. */
static void match_comm(struct matching *matching, const struct communicator *comm,
                       const struct duet *duets)
{
    size_t size = comm->members.count;
    for (size_t i = 0; size > 1 && i < duets->leader->calls.count; i++) {
        const struct call **row = xcalloc(size, sizeof(const struct call *));
        size_t member = 0;
        for (; member < size; member++) {
            size_t partner =
                duets[member].lane == duets->leader ? i : duets[member].pairing.partner[i];
            if (partner == UNPAIRED)
                break;
            row[member] = duets[member].lane->calls.items[partner];
        }
        if (member == size)
            matching_add(matching, comm, row);
        else
            free(row);
    }
    for (const struct duet *duet = duets; duet < duets + size; duet++) {
        int64_t *ambiguity = &matching->ambiguity[duet->lane->rank_index];
        *ambiguity = max64(*ambiguity, duet->pairing.ambiguity);
        free(duet->pairing.partner);
    }
}

void matching_find(struct matching *matching, struct job *job, int64_t clock_slack)
{
    *matching = (struct matching){.ambiguity = xcalloc(job->ranks.count, sizeof(int64_t))};
    comms_find(job, clock_slack, &matching->comms);
    VEC(struct duet) duets = {0};
    VEC_EACH (comm, matching->comms) {
        const struct member_calls *leader = leader_of(comm);
        VEC_EACH (lane, comm->members)
            VEC_PUSH(duets, (struct duet){leader, .lane = lane});
    }
    parallel_for(job->threads, duets.count, pair_duet, duets.items);
    for (size_t comm = 0, first = 0; first < duets.count;
         first += matching->comms.items[comm++].members.count)
        match_comm(matching, &matching->comms.items[comm], duets.items + first);
    VEC_FREE(duets);
}

void matching_free(struct matching *matching)
{
    VEC_EACH (collective, matching->collectives)
        free(collective->calls);
    VEC_FREE(matching->collectives);
    comms_free(&matching->comms);
    free(matching->ambiguity);
}

size_t collective_last_member(const struct collective *collective)
{
    size_t last = 0;
    for (size_t member = 1; member < collective_size(collective); member++)
        if (collective->calls[member]->start > collective->calls[last]->start)
            last = member;
    return last;
}

int64_t collective_end_spread(const struct collective *collective)
{
    struct interval ends = {INT64_MAX, INT64_MIN};
    for (size_t member = 0; member < collective_size(collective); member++)
        ends = (struct interval){min64(ends.start, collective->calls[member]->end),
                                 max64(ends.end, collective->calls[member]->end)};
    return ends.end - ends.start;
}
