/* The steps of a long run, gathered window by window. Past a limit, neighbours share a row. */
#pragma once

#include "analysis/analysis.h"

struct run_table {
    size_t rank_count, most_rows;
    enum step_source source;
    /* The judged steps in a row, which also takes in the unjudged ones after them. While this is 0,
     * each step has its own. A run with no steps has one row, of sums. */
    size_t per_row;
    size_t judged, chosen, warm_up, unsampled; /* counts of steps */
    VEC(struct run_row) rows;
};

void run_table_start(struct run_table *table, size_t rank_count);

/* `measures` is NULL if only the steps were measured. */
void run_table_add(struct run_table *table, const struct analysis *window,
                   const struct step_set *set, const struct measures *measures);

/* What only the tests need of the rows. The caller frees it. */
struct row_details {
    struct host_cell *host_cells;
    bool *lacks_call;
    index_vec counts; /* by judged row: its judged steps */
};

/* Fills in the step table, the cells and the lateness of the run, and frees the rows. */
struct row_details run_table_finish(struct run_table *table, struct analysis *run);
void row_details_free(struct row_details *details);

/* A figure for each judged step, summed by the table's rows. */
struct row_sums { /* all zeroes is empty */
    double_vec sums;
    size_t per_row;
};

/* For the window that is about to be added. `step` counts its judged steps. */
void row_sums_add(struct row_sums *sums, const struct run_table *table, size_t step, double value);

/* Adds the means to `means`, which is by judged row. */
void row_sums_add_means(struct row_sums *sums, const struct run_table *table,
                        const index_vec *counts, double *means);
