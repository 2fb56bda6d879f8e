/* Changes a rank's costs to those of its peers, from one call to the next where their calls agree.
 */
#pragma once

#include "analysis/replay/window.h"

#define ALL_COST_KINDS ((1U << COST_KIND_COUNT) - 1)

/* A rank in a step. */
struct baseline {
    const struct cost_table *table;
    size_t step;
};
typedef VEC(struct baseline) baseline_vec;

/* The peers' medians in one step. In a large group, most ranks have the same sample of peers. */
struct usual_costs {
    baseline_vec baselines;
    bool by_segment;
    int64_vec medians; /* by kind and part of the step; UNKNOWN until it is needed */
};

void usual_costs_free(struct usual_costs *usual);

struct like_peers {
    int rank_index;
    const int_vec *peers;
    unsigned kinds;     /* a bit for each cost kind */
    bool by_segment;    /* false across stages, whose calls differ */
    bool in_every_case; /* as in struct cost_editor */
};

/* Cuts the costs in a step of the window down to the peers' median. That of work is multiplied by
 * `work_ratio`. `usual` starts as zeroes, and may be passed again while no totals change. */
void like_peers_shorten(struct replay_window *window, const struct like_peers *like, size_t step,
                        double work_ratio, struct usual_costs *usual);

/* Lets the rank start when its peers do, since what delays its first step may lie before it. */
void like_peers_align_start(struct replay_window *window, const struct like_peers *like);

/* Gives each of the ranks their mean work in that step, times its ratio. `ratios` is by member. */
void like_peers_share_work(struct replay_window *window, const int_vec *ranks, size_t step,
                           const double *ratios);
