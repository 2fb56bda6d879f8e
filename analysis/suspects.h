/* Finds the ranks that systematically take longer over their own work than their peers. Time spent
 * waiting is no part of that, so a rank that only passes on a delay is no suspect. */
#pragma once

#include "analysis/lateness.h"
#include "analysis/steadiness.h"

struct suspect {
    int slot;
    enum circle_kind circle; /* of the peers that it is slower than */
    bool is_hidden;          /* only its host is slower, while its device waits for a worse rank */
    bool is_beyond_clock_error;
    int64_t excess;    /* over the judged time */
    int64_t cost;      /* the same, until a replay tells better */
    index_vec periods; /* in which it is late */
    struct timing timing;
};
typedef VEC(struct suspect) suspect_vec;

void suspects_find(suspect_vec *suspects, const struct trial *trial);

/* Adds those whose host is slower. `host_times` is laid out like the trial's cells. */
void suspects_find_hidden(suspect_vec *suspects, const struct trial *trial,
                          const int64_t *host_times);

/* By slot. The caller frees it. */
bool *suspects_by_slot(const suspect_vec *suspects, const struct trial *trial);

/* How much the job loses to whichever rank is slowest in each step, beyond what the ranks' places
 * in a pipeline explain. */
int64_t suspects_passing_excess(const struct trial *trial);

void suspects_free(suspect_vec *suspects);
