/* Works out where each member of a group stands with one of its collectives. */
#pragma once

#include "analysis/hang/hang.h"

struct roster_entry {
    int rank;
    const struct rank_summary *summary;       /* NULL with no file */
    const struct group *group;                /* NULL if its file lacks the group */
    VEC(const struct open_call *) open_calls; /* in the group, in order */
};

/* A group across the job. */
struct roster {
    const struct group *group;        /* as some member has it */
    VEC(struct roster_entry) entries; /* by rank */
    int unidentified;
    int64_vec open_orders; /* of all members, sorted and distinct */
};
typedef VEC(struct roster) roster_vec;

/* Only those with open calls list the members whose files lack the group. */
roster_vec rosters_find(const struct job *job);
void rosters_free(roster_vec *rosters);

/* Fills in all but `waited` and `still_runs`. Reuses the storage of `members`. */
void roll_call(struct hang *hang, const struct roster *roster, int64_t order);

/* Also looks up what the members that have finished entered with, which is slow. */
void roll_call_compare(struct hang *hang, const struct roster *roster);
