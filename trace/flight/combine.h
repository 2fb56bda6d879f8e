/* What only all the dumps of a run together tell. */
#pragma once

#include "trace/summary.h"

/* One rank's part in a group. */
struct dump_member {
    struct rank_summary *summary;
    struct group *group;
    VEC(struct call *) calls;           /* its finished collectives that have numbers, in order */
    VEC(struct open_call *) open_calls; /* as dump_summary.h says; of collectives with numbers */
};

struct shared_group {
    VEC(struct dump_member) members; /* those whose dumps know the group, by rank */
};
typedef VEC(struct shared_group) shared_group_vec;

/* As `combine` of trace/reader.h. */
bool dumps_combine(summary_vec *ranks, unsigned *provides, string_vec *warnings,
                   struct error *error);

/* Its stages. */

/* Finds each dump's rank, keeps one dump of each, and sorts them. */
bool dumps_assign_ranks(summary_vec *ranks, string_vec *warnings, struct error *error);

/* Sets the `rank` of each dump that an earlier run left behind to -1. */
void dumps_mark_stale(const shared_group_vec *groups, string_vec *warnings);

/* Decides which calls are open, and how far a rank has come in a group that its ring lacks. */
void dumps_reconcile(const shared_group_vec *groups, string_vec *warnings);

/* Gives the calls that were timed on the GPU their place in time. */
void dumps_place_calls(const shared_group_vec *groups);

/* The member's finished collective of that number, or NULL. */
static inline struct call *dump_member_call(const struct dump_member *member, int64_t sequence)
{
    size_t at = VEC_PARTITION(call, member->calls, (*call)->sequence < sequence);
    return at < member->calls.count && member->calls.items[at]->sequence == sequence
               ? member->calls.items[at]
               : NULL;
}

/* Its last call that cannot have ended without all members; or NULL. */
const struct call *dump_member_last_joint_call(const struct dump_member *member);

/* The member with most finished collectives. */
static inline const struct dump_member *shared_group_fullest(const struct shared_group *group)
{
    const struct dump_member *fullest = group->members.items;
    VEC_EACH (member, group->members)
        fullest = member->calls.count > fullest->calls.count ? member : fullest;
    return fullest;
}
