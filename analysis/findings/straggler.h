/* One rank of a FINDING_SLOW_RANK. */
#pragma once

#include "analysis/findings/cause.h"

struct straggler {
    const struct rank_summary *summary;
    int64_t cost; /* how long its peers stand idle for it, or would, over the judged time */
    int64_t cost_per_step;
    int64_t gain; /* what it would add to the judged time as the only fault; or UNKNOWN */
    struct diagnosis diagnosis;
    struct timing timing;
    index_vec steps; /* in which it is late */
    bool is_hidden;  /* a slower rank hides it, so it is not seen to arrive late */
    bool against_other_stages, with_whole_host;
};
typedef VEC(struct straggler) straggler_vec;
