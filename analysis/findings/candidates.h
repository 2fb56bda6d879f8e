/* Finds the ranks that systematically take longer over their own work than their peers. Time spent
 * waiting is no part of that, so a rank that only passes on a delay is no suspect. */
#pragma once

#include "analysis/findings/lateness.h"
#include "analysis/findings/steadiness.h"

struct suspect {
    int rank_index;
    enum circle_kind circle; /* of the peers that it is slower than */
    bool by_host;            /* found by its host's time, which the excess is then of */
    bool is_hidden;          /* not seen to be late, as its device waits for a worse rank */
    bool is_of_many;         /* one of more than half its peers */
    bool is_plain;           /* kernels, copies, the loader or garbage collection show its excess */
    bool is_beyond_clock_error;
    int64_t excess;    /* over the judged time */
    int64_t level;     /* from which a slice counts as late: half its usual excess in those */
    int64_t steady;    /* the part of that which its pattern explains, without odd long pauses */
    int64_t on_device; /* the excess as its device shows it */
    int64_t on_host;   /* and as its host does, in one late period; 0 if that is not known */
    int64_t gain;      /* from repairing it alone; the excess, until a replay tells better */
    index_vec steps;   /* in which it is late */
    struct timing timing;
};
typedef VEC(struct suspect) suspect_vec;

/* By the device's time. Returns whether a look at the hosts' time could add any. */
bool suspects_find(suspect_vec *suspects, const struct step_set *set);

/* Adds those whose host is slower. It runs ahead of its device, so that the delay may show there
 * only now and then, or not at all. Drops those whose host proves no slower. `host_times` is laid
 * out like the trial's cells. */
void suspects_find_on_hosts(suspect_vec *suspects, const struct step_set *set,
                            const int64_t *host_times);

/* Tells anew when it is late, by the parts of the step that are at fault, a bit for each, so that
 * noise in the rest does not move the date. False if those do not show it. */
bool suspects_date(struct suspect *suspect, const struct step_set *set, unsigned parts);

/* By rank index: who is no model for the ranks of that kind of circle. The caller frees it. */
bool *suspects_in_circle(const suspect_vec *suspects, const struct step_set *set,
                         enum circle_kind kind);

/* By rank index. The caller frees it. */
static inline bool *suspects_by_rank(const suspect_vec *suspects, const struct step_set *set)
{
    return suspects_in_circle(suspects, set, CIRCLE_OF_JOB);
}

/* How much the job loses to whichever rank is slowest in each step, beyond what the ranks' places
 * in a pipeline explain. */
int64_t suspects_passing_excess(const struct step_set *set);

void suspects_free(suspect_vec *suspects);
