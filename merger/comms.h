/* Works out which ranks' lanes belong to one communicator. */
#pragma once

#include "merger/pairing.h"
#include "trace/load/job.h"

/* A communicator as the whole job knows it. */
struct team {
    const char *name;       /* borrowed from a digest */
    VEC(struct lane) lanes; /* by slot */
    bool inferred;          /* the traces do not list its members */
    int64_t jitter;         /* then: of its members' ends, smoothed over its earlier siblings */
    bool guessed;           /* only timing suggests its members, and nothing confirms them */
    bool is_confirmed;      /* it is of kernels alone, and a process group has the same members */
    bool incomplete;        /* it has, or may have, members whose calls are not here */
    bool is_channel;        /* of sends from one rank to another */
    bool sender;            /* then, which of its two lanes has the sends */
};
typedef VEC(struct team) team_vec;

static inline bool team_is_by_kernels_alone(const struct team *team)
{
    return team->lanes.items->group->by_kernels_alone;
}

/* What all members have in common for this group, or NULL if the trace does not say. Free it. */
char *team_key(const struct job *job, const struct group *group);

/* Every finished call ends up in exactly one team, which may have just one lane. `clock_slack` is
 * UNKNOWN until the ranks are on one clock. */
void teams_find(struct job *job, int64_t clock_slack, team_vec *teams);
void teams_free(team_vec *teams);
