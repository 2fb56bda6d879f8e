/* Lays out the measures for the test of evidence. The caller frees each table's cells. */
#pragma once

#include "analysis/excess/lateness.h"
#include "analysis/excess/measures.h"
#include "analysis/excess/significance.h"

/* By judged step: its number. NULL if the set's slices are no steps. The caller frees it. */
int64_t *time_table_step_numbers(const struct step_set *set);

/* An empty table over the set's slices. */
struct time_table time_table_of_slices(const struct step_set *set, size_t members,
                                       const int64_t *numbers);

/* A member for each group of ranks, with their mean in each judged step. */
struct time_table time_table_of_groups(const struct measures *measures, enum measure measure,
                                       const int_vec *groups, size_t count, const int64_t *numbers);

/* A member for each rank. */
struct time_table time_table_of_ranks(const struct measures *measures, enum measure measure,
                                      const int_vec *ranks, const int64_t *numbers);

/* With too few steps, runs of collectives stand in for them, and late arrivals for the excess. */
struct time_table time_table_of_lateness(const struct measures *measures, const int_vec *ranks,
                                         const struct lateness *lateness);
