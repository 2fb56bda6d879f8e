#include "analysis/windows/link_sums.h"

#include <math.h>

#include "analysis/steps/thresholds.h"

static void add_link(struct link_sums *sums, struct slow_link link)
{
    size_t index =
        names_intern(&sums->keys, (struct text){(const char *)&link.comm, sizeof link.comm});
    if (index >= sums->links.count)
        index = VEC_PUSH(sums->links, (struct slow_link){.comm = link.comm});
    struct slow_link *sum = &sums->links.items[index];
    sum->transfer = add_clamped(sum->transfer, link.transfer, MAX_TIME);
    sum->usual_transfer = add_clamped(sum->usual_transfer, link.usual_transfer, MAX_TIME);
    sum->is_slow_group |= link.is_slow_group;
}

void link_sums_add(struct link_sums *sums, struct analysis *run, const struct analysis *window)
{
    VEC_EACH (link, window->findings.links.slow) {
        struct slow_link copy = *link;
        copy.comm = copies_of_comm(&run->copies, link->comm);
        add_link(sums, copy);
    }
}

void link_sums_finish(struct link_sums *sums, struct analysis *run)
{
    struct findings *findings = &run->findings;
    const struct finding *finding = findings_first(&findings->list, FINDING_SLOW_LINK);
    double most = 0, all = 0;
    VEC_EACH (link, sums->links) {
        link->is_slow_group &= links_is_slow_group(link, run->judged.time);
        most = fmax(most, (double)(link->transfer - link->usual_transfer));
        all += (double)(link->transfer - link->usual_transfer);
    }
    /* Otherwise the finding is of ranks that leave late. */
    bool make_finding = finding && MINOR_PART * all >= (double)finding->gain.value;
    VEC_EACH (link, sums->links)
        if (link->is_slow_group ||
            (make_finding && MINOR_PART * (double)(link->transfer - link->usual_transfer) >= most))
            VEC_PUSH(findings->links.slow, *link);
    links_index(&findings->links);
}

void link_sums_free(struct link_sums *sums)
{
    VEC_FREE(sums->links);
    names_free(&sums->keys);
}
