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

/* One member's calls, paired with those of its communicator's leader. */
struct member_pairing {
    const struct member_calls *leader, *member;
    struct pairing pairing;
};

static void pair_with_leader(void *entries, size_t index)
{
    struct member_pairing *entry = (struct member_pairing *)entries + index;
    if (entry->member != entry->leader)
        entry->pairing = pairing_find(entry->leader, entry->member);
}

/* A collective counts only if every member has it, so any member could lead. The one with the most
 * calls gives the pairing the most to go on. */
static const struct member_calls *leader_of(const struct communicator *comm)
{
    const struct member_calls *leader = comm->members.items;
    VEC_EACH (member, comm->members)
        leader = member->calls.count > leader->calls.count ? member : leader;
    return leader;
}

/* Takes an entry for each member, and frees their pairings. */
static void match_comm(struct matching *matching, const struct communicator *comm,
                       const struct member_pairing *entries)
{
    size_t size = comm->members.count;
    for (size_t i = 0; size > 1 && i < entries->leader->calls.count; i++) {
        const struct call **row = xcalloc(size, sizeof(const struct call *));
        size_t member = 0;
        for (; member < size; member++) {
            size_t partner =
                entries[member].member == entries->leader ? i : entries[member].pairing.partner[i];
            if (partner == UNPAIRED)
                break;
            row[member] = entries[member].member->calls.items[partner];
        }
        if (member == size)
            matching_add(matching, comm, row);
        else
            free(row);
    }
    for (const struct member_pairing *entry = entries; entry < entries + size; entry++) {
        int64_t *ambiguity = &matching->ambiguity[entry->member->rank_index];
        *ambiguity = max64(*ambiguity, entry->pairing.ambiguity);
        free(entry->pairing.partner);
    }
}

void matching_find(struct matching *matching, struct job *job, int64_t clock_slack)
{
    *matching = (struct matching){.ambiguity = xcalloc(job->ranks.count, sizeof(int64_t))};
    comms_find(job, clock_slack, &matching->comms);
    VEC(struct member_pairing) entries = {0};
    VEC_EACH (comm, matching->comms) {
        const struct member_calls *leader = leader_of(comm);
        VEC_EACH (member, comm->members)
            VEC_PUSH(entries, (struct member_pairing){leader, .member = member});
    }
    parallel_for(job->threads, entries.count, pair_with_leader, entries.items);
    for (size_t comm = 0, first = 0; first < entries.count;
         first += matching->comms.items[comm++].members.count)
        match_comm(matching, &matching->comms.items[comm], entries.items + first);
    VEC_FREE(entries);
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
