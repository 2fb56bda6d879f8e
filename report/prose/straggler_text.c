#include "report/prose/straggler_text.h"

#include <inttypes.h>
#include <math.h>

#include "report/common/format.h"

#define NAME_WIDTH 44
#define LOW_GAIN_SHARE 0.7 /* of the cost */
#define MIN_SHOWN_DIFFERENCE 0.02

const char *straggler_text_advice(const struct straggler *straggler)
{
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

static void describe_cost(FILE *out, const struct judged *judged, const struct straggler *straggler)
{
    const struct rank_summary *summary = straggler->summary;
    bool by_step = straggler->cost_per_step != UNKNOWN, has_gpu = summary->gpu.pci_address;
    bool steady = !judged->slices_are_steps || straggler->timing.pattern == PATTERN_THROUGHOUT;
    fprintf(out, "Rank %d%s%s", summary->rank, summary->host || has_gpu ? " (" : "",
            summary->host ? summary->host : "");
    if (has_gpu)
        fprintf(out, "%sGPU %" PRId64, summary->host ? ", " : "", summary->gpu.device);
    fprintf(out, "%s %s the job: %s of %s%s%s (%.0f%%).\n", summary->host || has_gpu ? ")" : "",
            straggler->is_hidden ? "would be next to hold up" : "holds up",
            format_duration(by_step ? straggler->cost_per_step : straggler->cost).text,
            !by_step ? ""
            : steady ? "every "
                     : "the average ",
            format_duration(by_step ? judged->step_time : judged->time).text,
            by_step ? " step" : "", 100 * (double)straggler->cost / (double)judged->time);
}

static const char *subject_of(const struct straggler *straggler)
{
    const struct diagnosis *diagnosis = &straggler->diagnosis;
    enum granularity granularity = straggler->summary->activity.granularity;
    bool on_gpu = granularity == GRANULARITY_KERNELS;
    switch (diagnosis->cause) {
    case CAUSE_INPUT:
        return "Its data loader takes";
    case CAUSE_MEMCPY:
        return "Its copies leave the GPU waiting";
    case CAUSE_COMPUTE:
        return on_gpu                              ? "The same kernels take it"
               : granularity == GRANULARITY_PHASES ? "The same phases take it"
                                                   : "The same operators take it";
    case CAUSE_WORKLOAD:
        return diagnosis->detail == WORK_LARGER ? "Its work is larger, and takes"
               : on_gpu                         ? "It runs more kernels, which take"
                                                : "It does more work, which takes";
    case CAUSE_HOST:
        return diagnosis->detail == HOST_GC     ? "Python's garbage collection takes it"
               : diagnosis->detail == HOST_SLOW ? "It launches kernels slowly, and its GPU idles"
               : on_gpu                         ? "Its GPU stands idle for the host"
                                                : "It pauses, and runs no operator for";
    default:
        return "Its time between collectives is";
    }
}

static void describe_evidence(FILE *out, const struct evidence *item)
{
    double ratio = evidence_size_ratio(item);
    fputs("  ", out);
    print_truncated(out, item->name, NAME_WIDTH, false);
    fprintf(out, "%s: %s against %s", item->kind == TOTAL_OFF_CPU ? ", off the CPU" : "",
            format_time(item->own.time).text, format_time(item->other.time).text);
    if (item->kind != TOTAL_OFF_CPU &&
        fabs(item->own.count - item->other.count) > MIN_SHOWN_DIFFERENCE * item->own.count + 0.5)
        fprintf(out, "; %.0f call%s against %.0f", item->own.count,
                plural((size_t)llround(item->own.count)), item->other.count);
    else if (fabs(ratio - 1) > MIN_SHOWN_DIFFERENCE)
        fprintf(out, "; %.3g times the size", ratio);
    fputc('\n', out);
}

static void describe_cause(FILE *out, const struct judged *judged,
                           const struct straggler *straggler)
{
    const struct diagnosis *diagnosis = &straggler->diagnosis;
    bool steady = !judged->slices_are_steps || straggler->timing.pattern == PATTERN_THROUGHOUT;
    fprintf(out, "Cause: %s. %s %s%s; %s %s.\n", cause_name(diagnosis->cause),
            subject_of(straggler), format_duration(diagnosis->own).text,
            !judged->steps ? ""
            : steady       ? " a step"
                           : " in a late step",
            straggler->against_other_stages ? "other stages," : "its peers,",
            format_duration(diagnosis->peers).text);
    bool repeats_cause = diagnosis->evidence.count == 1 &&
                         (diagnosis->cause == CAUSE_INPUT || diagnosis->detail == HOST_GC);
    VEC_EACH (item, diagnosis->evidence)
        if (!repeats_cause)
            describe_evidence(out, item);
    double shown = 0;
    VEC_EACH (item, diagnosis->evidence)
        shown += item->own.time - item->other.time;
    if (diagnosis->detail == HOST_PAUSE && shown * 2 < (double)(diagnosis->own - diagnosis->peers))
        fputs(diagnosis->evidence.count ? "  Most of it lies elsewhere.\n"
                                        : "  No operator or span shows why.\n",
              out);
    if (diagnosis->second_cause != CAUSE_UNKNOWN)
        fprintf(out, "A second cause, %s, adds %s.\n", cause_name(diagnosis->second_cause),
                format_duration(diagnosis->second_excess).text);
}

static void describe_timing(FILE *out, const struct analysis *analysis,
                            const struct straggler *straggler)
{
    const struct judged *judged = &analysis->judged;
    const struct timing *timing = &straggler->timing;
    fprintf(out, "It is late in %zu of %zu %s", timing->count, judged->slices,
            judged->slices_are_steps ? "steps" : "parts of the run");
    if (judged->slices_are_steps && timing->pattern != PATTERN_THROUGHOUT) {
        int64_t first = analysis_judged_step(analysis, timing->first);
        int64_t last = analysis_judged_step(analysis, timing->last);
        const struct step_span *span =
            step_table_span(&analysis->table, straggler->summary - analysis->job->ranks.items,
                            analysis->table.judged.items[timing->first]);
        if (timing->pattern == PATTERN_FROM)
            fprintf(out, ": from step %" PRId64 " on, which is %s into the trace", first,
                    format_duration(span->device.start - analysis->start).text);
        else if (timing->pattern == PATTERN_UNTIL)
            fprintf(out, ": up to step %" PRId64, last);
        else if (timing->pattern == PATTERN_EVERY)
            fprintf(out, ": one step in %" PRId64 ", from step %" PRId64 " to %" PRId64,
                    timing->every, first, last);
        else
            fprintf(out, ": %s %" PRId64 " to %" PRId64,
                    timing->pattern == PATTERN_BETWEEN ? "steps" : "now and then, from step", first,
                    last);
    }
    fputs(".\n", out);
}

static void describe_reading(FILE *out, int64_t own, int64_t usual, const char *unit)
{
    if (own != UNKNOWN)
        fprintf(out, ", %" PRId64 " %s", own, unit);
    if (own != UNKNOWN && usual != UNKNOWN)
        fprintf(out, " (peers: %" PRId64 ")", usual);
}

static void describe_gpu(FILE *out, const struct analysis *analysis,
                         const struct rank_summary *summary)
{
    const struct gpu *gpu = &summary->gpu;
    const struct gpu_health *own = &analysis->ranks.items[summary - analysis->job->ranks.items].gpu;
    if (!gpu->pci_address)
        return;
    fprintf(out, "Its GPU is the %s at %s, %s.\n", gpu->model, gpu->pci_address, gpu->uuid);
    if (own->samples == 0 ||
        (own->sm_mhz == UNKNOWN && own->celsius == UNKNOWN && !own->knows_throttling))
        return;
    fprintf(out, "In %" PRId64 " reading%s", own->samples, plural(own->samples));
    describe_reading(out, own->sm_mhz, analysis->usual_gpu.sm_mhz, "MHz");
    describe_reading(out, own->celsius, analysis->usual_gpu.celsius, "C");
    bool throttled = false;
    for (int reason = 0; reason < THROTTLE_REASON_COUNT; reason++) {
        if (own->throttled[reason] <= 0)
            continue;
        fprintf(out, "%s %s %.0f%% of the time", throttled ? "," : "; throttled by",
                throttle_reason_name(reason), 100 * own->throttled[reason]);
        if (analysis->usual_gpu.samples)
            fprintf(out, " (peers: %.0f%%)", 100 * analysis->usual_gpu.throttled[reason]);
        throttled = true;
    }
    fputs(throttled || !own->knows_throttling ? ".\n" : "; not throttled.\n", out);
}

static bool shares_host(const struct straggler *a, const struct straggler *b)
{
    return a->with_whole_host && b->with_whole_host &&
           strcmp(a->summary->host, b->summary->host) == 0;
}

/* Returns how many ranks the host has. */
static size_t describe_host(FILE *out, const struct analysis *analysis,
                            const struct straggler *worst)
{
    int_vec ranks = {0};
    VEC_EACH (straggler, analysis->stragglers)
        if (shares_host(straggler, worst))
            VEC_PUSH(ranks, straggler->summary->rank);
    VEC_SORT(ranks, compare_int);
    char *list = rank_list_format(ranks.items, ranks.count);
    size_t count = ranks.count;
    fprintf(out, "All %zu ranks of %s are slow (%s), so look at the host. The worst of them:\n",
            count, worst->summary->host, list);
    free(list);
    VEC_FREE(ranks);
    return count;
}

static void describe_gain(FILE *out, const struct analysis *analysis)
{
    const char *whom = analysis->stragglers.count == 1 ? "it" : "them";
    if (analysis->gain == UNKNOWN) {
        fputs("The gain cannot be predicted: too much of the communication is not matched.\n", out);
        return;
    }
    bool by_step = analysis->judged.steps;
    double percent = 100 * analysis_throughput_gain(analysis);
    fprintf(out, "Without %s %s would take %s: %.*f%% more throughput.\n", whom,
            by_step ? "a step" : "that time",
            format_duration(by_step ? analysis_what_if_step(analysis)
                                    : analysis->judged.time - analysis->gain)
                .text,
            percent < 9.95, percent);
    if ((double)analysis->gain < LOW_GAIN_SHARE * (double)analysis->stragglers.items->cost)
        fputs("That is less than the wait, since the other ranks have work of their own to do "
              "meanwhile.\n",
              out);
}

void straggler_text_write(FILE *out, const struct analysis *analysis, size_t most)
{
    const struct straggler **shown = xcalloc(analysis->stragglers.count, sizeof *shown);
    size_t shown_count = 0, covered = 0;
    VEC_EACH (straggler, analysis->stragglers) {
        bool is_covered = false;
        for (size_t i = 0; i < shown_count; i++)
            is_covered |= shares_host(shown[i], straggler);
        if (is_covered || shown_count == most)
            continue;
        if (shown_count)
            fputc('\n', out);
        shown[shown_count++] = straggler;
        covered += straggler->with_whole_host ? describe_host(out, analysis, straggler) : 1;
        describe_cost(out, &analysis->judged, straggler);
        describe_cause(out, &analysis->judged, straggler);
        describe_timing(out, analysis, straggler);
        describe_gpu(out, analysis, straggler->summary);
        fprintf(out, "%s\n", straggler_text_advice(straggler));
    }
    if (shown_count > 1)
        fputc('\n', out);
    size_t more = analysis->stragglers.count - covered;
    if (more)
        fprintf(out, "%zu more rank%s it up too; the tables mark them.\n", more,
                more == 1 ? " holds" : "s hold");
    describe_gain(out, analysis);
    free(shown);
}
