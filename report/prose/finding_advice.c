#include "report/prose/finding_advice.h"

#include "report/prose/site_text.h"

/* A step that synchronises more often than this does so for more than its loss. */
#define USUAL_SYNCS 2

/* NULL if no finding tells more of it than its diagnosis does. */
static const char *advice_by_finding(const struct analysis *analysis,
                                     const struct straggler *straggler)
{
    VEC_EACH (finding, analysis->findings.list) {
        for (size_t i = 0; i < finding->stragglers.count && i < MAX_SITES; i++) {
            if (finding->stragglers.items[i] != straggler)
                continue;
            enum cause cause = i ? straggler->diagnosis.cause : finding->cause;
            const char *by_site = site_text_advice(finding_site(finding, i), cause);
            return by_site || cause != CAUSE_THROTTLING ? by_site
                                                        : "Its GPU is throttled: check its cooling "
                                                          "and power limit, or replace the host.";
        }
    }
    return NULL;
}

const char *straggler_advice(const struct analysis *analysis, const struct straggler *straggler)
{
    const char *by_finding = advice_by_finding(analysis, straggler);
    if (by_finding)
        return by_finding;
    switch (straggler->diagnosis.detail) {
    case HOST_GC:
        return "Try gc.freeze() after set-up, or collect at the same step on all ranks.";
    case HOST_SLOW:
        return "Check its CPU affinity, its NUMA node, and what else runs on its cores.";
    case HOST_PAUSE:
        return "Check what only it does (logging, saving), garbage collection, and its CPU load.";
    case HOST_OR_LOADER:
        return "Check its input, which the files do not show, then what only this rank does.";
    case COMPUTE_SIZES_UNKNOWN:
        return "Check first whether it has more work, as the files give no sizes; then its clock "
               "rate.";
    default:
        break;
    }
    switch (straggler->diagnosis.cause) {
    case CAUSE_INPUT:
        return "Check its storage and its shard of the data; more loader workers can hide the "
               "delay.";
    case CAUSE_COMPUTE:
        return "Check its clock rate, power and temperature, and whether another process shares "
               "it.";
    case CAUSE_WORKLOAD:
        return "Check how batches, sequence lengths or layers are shared out among the ranks.";
    case CAUSE_MEMCPY:
        return "Check that its memory is pinned, and its PCIe link and NUMA node.";
    default:
        return "The files do not show what it does meanwhile; profile it beside a peer.";
    }
}

static const char *advice_on_launch(const struct analysis *analysis, const struct finding *finding)
{
    double syncs = 0, longest = 0;
    VEC_EACH (item, finding->evidence) {
        syncs += item->kind == TOTAL_SYNC ? item->own.count : 0;
        if (item->kind != TOTAL_SYNC && item->kind != TOTAL_KERNEL && item->own.time > longest &&
            item->own.count < finding->count / 2)
            longest = item->own.time;
    }
    if (!activity_has_launches(&analysis->job->ranks.items->activity))
        return "Trace with the host's launches, as --config full does, to see what it does "
               "meanwhile.";
    if (2 * longest > (double)finding->usual)
        return "Most of the host's time is in one operator or span: make that faster, or move it "
               "out of the step.";
    /* With no wait at all, such a host would still fall behind. */
    if (finding->usual > analysis->ranks.items->usual_step.parts[PART_COMPUTE])
        return "Launch fewer, larger kernels: a larger batch, torch.compile, fused optimizers or "
               "CUDA graphs.";
    if (syncs > USUAL_SYNCS)
        return "Take the calls that wait for the GPU, such as .item() and .cpu(), out of the step.";
    return "Let the host run ahead: wait for the GPU less often, and move Python work out of the "
           "step.";
}

/* Then no network is to blame. */
static bool is_on_one_host(const struct job *job)
{
    const char *first = job->ranks.items->host;
    VEC_EACH (rank, job->ranks)
        if (!rank->host || strcmp(rank->host, first) != 0)
            return false;
    return job->ranks.count == (size_t)job->world_size;
}

