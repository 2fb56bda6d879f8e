#include "trace/ddpt/thinning.h"

#define FEWEST_PROBES 256
/* A gap counts as a standstill only if it is as long as what follows it. */
#define GAP_SHARE 64

void thin_probes(struct rank_summary *summary, size_t room)
{
    __auto_type probes = &summary->probes;
    size_t most = (size_t)max64((int64_t)(room / 8 / sizeof *probes->items), FEWEST_PROBES);
    if (probes->count <= most)
        return;
    size_t old = probes->count - most / 4, kept = 1;
    int64_t first = probes->items->time;
    int64_t stretch = abs64(probes->items[old].time - first) / (int64_t)(most / 2) + 1;
    for (size_t i = 1; i < probes->count; i++) {
        struct probe probe = probes->items[i], *last = &probes->items[kept - 1];
        if (i >= old || kept == 1 || probe.hub != last->hub ||
            (probe.time - first) / stretch != (last->time - first) / stretch)
            probes->items[kept++] = probe;
        else if (probe.error < last->error)
            *last = probe;
    }
    probes->count = kept;
}

void thin_work_ends(struct final_state *final)
{
    int64_vec *ends = &final->work_ends;
    size_t kept = 0;
    for (size_t i = 0; i < ends->count; i++) {
        bool is_spare = kept && i + 1 < ends->count &&
                        ends->items[i + 1] - ends->items[kept - 1] <
                            (VEC_LAST(*ends) - ends->items[i + 1]) / GAP_SHARE;
        if (!is_spare)
            ends->items[kept++] = ends->items[i];
    }
    ends->count = kept;
}
