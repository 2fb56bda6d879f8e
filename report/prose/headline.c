#include "report/prose/headline.h"

#include <inttypes.h>

#include "report/common/format.h"
#include "report/prose/hang_text.h"
#include "report/prose/straggler_text.h"

#define MAX_SLOW_GROUPS_SHOWN 3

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

static void describe_inconclusive(FILE *out, const struct analysis *analysis)
{
    static const char *const reasons[] = {
        [REASON_SINGLE_RANK] = "there is only one rank here, and lateness shows only against peers",
        [REASON_FEW_COLLECTIVES] = "too few collectives could be matched across the ranks",
        [REASON_MISSING_MEMBERS] = "the ranks seen here may be waiting for ranks that are not",
        [REASON_CLOCKS] = "the ranks' clocks are too uncertain to tell who is late",
        [REASON_DAMAGE] = "too much of a file is lost or has impossible times",
        [REASON_GROUPS] = "the traces do not say which ranks form each process group",
        [REASON_UNTIMED] = "NCCL's collectives could not be tied to their times on the GPU",
        [REASON_PIPELINE] = "much time goes to sends and receives, whose partners are not known",
        [REASON_COMM_KERNELS] =
            "ranks may wait inside communication kernels that could not be matched",
        [REASON_UNJUDGED_STEPS] = "the job was slower in steps that cannot be judged",
        [REASON_UNMATCHED_TIME] = "much time goes to calls whose partners' records are missing",
        [REASON_SILENCE] = "the job may be stuck in GPU communication whose end was not recorded",
    };
    fprintf(out, "Inconclusive: %s.\n", reasons[analysis->reason]);
    describe_missing(out, analysis->job, "; look there first.");
    if (analysis->reason != REASON_SINGLE_RANK && analysis->reason != REASON_UNJUDGED_STEPS &&
        analysis->job->warnings.count && analysis->job->missing_ranks.count == 0)
        fputs("The warnings say more.\n", out);
}

static void describe_stall(FILE *out, const struct analysis *analysis)
{
    const struct finding *stall = findings_first(&analysis->findings, FINDING_STALL);
    const struct rank_summary *late =
        &analysis->job->ranks.items[arrival_rank_index(&stall->arrival)];
    fprintf(out, "Rank %d", late->rank);
    if (late->host)
        fprintf(out, " (%s)", late->host);
    fprintf(out, " stalled the job for %s", format_duration(stall->cost).text);
    if (stall->arrival.collective->step != UNKNOWN)
        fprintf(out, " in step %" PRId64, stall->arrival.collective->step);
    fprintf(out, ": it came that late to %s.\n",
            stall->arrival.collective->op == OP_SEND_RECV ? "a send or receive" : "a collective");
}

/* Whether one stall is most of all waiting. */
static bool stall_dominates(const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    const struct finding *stall = findings_first(&analysis->findings, FINDING_STALL);
    return analysis->verdict == VERDICT_ROTATING && stall &&
           2 * (double)stall->cost > judged->skew_share * (double)judged->time;
}

static void describe_long_steps(FILE *out, const struct analysis *analysis)
{
    const struct unjudged_steps *unjudged = &analysis->unjudged;
    if (findings_first(&analysis->findings, FINDING_STALL) && !stall_dominates(analysis))
        describe_stall(out, analysis);
    if (unjudged->has_long_step && unjudged->longest_step == UNKNOWN)
        fprintf(out, "While kernels were not recorded, the job once made no collective for %s.\n",
                format_duration(unjudged->longest_length).text);
    else if (unjudged->has_long_step)
        fprintf(out, "Step %" PRId64 ", which is not judged, took %s against the usual %s.\n",
                unjudged->longest_step, format_duration(unjudged->longest_length).text,
                format_duration(analysis->judged.step_time).text);
    else if (unjudged->excess)
        fprintf(out,
                "Steps that are not judged took %s longer in all than the others would have; the "
                "longest, step %" PRId64 ", took %s against %s.\n",
                format_duration(unjudged->excess).text, unjudged->longest_step,
                format_duration(unjudged->longest_length).text,
                format_duration(analysis->judged.step_time).text);
    if ((unjudged->excess || unjudged->has_long_step) &&
        analysis->job->ranks.items->unsampled.count)
        fputs("Kernels were not recorded in all steps. If they were sampled, record with --config "
              "full.\n",
              out);
}

