#include "report/prose/straggler_text.h"

#include <inttypes.h>
#include <math.h>

#include "report/common/format.h"
#include "report/prose/finding_advice.h"
#include "report/prose/site_text.h"

#define LOW_GAIN_SHARE 0.7 /* of the cost */
#define MIN_SHOWN_DIFFERENCE 0.02

char *straggler_text_name(const struct rank_summary *summary)
{
    const char *host = summary->host;
    if (summary->gpu.pci_address)
        return xformat("Rank %d (%s%sGPU %" PRId64 ")", summary->rank, host ? host : "",
                       host ? ", " : "", summary->gpu.device);
    return host ? xformat("Rank %d (%s)", summary->rank, host) : xformat("Rank %d", summary->rank);
}

static const char *subject_of(const struct straggler *straggler)
{
    const struct diagnosis *diagnosis = &straggler->diagnosis;
    enum granularity granularity = straggler->summary->activity.granularity;
    bool on_gpu = granularity == GRANULARITY_KERNELS;
    switch (diagnosis->detail == BY_STACKS ? CAUSE_UNKNOWN : diagnosis->cause) {
    case CAUSE_INPUT:
        return "its data loader takes";
    case CAUSE_MEMCPY:
        return "its copies leave the GPU waiting";
    case CAUSE_COMPUTE:
        return on_gpu                              ? "the same kernels take it"
               : granularity == GRANULARITY_PHASES ? "the same phases take it"
                                                   : "the same operators take it";
    case CAUSE_WORKLOAD:
        return diagnosis->detail == WORK_LARGER ? "its work is larger, and takes"
               : on_gpu                         ? "it runs more kernels, which take"
                                                : "it does more work, which takes";
    case CAUSE_HOST:
        return diagnosis->detail == HOST_GC     ? "Python's garbage collection takes it"
               : diagnosis->detail == HOST_SLOW ? "it launches kernels slowly, and its GPU idles"
               : on_gpu                         ? "its GPU stands idle for the host"
                                                : "it pauses, and runs no operator for";
    default:
        return "its time between collectives is";
    }
}

