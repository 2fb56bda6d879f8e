/* One side of a comparison: some ranks' host time in some steps. */
#pragma once

#include "analysis/steps/step_table.h"

enum side_index {
    SIDE_OWN,  /* the time at issue */
    SIDE_USUAL /* what it is compared with; it may be empty */
};
#define BOTH_SIDES 2

struct side_rank {
    const struct rank_summary *summary;
    interval_set steps;
    interval_set at_issue; /* within those; by default, all but its waits for others */
};

struct time_side {
    VEC(struct side_rank) ranks;
    size_t step_count; /* summed over the ranks */
};

/* `steps` index the table. Returns NULL, and adds nothing, if the rank is in none of them. */
struct side_rank *side_add(struct time_side *side, const struct job *job,
                           const struct step_table *table, int rank_index, const index_vec *steps);

/* The same for any times, which it takes over. The caller counts the steps. */
struct side_rank *side_add_spans(struct time_side *side, const struct rank_summary *summary,
                                 interval_set steps);

/* The first makes `at_issue` the part of the rank's steps within a normal set. The second takes a
 * set out of it. */
void side_rank_look_within(struct side_rank *rank, const interval_set *set);
void side_rank_leave_out(struct side_rank *rank, const interval_set *set);

/* When the rank is in a collective, a send or a receive. The caller frees it. */
interval_set side_in_calls(const struct rank_summary *summary);

/* When the rank's host only waits: for its GPU, or without one, for communication. The caller frees
 * it. */
interval_set side_host_waits(const struct rank_summary *summary);

void side_free(struct time_side *side);
