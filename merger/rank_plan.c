#include "merger/rank_plan.h"

void rank_plan_pack(struct pack *pack, struct rank_plan *plan)
{
    PACK(pack, *plan);
    pack_string(pack, &plan->host);
    PACK_VEC(pack, plan->clock);
    PACK_VEC(pack, plan->sources);
    VEC_EACH (source, plan->sources)
        trace_source_pack(pack, source);
}

void rank_plan_free(struct rank_plan *plan)
{
    VEC_EACH (source, plan->sources)
        trace_source_free(source);
    VEC_FREE(plan->sources);
    VEC_FREE(plan->clock);
    free(plan->host);
}

bool rank_piece_pack(struct pack *pack, struct gzip_sum *sum, string_vec *warnings, bool is_well,
                     struct error *error)
{
    PACK(pack, *sum);
    pack_warnings(pack, warnings);
    return pack_outcome(pack, is_well, error);
}
