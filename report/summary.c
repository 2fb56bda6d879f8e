#include "report/report.h"

#include <inttypes.h>

#include "report/hang_text.h"

#define MOST_STRAGGLERS_SHOWN 8
#define LONG_SILENCE (5 * SECOND)

static void describe_straggler(FILE *out, const struct judged *judged,
                               const struct straggler *straggler)
{
    const struct digest *digest = straggler->digest;
    bool by_step = straggler->cost_per_step != UNKNOWN;
    fprintf(out, "Rank %d", digest->rank);
    if (digest->host)
        fprintf(out, " (%s)", digest->host);
    fprintf(out, " holds up the job: its peers stand idle for it %s of %s%s%s (%.0f%%).\n",
            format_duration(by_step ? straggler->cost_per_step : straggler->cost).text,
            by_step ? "every " : "",
            format_duration(by_step ? judged->step_time : judged->time).text,
            by_step ? " step" : "", 100 * (double)straggler->cost / (double)judged->time);
    fprintf(out, "It is late in %zu of %zu %s.\n", straggler->late_slices, judged->slices,
            judged->slices_are_steps ? "steps" : "parts of the run");
}

static void describe_reading(FILE *out, int64_t own, int64_t usual, const char *unit)
{
    if (own != UNKNOWN)
        fprintf(out, ", %" PRId64 " %s", own, unit);
    if (own != UNKNOWN && usual != UNKNOWN)
        fprintf(out, " (peers: %" PRId64 ")", usual);
}

static void describe_gpu(FILE *out, const struct analysis *analysis, const struct digest *digest)
{
    const struct gpu *gpu = &digest->gpu;
    const struct gpu_health *own = &analysis->ranks.items[digest - analysis->job->ranks.items].gpu;
    if (!gpu->pci_address)
        return;
    fprintf(out, "Its GPU is the %s at %s, %s.\n", gpu->model, gpu->pci_address, gpu->uuid);
    if (own->samples == 0)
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

static void describe_missing(FILE *out, const struct job *job, const char *advice)
{
    size_t count = job->missing_ranks.count;
    if (count == 0)
        return;
    char *list = rank_list_format(job->missing_ranks.items, count);
    fprintf(out, "Rank%s %s ha%s no usable file%s\n", plural(count), list, count == 1 ? "s" : "ve",
            advice);
    free(list);
}

static void describe_doubt(FILE *out, const struct analysis *analysis)
{
    static const char *const reasons[] = {
        [DOUBT_SINGLE_RANK] = "there is only one rank here, and lateness shows only against peers",
        [DOUBT_FEW_COLLECTIVES] = "too few collectives could be matched across the ranks",
        [DOUBT_MISSING_MEMBERS] = "the ranks seen here may be waiting for ranks that are not",
        [DOUBT_CLOCKS] = "the ranks' clocks are too uncertain to tell who is late",
        [DOUBT_GROUPS] = "the traces do not say which ranks form each process group",
        [DOUBT_UNTIMED] = "NCCL's collectives could not be tied to their times on the GPU",
        [DOUBT_PIPELINE] = "much time goes to sends and receives, which are not analysed",
    };
    fprintf(out, "Inconclusive: %s.\n", reasons[analysis->doubt]);
    describe_missing(out, analysis->job, "; look there first.");
    if (analysis->doubt != DOUBT_SINGLE_RANK && analysis->job->warnings.count &&
        analysis->job->missing_ranks.count == 0)
        fputs("The warnings say more.\n", out);
}

static void describe_verdict(FILE *out, const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    double wait = 100 * judged->wait_share, transfer = 100 * judged->transfer_share;
    switch (analysis->verdict) {
    case VERDICT_STRAGGLER:
        for (size_t i = 0; i < analysis->stragglers.count && i < MOST_STRAGGLERS_SHOWN; i++) {
            describe_straggler(out, judged, &analysis->stragglers.items[i]);
            describe_gpu(out, analysis, analysis->stragglers.items[i].digest);
        }
        if (analysis->stragglers.count > MOST_STRAGGLERS_SHOWN)
            fprintf(out, "%zu more ranks hold it up too; the table marks them.\n",
                    analysis->stragglers.count - MOST_STRAGGLERS_SHOWN);
        describe_missing(out, analysis->job, ", and may be late as well.");
        break;
    case VERDICT_ROTATING:
        fprintf(out,
                "No one rank is the cause, but ranks wait for each other %.0f%% of the time.\n"
                "None is steadily later than most of its peers; see the worst collectives.\n",
                wait);
        break;
    case VERDICT_TRANSFER:
        fprintf(out,
                "No rank holds up the job, but it stands idle for transfers %.0f%% of the time.\n"
                "Waiting for late ranks takes %.1f%%.\n",
                transfer, wait);
        break;
    case VERDICT_BALANCED:
        fprintf(out,
                "The job is balanced: no rank holds it up.\n"
                "Waiting for late ranks takes %.1f%% of the time, and transfers %.1f%%.\n",
                wait, transfer);
        break;
    case VERDICT_HANG:
        hang_describe(out, &analysis->hang);
        break;
    case VERDICT_INCONCLUSIVE:
        describe_doubt(out, analysis);
        break;
    }
}

/* Any other verdict is of the past, and must not read as if all were well now. */
static void describe_end(FILE *out, const struct analysis *analysis)
{
    if (analysis->hang_finding == HANG_NOT_YET)
        hang_describe_wait(out, &analysis->hang);
    else if (analysis->hang_finding == HANG_NONE &&
             analysis->final_silence >
                 max64(LONG_SILENCE, 3 * max64(analysis->judged.step_time, 0)))
        fprintf(out,
                "The files show no collective or step in the job's last %s. It may have stalled "
                "where nothing is recorded.\n",
                format_duration(analysis->final_silence).text);
}

char *report_summary(const struct analysis *analysis)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return xstrdup(verdict_name(analysis->verdict));
    describe_verdict(out, analysis);
    describe_end(out, analysis);
    fclose(out);
    if (length)
        text[length - 1] = 0;
    return text;
}
