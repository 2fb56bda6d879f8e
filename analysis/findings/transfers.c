/* Detects transfers that are slower than their likes, and those that no compute hides. */
#include <math.h>

#include "analysis/findings/detector.h"

static bool touches_host(const struct job *job, const struct communicator *comm, const char *host)
{
    VEC_EACH (member, comm->members) {
        const char *own = job->ranks.items[member->rank_index].host;
        if (own && strcmp(own, host) == 0)
            return true;
    }
    return false;
}

/* The one host that is in every slow group, where those reach other hosts too; or NULL. */
static const char *shared_host(const struct job *job, const struct links *links)
{
    const char *shared = NULL;
    bool reaches_others = false;
    VEC_EACH (link, links->slow) {
        VEC_EACH (member, link->comm->members) {
            const char *host = job->ranks.items[member->rank_index].host;
            if (shared && host && strcmp(shared, host) == 0)
                continue;
            bool is_in_all = host && link == links->slow.items;
            for (size_t i = 1; is_in_all && i < links->slow.count; i++)
                is_in_all = touches_host(job, links->slow.items[i].comm, host);
            if (is_in_all && shared)
                return NULL;
            shared = is_in_all ? host : shared;
            reaches_others |= !is_in_all;
        }
    }
    return reaches_others ? shared : NULL;
}

/* The members of the slow groups; or the host, or the one rank, that all of those share. */
static void find_ranks(const struct job *job, const struct links *links, struct finding *finding)
{
    size_t *groups = xcalloc(job->ranks.count, sizeof *groups), in_all = 0;
    VEC_EACH (link, links->slow)
        VEC_EACH (member, link->comm->members)
            in_all += ++groups[member->rank_index] == links->slow.count;
    size_t least = in_all == 1 ? links->slow.count : 1;
    finding->host = in_all == 1 ? NULL : shared_host(job, links);
    VEC_EACH (rank_index, links->late_leavers)
        groups[*rank_index] = least;
    VEC_EACH (summary, job->ranks)
        if (finding->host ? summary->host && strcmp(summary->host, finding->host) == 0
                          : groups[summary - job->ranks.items] >= least)
            VEC_PUSH(finding->ranks, summary->rank);
    free(groups);
}

/* The exposed transfer that is, or is not, a slow link's excess. */
static double *transfer_savings(const struct detector_input *input, bool of_links)
{
    const struct measures *measures = input->measures;
    double *savings = savings_make(measures);
    for (size_t i = 0; i < measures->ranks * measures->steps; i++) {
        double exposed =
            measure_at(measures, MEASURE_TRANSFER, (int)(i / measures->steps), i % measures->steps);
        double excess = input->links->excess ? fmin(input->links->excess[i], exposed) : 0;
        savings[i] = of_links ? excess : exposed - excess;
    }
    return savings;
}

bool slow_link_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    const struct links *links = input->links;
    if (!links->excess)
        return false;
    finding->fix = (struct what_if){CHANGE_USUAL_LINKS, .usual_transfers = links->usual_transfers};
    finding->gain = gain_by_waits(measures, transfer_savings(input, true));
    finding->cause = CAUSE_NETWORK;
    finding->by_rank = xcalloc(measures->ranks, sizeof(double));
    for (size_t rank_index = 0; rank_index < measures->ranks; rank_index++) {
        finding->by_rank[rank_index] =
            stats_mean(links->excess + rank_index * measures->steps, measures->steps);
        finding->own = max64(finding->own, to_time(finding->by_rank[rank_index]));
    }
    finding->count = (double)links->slow.count;
    find_ranks(input->set->alignment->job, links, finding);
    return true;
}

bool exposed_transfer_detect(const struct detector_input *input, struct finding *finding)
{
    const struct measures *measures = input->measures;
    if (job_provides(input->set->alignment->job, LACKS_COMPUTE) ||
        !detector_may_matter(measures, detector_largest(measures, MEASURE_TRANSFER)))
        return false;
    finding->fix =
        (struct what_if){CHANGE_NO_TRANSFER, .usual_transfers = input->links->usual_transfers};
    double *savings = transfer_savings(input, false);
    finding->by_rank = xcalloc(measures->ranks, sizeof(double));
    for (size_t i = 0; i < measures->ranks * measures->steps; i++)
        finding->by_rank[i / measures->steps] += fmax(savings[i], 0) / (double)measures->steps;
    finding->gain = gain_by_waits(measures, savings);
    finding->cause = CAUSE_NETWORK;
    finding->own = to_time(stats_mean(finding->by_rank, measures->ranks));
    finding->usual = to_time(detector_mean(measures, MEASURE_WORK));
    return true;
}
