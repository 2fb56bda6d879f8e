#include "trace/summary_pack.h"

void trace_source_pack(struct pack *pack, struct trace_source *source)
{
    PACK(pack, *source);
    pack_string(pack, &source->path);
    pack_strings(pack, &source->earlier_parts);
    misfits_pack(pack, &source->misfits);
}

static void pack_activity(struct pack *pack, struct activity *activity)
{
    PACK_VEC(pack, activity->work);
    PACK_VEC(pack, activity->copies);
    PACK_VEC(pack, activity->input);
    PACK_VEC(pack, activity->garbage_collection);
    PACK_VEC(pack, activity->device_waits);
    PACK_VEC(pack, activity->tallies);
    pack_names(pack, &activity->names);
}

void digest_pack(struct pack *pack, struct digest *digest)
{
    char **const strings[] = {&digest->host,        &digest->affinity,          &digest->ending,
                              &digest->gpu.uuid,    &digest->gpu.pci_address,   &digest->gpu.model,
                              &digest->final.range, &digest->final.stuck_kernel};
    PACK(pack, *digest);
    for (size_t i = 0; i < COUNT_OF(strings); i++)
        pack_string(pack, strings[i]);
    PACK_VEC(pack, digest->sources);
    VEC_EACH (source, digest->sources)
        trace_source_pack(pack, source);
    PACK_VEC(pack, digest->groups);
    VEC_EACH (group, digest->groups) {
        pack_string(pack, &group->name);
        PACK_VEC(pack, group->members);
    }
    PACK_VEC(pack, digest->calls);
    PACK_VEC(pack, digest->exchanges);
    PACK_VEC(pack, digest->steps);
    PACK_VEC(pack, digest->probes);
    PACK_VEC(pack, digest->compute);
    PACK_VEC(pack, digest->unexplained);
    PACK_VEC(pack, digest->unsampled);
    PACK_VEC(pack, digest->gpu.samples);
    PACK_VEC(pack, digest->final.open_calls);
    pack_activity(pack, &digest->activity);
}
