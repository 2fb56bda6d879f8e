#include "trace/summary_pack.h"

void trace_source_pack(struct pack *pack, struct trace_source *source)
{
    PACK(pack, *source);
    pack_string(pack, &source->path);
    pack_strings(pack, &source->earlier_parts);
    overlaps_pack(pack, &source->overlaps);
}

static void pack_activity(struct pack *pack, struct activity *activity)
{
    PACK_VEC(pack, activity->work);
    PACK_VEC(pack, activity->copies);
    PACK_VEC(pack, activity->input);
    PACK_VEC(pack, activity->garbage_collection);
    PACK_VEC(pack, activity->device_waits);
    PACK_VEC(pack, activity->totals);
    pack_names(pack, &activity->names);
}

void summary_pack(struct pack *pack, struct rank_summary *summary)
{
    char **const strings[] = {
        &summary->host,        &summary->affinity,          &summary->ending,
        &summary->gpu.uuid,    &summary->gpu.pci_address,   &summary->gpu.model,
        &summary->final.range, &summary->final.stuck_kernel};
    PACK(pack, *summary);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        pack_string(pack, strings[i]);
    PACK_VEC(pack, summary->sources);
    VEC_EACH (source, summary->sources)
        trace_source_pack(pack, source);
    PACK_VEC(pack, summary->groups);
    VEC_EACH (group, summary->groups) {
        pack_string(pack, &group->name);
        PACK_VEC(pack, group->members);
    }
    PACK_VEC(pack, summary->calls);
    PACK_VEC(pack, summary->p2p);
    PACK_VEC(pack, summary->steps);
    PACK_VEC(pack, summary->probes);
    PACK_VEC(pack, summary->compute);
    PACK_VEC(pack, summary->unexplained);
    PACK_VEC(pack, summary->unsampled);
    PACK_VEC(pack, summary->gpu.samples);
    PACK_VEC(pack, summary->final.open_calls);
    pack_activity(pack, &summary->activity);
}
