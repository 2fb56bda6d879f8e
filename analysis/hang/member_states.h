/* Works out the state of each member of a group in one of its collectives. */
#pragma once

#include "analysis/hang/stuck_call.h"

struct member_listed_member {
    int rank;
    const struct rank_summary *summary;       /* NULL with no file */
    const struct group *group;                /* NULL if its file lacks the group */
    VEC(const struct open_call *) open_calls; /* in the group, in order */
};

/* The members of one group, across the job. */
struct member_list {
    const struct group *group;                /* as some member has it */
    VEC(struct member_listed_member) entries; /* by rank */
    int unidentified;
    int64_vec open_orders; /* of all members, sorted and distinct */
};
typedef VEC(struct member_list) member_list_vec;

/* One list for each group. Members whose files lack the group are listed only if the group has open
 * calls. */
member_list_vec member_lists_find(const struct job *job);
void member_lists_free(member_list_vec *lists);

/* Fills in the members of `stuck` and their states, for the collective at `order`. Reuses the
 * storage of `members`. */
void member_states_find(struct stuck_call *stuck, const struct job *job,
                        const struct member_list *list, int64_t order);

/* Then compares what the members entered with: sets the signatures, the mismatches, and the call's
 * op and size. It is slow, as it searches the calls of the members that have finished. */
void member_states_compare(struct stuck_call *stuck, const struct member_list *list);
