/* Finds the groups, pairs and ranks whose transfers take longer than those of their likes. */
#pragma once

#include "analysis/excess/measures.h"
#include "analysis/steps/traffic.h"

/* Siblings are groups of one size that make the same calls. */
struct slow_link {
    const struct communicator *comm;
    int64_t transfer, usual_transfer; /* each call's median times its count; and its siblings' */
    bool is_slow_group;               /* by SLOW_GROUP_FACTOR and SLOW_GROUP_SHARE */
};

struct links {
    VEC(struct slow_link) slow; /* worst first */
    struct names slow_groups;   /* the communicators, by address, that have is_slow_group */
    int_vec late_leavers;       /* rank indices: they leave collectives after their peers */
    /* By what_if_collective_index: what the transfers of all those would usually take, and
     * INT64_MAX for the rest. NULL if there is none. */
    int64_t *usual_transfers;
    double *excess; /* by rank index and judged step: their time beyond that; likewise */
};

/* `is_named` is by rank index. A slow rank may be slow to see a collective end too. */
struct links links_find(const struct measures *measures, const struct traffic *traffic,
                        const bool *is_named);
void links_free(struct links *links);

/* Puts `slow` in order, and fills in `slow_groups`. */
void links_index(struct links *links);
/* By SLOW_GROUP_FACTOR and SLOW_GROUP_SHARE of that time. */
bool links_is_slow_group(const struct slow_link *link, int64_t judged_time);
bool links_have_slow_group(const struct links *links, const struct communicator *comm);
