/* Guesses the peers of sends and receives whose records name none. */
#pragma once

#include "merger/clocks.h"

/* `groups` is by rank index and group: a number that its members share, or 0 if it is not known. */
void infer_peers_fill(struct job *job, const struct rank_clock *clocks, size_t **groups);

/* How far apart the two ends of one transfer can be, beyond the clocks' error. */
#define DEVICE_SLACK (100 * MICROSECOND)
#define HOST_SLACK (2 * MILLISECOND)

static inline int64_t p2p_slack_between(const struct rank_clock *clocks, int rank_index, int other,
                                        const struct group *group)
{
    return (group->on_device ? DEVICE_SLACK : HOST_SLACK) + clocks[rank_index].uncertainty +
           clocks[other].uncertainty;
}