void straggler_text_write_evidence(FILE *out, const struct evidence *item)
{
    double ratio = evidence_size_ratio(item);
    fputs("    ", out);
    print_truncated(out, item->name, EVIDENCE_NAME_WIDTH, false);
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

static char *describe_timing(const struct analysis *analysis, const struct timing *timing)
{
    const struct judged *judged = &analysis->judged;
    if (!judged->slices_are_steps || timing->pattern == PATTERN_THROUGHOUT)
        return xformat("in %zu of %zu %s", timing->count, judged->slices,
                       judged->slices_are_steps ? "steps" : "parts of the run");
    int64_t first = analysis_judged_step(analysis, timing->first);
    int64_t last = analysis_last_judged_step(analysis, timing->last);
    switch (timing->pattern) {
    case PATTERN_FROM:
        return xformat("from step %" PRId64 " on", first);
    case PATTERN_UNTIL:
        return xformat("up to step %" PRId64, last);
    case PATTERN_BETWEEN:
        return xformat("in steps %" PRId64 " to %" PRId64, first, last);
    case PATTERN_EVERY:
        return xformat("once every %" PRId64 " steps, from step %" PRId64 " to %" PRId64,
                       timing->every, first, last);
    default:
        return first == last ? xformat("in step %" PRId64, first)
                             : xformat("in %zu of %zu steps, from %" PRId64 " to %" PRId64,
                                       timing->count, judged->slices, first, last);
    }
}

char *straggler_text_summary(const struct analysis *analysis, const struct straggler *straggler)
{
    const struct judged *judged = &analysis->judged;
    const struct candidate *candidate = &straggler->candidate;
    bool steady = !judged->slices_are_steps || candidate->timing.pattern == PATTERN_THROUGHOUT;
    char *when = describe_timing(analysis, &candidate->timing);
    char *text = xformat("Rank %d %s %s: %s %s%s, against %s on %s.", straggler->summary->rank,
                         candidate->is_hidden ? "would be late next," : "is late", when,
                         subject_of(straggler), format_duration(straggler->diagnosis.own).text,
                         !judged->steps ? ""
                         : steady       ? " a step"
                                        : " in such a step",
                         format_duration(straggler->diagnosis.peers).text,
                         candidate->scope == PEERS_IN_JOB ? "other stages" : "its peers");
    free(when);
    return text;
}

static void describe_cause(FILE *out, const struct analysis *analysis,
                           const struct finding *finding, size_t index)
{
    const struct straggler *straggler = finding->stragglers.items[index];
    const struct diagnosis *diagnosis = &straggler->diagnosis;
    const struct site *site = finding_site(finding, index);
    bool is_located =
        site->where.outcome == WHERE_FOUND || host_load_cause(&site->host) != HOST_LOAD_COUNT;
    char *summary = straggler_text_summary(analysis, straggler);
    fprintf(out, "  %s\n", summary);
    free(summary);
    bool repeats_cause = diagnosis->evidence.count == 1 &&
                         (diagnosis->cause == CAUSE_INPUT || diagnosis->detail == HOST_GC);
    double shown = 0;
    VEC_EACH (item, diagnosis->evidence) {
        shown += item->own.time - item->other.time;
        /* The line of code says what single Python calls would, and better. */
        if (!repeats_cause && !(is_located && stacks_is_python_call(text_of(item->name))))
            straggler_text_write_evidence(out, item);
    }
    if (!is_located && diagnosis->detail == HOST_PAUSE &&
        shown * 2 < (double)(diagnosis->own - diagnosis->peers))
        fprintf(out, "    %s.%s\n",
                diagnosis->evidence.count ? "Most of it lies elsewhere"
                                          : "No operator or span shows why",
                straggler->summary->stacks.samples.count
                    ? ""
                    : " For stacks, use ddptrace record or with_stack=True.");
    site_text_write(out, analysis, finding, index);
    if (diagnosis->second_cause != CAUSE_UNKNOWN && !is_located)
        fprintf(out, "  A second cause, %s, adds %s.\n", cause_name(diagnosis->second_cause),
                format_duration(diagnosis->second_excess).text);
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
    fprintf(out, "  Its GPU is the %s at %s, %s.\n", gpu->model, gpu->pci_address, gpu->uuid);
    if (own->samples == 0 ||
        (own->sm_mhz == UNKNOWN && own->celsius == UNKNOWN && !own->knows_throttling))
        return;
    fprintf(out, "  In %" PRId64 " reading%s", own->samples, plural(own->samples));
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

/* Returns how many of the finding's ranks the host has. */
static size_t describe_host(FILE *out, const struct finding *finding, const struct straggler *worst)
{
    int_vec ranks = {0};
    VEC_EACH (straggler, finding->stragglers)
        if (shares_host(*straggler, worst))
            VEC_PUSH(ranks, (*straggler)->summary->rank);
    VEC_SORT(ranks, compare_int);
    char *list = rank_list_format(ranks.items, ranks.count);
    size_t count = ranks.count;
    fprintf(out, "  All %zu ranks of %s are slow (%s), so look at the host. The worst of them:\n",
            count, worst->summary->host, list);
    free(list);
    VEC_FREE(ranks);
    return count;
}

bool straggler_text_write(FILE *out, const struct analysis *analysis, const struct finding *finding,
                          size_t most)
{
    const struct straggler *worst = finding->stragglers.items[0];
    straggler_list shown = {0};
    size_t covered = 0;
    bool advice_differs = false;
    for (size_t i = 0; i < finding->stragglers.count && i < most; i++)
        advice_differs |= straggler_advice(analysis, finding->stragglers.items[i]) !=
                          straggler_advice(analysis, worst);
    VEC_EACH (each, finding->stragglers) {
        const struct straggler *straggler = *each;
        bool is_covered = shown.count == most;
        for (size_t i = 0; !is_covered && i < shown.count; i++)
            is_covered = shares_host(shown.items[i], straggler);
        if (is_covered)
            continue;
        VEC_PUSH(shown, straggler);
        covered += straggler->with_whole_host ? describe_host(out, finding, straggler) : 1;
        size_t index = (size_t)(each - finding->stragglers.items);
        describe_cause(out, analysis, finding, index);
        describe_gpu(out, analysis, straggler->summary);
        if (advice_differs)
            fprintf(out, "    %s\n", straggler_advice(analysis, straggler));
    }
    size_t more = finding->stragglers.count - covered;
    if (more)
        fprintf(out, "  %zu more rank%s it up too; the tables mark them.\n", more,
                more == 1 ? " holds" : "s hold");
    if ((double)finding->gain.value < LOW_GAIN_SHARE * (double)worst->cost)
        fprintf(out,
                "  The gain is less than the wait of %s, as something else then limits the job.\n",
                format_duration(analysis->judged.steps ? analysis_per_step(analysis, worst->cost)
                                                       : worst->cost)
                    .text);
    VEC_FREE(shown);
    return advice_differs;
}
