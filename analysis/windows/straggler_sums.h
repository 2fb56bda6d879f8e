/* The stragglers of a long run. Its windows say why a rank is slow and what that costs; the test
 * over all its steps says whether and when. */
#pragma once

#include "analysis/windows/run_rows.h"
#include "analysis/windows/vote.h"

/* Of one rank's steady excess, or of its pauses. */
struct straggler_sum {
    struct vote vote;
    struct straggler example; /* its candidate has no steps */
    struct site site;         /* of the example */
    double example_time;      /* the judged time of its window */
    double excess, on_device, cost, gain;
    double joint_gain;        /* of all the named ranks, in the windows where it is the worst */
    double unknown_excess;    /* of the windows that could not predict a gain */
    double count;             /* of the late steps */
    double own, peers, steps; /* summed over those that have the example's cause */
    bool is_named;
    struct row_sums late;
    int64_t last_number, every;     /* of the late steps; the second divides all their distances */
    bool is_used, is_part_of_other; /* the second, where the run finds only one thing in the rank */
    enum fault fault;               /* of the run's straggler that it is used for */
};

struct straggler_sums {
    size_t *index_of; /* by rank index, then pauses or not: from 1, or 0 */
    VEC(struct straggler_sum) list;
};

/* Takes over parts of the window's stragglers. Call before run_table_add. */
void straggler_sums_add(struct straggler_sums *sums, struct analysis *window,
                        const struct run_table *table);

/* The index of the one that a window's straggler has been added to. */
size_t straggler_sums_index(const struct straggler_sums *sums, const struct straggler *straggler);

/* Whether the windows show most of what the run's test does. */
bool straggler_sums_cover(const struct straggler_sums *sums, const struct candidate *candidate);

/* Makes a straggler of each candidate that the windows have found too, and that is worth naming.
 * With NULL for `candidates`, the windows alone decide. Sets `is_used` and `fault` in the sums. */
struct stragglers straggler_sums_finish(struct straggler_sums *sums, const struct run_rows *rows,
                                        const candidate_vec *candidates);

/* Takes the site that goes with a straggler of the run. */
struct site straggler_sums_take_site(struct straggler_sums *sums,
                                     const struct straggler *straggler);

void straggler_sums_free(struct straggler_sums *sums);