static const char *advice_on_slowdown(const struct job *job, enum cause cause)
{
    switch (cause) {
    case CAUSE_COMPUTE:
        return "Check clock rates, power and temperature at that time, and what else began to run.";
    case CAUSE_WORKLOAD:
        return "Check what changed at that step: batch size, sequence lengths, or the model.";
    case CAUSE_NETWORK:
        return is_on_one_host(job)
                   ? "Check what else began to use the host's cores or links at that time."
                   : "Check the network's errors and other traffic at that time.";
    case CAUSE_HOST:
    case CAUSE_INPUT:
        return "Check the hosts' CPU load and memory at that time, and what the script begins to "
               "do.";
    default:
        return "Check what changed in the script or on the hosts at that time.";
    }
}

const char *finding_advice(const struct analysis *analysis, const struct finding *finding)
{
    const struct site *site = finding_site(finding, 0);
    const char *by_site = site_text_advice(site, finding->cause);
    /* Its busiest line may be only the call that launches all the kernels. */
    if (by_site && (finding->kind != FINDING_LAUNCH || finding->cause != CAUSE_HOST ||
                    site->where.thread == IN_OTHER_THREAD))
        return by_site;
    switch (finding->kind) {
    case FINDING_SLOW_RANK:
    case FINDING_STALL:
        return finding->stragglers.count ? straggler_advice(analysis, finding->stragglers.items[0])
                                         : "Check what all ranks do in those steps (saving, "
                                           "logging, evaluating), and do it less often.";
    case FINDING_IMBALANCE:
        return "Give each rank the same work in a step: batch or pack by length, or balance the "
               "experts.";
    case FINDING_GC:
        return "Call gc.freeze() after set-up; or gc.disable(), and collect rarely on all ranks at "
               "once.";
    case FINDING_PIPELINE_STAGE:
        return "Move layers off that stage, counting the embedding and the loss as layers too.";
    case FINDING_PIPELINE_BUBBLE:
        return "Use more microbatches or fewer stages, or an interleaved or zero-bubble schedule.";
    case FINDING_INPUT:
        return "Use more loader workers and prefetching, make samples cheaper, or check the "
               "storage.";
    case FINDING_LAUNCH:
        return advice_on_launch(analysis, finding);
    case FINDING_EXPOSED_TRANSFER:
        if (finding->cause == CAUSE_MEMCPY)
            return "Copy less, or from pinned memory with non_blocking=True on a stream of its "
                   "own.";
        if (finding->onset)
            return advice_on_slowdown(analysis->job, CAUSE_NETWORK);
        if (finding->own > finding->usual && is_on_one_host(analysis->job))
            return "There is more transfer than compute to hide it: send less or less often, or "
                   "check what shares the host's cores and links.";
        return finding->own > finding->usual
                   ? "There is more transfer than compute to hide it: send less, or check the "
                     "network."
                   : "Overlap them with compute (smaller buckets, prefetching), or send less in "
                     "16 bits.";
    case FINDING_SLOW_LINK:
        if (is_on_one_host(analysis->job))
            return "All ranks are on one host: check what shares those ranks' cores, and their "
                   "PCIe or NVLink links.";
        return analysis->findings.links.slow.count == 0
                   ? "Check its network card and PCIe link, and what shares them or its cores."
               : finding->host ? "Check that host's network cards, cables and switch ports."
                               : "Check the links between those ranks, and whether they span more "
                                 "hosts than the others.";
    case FINDING_SLOWDOWN:
        return advice_on_slowdown(analysis->job, finding->cause);
    default:
        return finding->cause == CAUSE_COMPUTE
                   ? "Check whether clock rates vary or other work shares the devices; shapes in "
                     "the trace would show uneven work."
                   : "Pin each rank to its own cores, and look for garbage collection, logging and "
                     "other processes.";
    }
}
