/* Collectives as the whole job made them: one call from each member. */
#pragma once

#include "merger/comms.h"

struct collective {
    const struct communicator *comm;
    const struct call **calls; /* one for each of the communicator's members */
    enum collective_op op;
    int64_t bytes, step, sequence; /* from the first member that knows them */
    bool synchronises;             /* no member can leave before all have entered */
    bool ends_together;            /* and each recorded end is when it could leave */
};

struct matching {
    comm_vec comms;
    VEC(struct collective) collectives; /* by communicator, then in order */
    int64_t *ambiguity;                 /* by rank index; see struct pairing */
};

void matching_find(struct matching *matching, struct job *job, int64_t clock_slack);
/* Takes over `calls`. */
void matching_add(struct matching *matching, const struct communicator *comm,
                  const struct call **calls);
void matching_free(struct matching *matching);

static inline size_t collective_size(const struct collective *collective)
{
    return collective->comm->members.count;
}

static inline int collective_rank_index(const struct collective *collective, size_t member)
{
    return collective->comm->members.items[member].rank_index;
}

/* From the first member's end to the last's. Needs aligned clocks. */
int64_t collective_end_spread(const struct collective *collective);

/* The member that started last; of several, the lowest. Needs aligned clocks. */
size_t collective_last_member(const struct collective *collective);
