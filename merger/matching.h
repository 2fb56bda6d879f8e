/* Collectives as the whole job made them: one call from each member. */
#pragma once

#include "merger/comms.h"

struct collective {
    const struct team *team;
    const struct call **calls; /* one for each of the team's lanes */
    enum collective_op op;
    int64_t bytes, step, sequence; /* as the first member that knows has them */
    bool synchronises;             /* no member can leave before all have entered */
    bool ends_together;            /* and each recorded end is when it could leave */
};

struct matching {
    team_vec teams;
    VEC(struct collective) collectives; /* team by team, each team's in order */
    int64_t *ambiguity;                 /* by slot; see struct pairing */
};

void matching_find(struct matching *matching, struct job *job, int64_t clock_slack);
/* Takes over `calls`. */
void matching_add(struct matching *matching, const struct team *team, const struct call **calls);
void matching_free(struct matching *matching);

static inline size_t collective_size(const struct collective *collective)
{
    return collective->team->lanes.count;
}

static inline int collective_slot(const struct collective *collective, size_t member)
{
    return collective->team->lanes.items[member].slot;
}

/* From the first member's end to the last's. Needs aligned clocks. */
int64_t collective_end_spread(const struct collective *collective);

/* The member that started last; of several, the lowest. Needs aligned clocks. */
size_t collective_last_member(const struct collective *collective);
