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

void matching_add(struct matching *matching, const struct team *team, const struct call **calls)
{
    VEC_PUSH(matching->collectives, (struct collective){.team = team, .calls = calls});
    describe(&VEC_LAST(matching->collectives));
}

/* One lane's calls beside those of its team's leader. */
struct duet {
    const struct lane *leader, *lane;
    struct pairing pairing;
};

static void pair_duet(void *duets, size_t index)
{
    struct duet *duet = (struct duet *)duets + index;
    if (duet->lane != duet->leader)
        duet->pairing = pair_lanes(duet->leader, duet->lane);
}

/* A collective counts only if every lane has it, so any lane could lead. The longest gives the
 * pairing the most to go on. */
static const struct lane *leader_of(const struct team *team)
{
    const struct lane *leader = team->lanes.items;
    VEC_EACH (lane, team->lanes)
        leader = lane->calls.count > leader->calls.count ? lane : leader;
    return leader;
}

/* Takes a duet for each lane, and frees their pairings. */
static void match_team(struct matching *matching, const struct team *team, const struct duet *duets)
{
    size_t size = team->lanes.count;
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
            matching_add(matching, team, row);
        else
            free(row);
    }
    for (const struct duet *duet = duets; duet < duets + size; duet++) {
        int64_t *ambiguity = &matching->ambiguity[duet->lane->slot];
        *ambiguity = max64(*ambiguity, duet->pairing.ambiguity);
        free(duet->pairing.partner);
    }
}

void matching_find(struct matching *matching, struct job *job, int64_t clock_slack)
{
    *matching = (struct matching){.ambiguity = xcalloc(job->ranks.count, sizeof(int64_t))};
    teams_find(job, clock_slack, &matching->teams);
    VEC(struct duet) duets = {0};
    VEC_EACH (team, matching->teams) {
        const struct lane *leader = leader_of(team);
        VEC_EACH (lane, team->lanes)
            VEC_PUSH(duets, (struct duet){leader, .lane = lane});
    }
    parallel_for(job->threads, duets.count, pair_duet, duets.items);
    for (size_t team = 0, first = 0; first < duets.count;
         first += matching->teams.items[team++].lanes.count)
        match_team(matching, &matching->teams.items[team], duets.items + first);
    VEC_FREE(duets);
}

void matching_free(struct matching *matching)
{
    VEC_EACH (collective, matching->collectives)
        free(collective->calls);
    VEC_FREE(matching->collectives);
    teams_free(&matching->teams);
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