static void describe_verdict(FILE *out, const struct analysis *analysis, size_t max_stragglers)
{
    const struct judged *judged = &analysis->judged;
    double wait = 100 * judged->skew_share, transfer = 100 * judged->transfer_share;
    switch (analysis->verdict) {
    case VERDICT_STRAGGLER:
        straggler_text_write(out, analysis, max_stragglers);
        describe_missing(out, analysis->job, ", and may be late as well.");
        break;
    case VERDICT_ROTATING:
        if (stall_dominates(analysis)) {
            describe_stall(out, analysis);
            fprintf(out,
                    "No rank is steadily slow, but ranks wait for each other %.0f%% of the time.\n",
                    wait);
            break;
        }
        fprintf(
            out,
            "No one rank is the cause, but ranks wait for each other %.0f%% of the time.\n"
            "%s",
            wait,
            findings_first(&analysis->findings, FINDING_SLOW_LINK)
                ? ""
                : "None is steadily slower than most of its peers; see the worst collectives.\n");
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
        hang_text_write(out, &analysis->hang);
        break;
    case VERDICT_INCONCLUSIVE:
        describe_inconclusive(out, analysis);
        break;
    }
}

static void describe_slow_groups(FILE *out, const struct analysis *analysis)
{
    finding_vec links = findings_of(&analysis->findings, FINDING_SLOW_LINK);
    size_t count = links.count;
    for (size_t i = 0; i < count && i < MAX_SLOW_GROUPS_SHOWN; i++) {
        const struct slow_link *group = &links.items[i].link;
        char *members = format_members(analysis->job, group->comm);
        fprintf(out, "Transfers in %s (ranks %s) take %.1f times as long as in its siblings.\n",
                group->comm->name, members,
                (double)group->transfer / (double)group->usual_transfer);
        free(members);
    }
    if (count > MAX_SLOW_GROUPS_SHOWN)
        fprintf(out, "%zu groups are slow in all; --format csv --table collectives marks them.\n",
                count);
    if (count)
        fputs("Check the links between those ranks, and whether they span more hosts than the "
              "siblings.\n",
              out);
}

static void describe_pipeline(FILE *out, const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    const struct finding *heavy = findings_first(&analysis->findings, FINDING_PIPELINE_STAGE);
    if (judged->is_pipeline && analysis->verdict != VERDICT_STRAGGLER)
        fprintf(out,
                "Waits that come with the pipeline, such as its bubble, take another %.0f%%.\n",
                100 * (judged->wait_share - judged->skew_share));
    if (!heavy)
        return;
    char *list = rank_list_format(heavy->ranks.items, heavy->ranks.count);
    fprintf(out, "The stages are uneven: ranks %s have more to do, by up to %.0f%% of a step.\n",
            list, 100 * (double)heavy->cost / (double)judged->time);
    free(list);
}

/* Says if the job is waiting or silent at its end. A verdict on earlier steps must not read as if
 * all were well now. */
static void describe_end(FILE *out, const struct analysis *analysis)
{
    if (analysis->hang_status == HANG_NOT_YET)
        hang_text_write_wait(out, &analysis->hang);
    else if (analysis->hang_status == HANG_NONE && analysis->final_silence)
        fprintf(out,
                "The files show no collective or step in the job's last %s. It may have stalled "
                "where nothing is recorded.\n",
                format_duration(analysis->final_silence).text);
}

char *headline_make(const struct analysis *analysis, size_t max_stragglers)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return xstrdup(verdict_name(analysis->verdict));
    describe_verdict(out, analysis, max_stragglers);
    if (analysis->verdict != VERDICT_HANG && analysis->verdict != VERDICT_INCONCLUSIVE) {
        describe_slow_groups(out, analysis);
        describe_pipeline(out, analysis);
    }
    if (analysis->verdict != VERDICT_HANG)
        describe_long_steps(out, analysis);
    describe_end(out, analysis);
    fclose(out);
    if (length)
        text[length - 1] = 0;
    return text;
}
