/* A change to the job whose effect the replay predicts. */
#pragma once

#include "analysis/replay/window.h"

/* With what each takes from `cells`. */
enum change_kind {
    CHANGE_NONE,
    CHANGE_LIKE_PEERS,  /* the edited ranks cost no more than their peers; the ratio of their work,
                           or NAN to leave a step alone */
    CHANGE_NO_SKEW,     /* nor do the ranks that are not named, in `cost_kinds` */
    CHANGE_EVEN_WORK,   /* those share out each step's work; the ratio of each one's to the mean */
    CHANGE_SCALE,       /* the factor for `cost_kinds`; in `host_cells`, that for the host's time */
    CHANGE_HOST_LIMIT,  /* the most that the host takes, apart from the loader; no collections */
    CHANGE_USUAL_LINKS, /* no transfer takes longer than `usual_transfers` says */
    CHANGE_NO_TRANSFER, /* only what it takes beyond that remains */
    CHANGE_LEVEL,       /* no rank costs more than the job's median, and no link more than usual */
    CHANGE_NO_BUBBLE,   /* and no send or receive waits for its partner */
};

/* A rank has at most one. */
struct edit {
    int rank_index;
    enum peer_scope scope;  /* whether its peers are the ranks of its pipeline stage, or all */
    bool keeps_collections; /* which are the job's fault and not its own */
};

struct what_if { /* all zeroes changes nothing */
    enum change_kind change;
    VEC(struct edit) edits;
    unsigned cost_kinds;        /* a bit for each */
    double *cells, *host_cells; /* by rank index and judged step; NULL is 1 throughout */
    /* Borrowed: by what_if_collective_index, INT64_MAX where none is known; or NULL. */
    const int64_t *usual_transfers;
    /* A trace need not show that a host waits. With this, one that stays barely ahead of its GPU is
     * assumed to have waited for the edited ranks, and speeds up with them. */
    bool discounts_host_waits;
};

/* By scope and rank index: the ranks that are at fault, and so no baseline for others. */
struct named_ranks {
    bool *in_scope[PEER_SCOPE_COUNT];
};

static inline bool named_ranks_have(const struct named_ranks *named, int rank_index)
{
    return named->in_scope[PEERS_IN_JOB][rank_index];
}

/* Changes the durations in the window's graph. The edits of CHANGE_LIKE_PEERS are only made ready
 * for window_edit_rank. */
void what_if_apply(const struct what_if *what_if, const struct named_ranks *named,
                   struct replay_window *window);

/* Numbers the collectives first, and the sends with their receives after them. */
static inline size_t what_if_collective_index(const struct alignment *alignment,
                                              const struct collective *collective)
{
    return collective->comm->is_channel
               ? alignment->matching.collectives.count +
                     (size_t)(collective - alignment->p2p.collectives.items)
               : (size_t)(collective - alignment->matching.collectives.items);
}

bool what_ifs_are_equal(const struct what_if *a, const struct what_if *b, size_t cell_count);

void what_if_free(struct what_if *what_if);
