#include "merger/matching.h"

static void describe(struct collective *collective)
{
    unsigned all = ~0U, any = 0;
    collective->bytes = collective->step = collective->sequence = UNKNOWN;
    for (size_t member = collective_size(collective); member--;) {
        const struct call *call = collective->calls[member];
        collective->bytes = call->bytes != UNKNOWN ? call->bytes : collective->bytes;
        collective->step = call->step != UNKNOWN ? call->step : collective->step;
        collective->sequence = call->sequence != UNKNOWN ? call->sequence : collective->sequence;
        if (call->op != OP_UNKNOWN) {
            collective->op = call->op;
            all &= call->flags;
            any |= call->flags;
        }
    }
    collective->synchronises = all & any & CALL_SYNCHRONISES;
    collective->ends_together = collective->synchronises && !(any & CALL_NONBLOCKING);
}

void matching_add(struct matching *matching, const struct team *team, const struct call **calls)
{
    VEC_PUSH(matching->collectives, (struct collective){.team = team, .calls = calls});
    describe(&VEC_LAST(matching->collectives));
}

static void match_team(struct matching *matching, const struct team *team)
{
    /* A collective counts only if every lane has it, so any lane could lead. The longest gives
     * the pairing the most to go on. */
    const struct lane *leader = team->lanes.items;
    VEC_EACH (lane, team->lanes)
        leader = lane->calls.count > leader->calls.count ? lane : leader;

    size_t size = team->lanes.count;
    const struct call ***rows = xcalloc(leader->calls.count, sizeof *rows);
    for (size_t i = 0; i < leader->calls.count; i++) {
        rows[i] = xcalloc(size, sizeof(const struct call *));
        rows[i][leader - team->lanes.items] = leader->calls.items[i];
    }
    for (size_t member = 0; member < size; member++) {
        const struct lane *lane = &team->lanes.items[member];
        if (lane == leader)
            continue;
        struct pairing pairing = pair_lanes(leader, lane);
        for (size_t i = 0; i < leader->calls.count; i++) {
            if (rows[i] && pairing.partner[i] != UNPAIRED) {
                rows[i][member] = lane->calls.items[pairing.partner[i]];
            } else {
                free(rows[i]);
                rows[i] = NULL;
            }
        }
        int64_t *ambiguity = &matching->ambiguity[lane->slot];
        *ambiguity = max64(*ambiguity, pairing.ambiguity);
        free(pairing.partner);
    }
    for (size_t i = 0; i < leader->calls.count; i++)
        if (rows[i])
            matching_add(matching, team, rows[i]);
    free(rows);
}

void matching_find(struct matching *matching, struct job *job)
{
    *matching = (struct matching){.ambiguity = xcalloc(job->ranks.count, sizeof(int64_t))};
    teams_find(job, &matching->teams);
    VEC_EACH (team, matching->teams)
        if (team->lanes.count > 1)
            match_team(matching, team);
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
