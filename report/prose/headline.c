#include "report/prose/headline.h"

#include <inttypes.h>

#include "analysis/steps/thresholds.h"
#include "report/common/format.h"
#include "report/prose/crash_text.h"
#include "report/prose/earlier_text.h"
#include "report/prose/finding_text.h"
#include "report/prose/hang_text.h"
#include "report/prose/log_text.h"
#include "report/prose/snapshot_text.h"
#include "report/prose/straggler_text.h"

#define MOST_OF_THE_WAIT 0.75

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
        [REASON_DAMAGE] = "the files lack too much, or have impossible times",
        [REASON_GROUPS] = "the traces do not say which ranks form each process group",
        [REASON_UNTIMED] = "NCCL's collectives could not be tied to their times on the GPU",
        [REASON_PIPELINE] = "much time goes to sends and receives, whose partners are not known",
        [REASON_COMM_KERNELS] =
            "ranks may wait inside communication kernels that could not be matched",
        [REASON_UNJUDGED_STEPS] = "the job was slower in steps that cannot be judged",
        [REASON_UNMATCHED_TIME] = "much time goes to calls whose partners' records are missing",
        [REASON_SILENCE] = "the job may be stuck in GPU communication whose end was not recorded",
        [REASON_CRASH] = "the job crashed",
        [REASON_NO_CALL_TIMES] = "these files prove no hang, and have no times to tell who is slow",
        [REASON_OPEN_CALL] = "a call was still open",
    };
    fprintf(out, "Inconclusive: %s.\n", reasons[analysis->reason]);
    describe_missing(out, analysis->job, "; look there first.");
    if (analysis->reason == REASON_NO_CALL_TIMES)
        snapshot_text_advise_on_times(out, analysis->job);
    if (analysis->reason != REASON_SINGLE_RANK && analysis->reason != REASON_UNJUDGED_STEPS &&
        analysis->job->warnings.count && analysis->job->missing_ranks.count == 0)
        fputs("The warnings say more.\n", out);
}

static void describe_stall(FILE *out, const struct analysis *analysis)
{
    const struct stall *stall = &analysis->stall;
    const struct rank_summary *late =
        &analysis->job->ranks.items[arrival_rank_index(&stall->arrival)];
    fprintf(out, "Rank %d", late->rank);
    if (late->host)
        fprintf(out, " (%s)", late->host);
    fprintf(out, " stalled the job for %s", format_duration(stall->wait).text);
    if (stall->arrival.collective->step != UNKNOWN)
        fprintf(out, " in step %" PRId64, stall->arrival.collective->step);
    fprintf(out, ": it came that late to %s.\n",
            stall->arrival.collective->op == OP_SEND_RECV ? "a send or receive" : "a collective");
}

static void describe_long_steps(FILE *out, const struct analysis *analysis)
{
    const struct unjudged_steps *unjudged = &analysis->unjudged;
    if (analysis->stall.wait >= SHORTEST_STALL)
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

static void describe_findings(FILE *out, const struct analysis *analysis, struct headline_size size)
{
    const finding_vec *list = &analysis->findings.list;
    for (size_t i = 0; size.findings && i < list->count; i++) {
        if (i && i <= size.findings)
            fputc('\n', out);
        finding_text_write_gain(out, analysis, &list->items[i]);
        if (i < size.findings)
            finding_text_write_body(out, analysis, &list->items[i], size.stragglers);
    }
}

static void describe_no_finding(FILE *out, const struct analysis *analysis)
{
    const struct judged *judged = &analysis->judged;
    double time = (double)(judged->steps ? judged->step_time : judged->time);
    fprintf(out, "%s that ddptrace knows would gain %.0f%% of %s.\n",
            analysis->verdict == VERDICT_BALANCED ? "The job is balanced: no fix" : "No single fix",
            100 * MIN_GAIN, judged->steps ? "a step" : "the time");
    fprintf(out, "A rank waits for others for %s of %s, and for transfers for %s.\n",
            format_time(judged->wait_share * time).text, format_time(time).text,
            format_time(judged->transfer_share * time).text);
}

/* The table of waits would otherwise seem to contradict the findings. */
static void describe_unnamed_cause(FILE *out, const struct analysis *analysis)
{
    const struct rank_result *top = analysis->ranks.items;
    double all = 0;
    VEC_EACH (rank, analysis->ranks) {
        all += (double)max64(rank->caused_wait, 0);
        top = rank->caused_wait > top->caused_wait ? rank : top;
    }
    VEC_EACH (finding, analysis->findings.list)
        VEC_EACH (rank, finding->ranks)
            if (*rank == top->summary->rank)
                return;
    if (analysis->verdict == VERDICT_ROTATING && !analysis->stall.arrival.collective &&
        (double)top->caused_wait > MOST_OF_THE_WAIT * all)
        fprintf(out,
                "Rank %d caused %s of the %s that ranks waited, so look there first. It is not "
                "named, since that may be chance, or hosts limit the job anyway; more steps would "
                "tell.\n",
                top->summary->rank, format_duration(top->caused_wait).text, format_time(all).text);
}

static bool is_in_a_finding(const struct analysis *analysis, const struct straggler *straggler)
{
    VEC_EACH (finding, analysis->findings.list) {
        if (finding->kind == FINDING_INPUT && straggler->fault == FAULT_STAGE_INPUT)
            return true;
        if (finding->stragglers.count && finding->stragglers.items[0]->fault == straggler->fault)
            return true;
    }
    return false;
}

/* A rank is named for what it would cost as the only fault. */
static void describe_minor_straggler(FILE *out, const struct analysis *analysis)
{
    VEC_EACH (straggler, analysis->stragglers) {
        if (is_in_a_finding(analysis, straggler))
            continue;
        char *summary = straggler_text_summary(analysis, straggler);
        fprintf(out, "%s Fixing only that would gain little.\n", summary);
        free(summary);
        return;
    }
}

/* Only a job with a GPU has a finding for that. */
static void describe_unseen_time(FILE *out, const struct analysis *analysis)
{
    int64_t least = INT64_MAX;
    VEC_EACH (rank, analysis->ranks)
        least = min64(least, rank->summary->activity.granularity == GRANULARITY_KERNELS
                                 ? 0
                                 : rank->usual_step.parts[PART_IDLE]);
    if (analysis->judged.steps &&
        (double)least > PLAIN_EXCESS * (double)analysis->judged.step_time &&
        !findings_first(&analysis->findings.list, FINDING_GC))
        fprintf(out,
                "On every rank, %s a step passes outside operators, loaders and collectives: in "
                "Python, asleep, or in work that the files do not show.\n",
                format_duration(least).text);
}

/* One that compute hides gains nothing now, but is a fault all the same. */
static void describe_hidden_link(FILE *out, const struct analysis *analysis)
{
    VEC_EACH (link, analysis->findings.links.slow) {
        if (!link->is_slow_group || findings_first(&analysis->findings.list, FINDING_SLOW_LINK))
            continue;
        char *members = format_members(analysis->job, link->comm);
        fprintf(out,
                "Transfers in %s (ranks %s) take %.1f times as long as in its siblings, though "
                "that costs little.\n",
                link->comm->name, members, (double)link->transfer / (double)link->usual_transfer);
        free(members);
        return;
    }
}

static void describe_verdict(FILE *out, const struct analysis *analysis, struct headline_size size)
{
    bool is_inconclusive = analysis->verdict == VERDICT_INCONCLUSIVE;
    bool has_findings = analysis->findings.list.count;
    /* One rank is expected to lack peers. Any other doubt must be read before the findings. */
    bool doubt_leads = is_inconclusive && (analysis->reason != REASON_SINGLE_RANK || !has_findings);
    if (doubt_leads)
        describe_inconclusive(out, analysis);
    if (doubt_leads && has_findings)
        fputc('\n', out);
    describe_findings(out, analysis, size);
    if (has_findings)
        fputc('\n', out);
    else if (!is_inconclusive)
        describe_no_finding(out, analysis);
    if (is_inconclusive && !doubt_leads)
        describe_inconclusive(out, analysis);
    if (is_inconclusive)
        return;
    describe_missing(out, analysis->job, ", and may be late as well.");
    describe_unnamed_cause(out, analysis);
    describe_minor_straggler(out, analysis);
    describe_hidden_link(out, analysis);
    if (!job_provides(analysis->job, LACKS_COMPUTE))
        describe_unseen_time(out, analysis);
    else if (analysis->stragglers.count == 0)
        fputs("These files show only communication. What slows all ranks alike, such as a data "
              "loader, is not seen; 'ddptrace record' sees it.\n",
              out);
}

static void describe_steps(FILE *out, const struct analysis *analysis, struct headline_size size)
{
    earlier_text_write_lead(out, &analysis->earlier);
    describe_verdict(out, analysis, size);
    describe_long_steps(out, analysis);
    earlier_text_write(out, &analysis->earlier);
}

/* A crash or a wait comes first, so that a verdict on earlier steps does not read as if all were
 * well now. */
static void describe_job(FILE *out, const struct analysis *analysis, struct headline_size size)
{
    const struct hang *hang = &analysis->hang;
    if (analysis->crash.first) {
        crash_text_write(out, analysis->job, &analysis->crash, hang, size.stack_groups == SIZE_MAX);
    } else if (job_provides(analysis->job, HAS_FAILURES_ONLY)) {
        log_text_write(out, analysis->job, hang, size.stack_groups);
    } else if (hang_is_news(hang)) {
        hang_text_write(out, analysis->job, hang, size.stack_groups);
    } else {
        describe_steps(out, analysis, size);
        if (hang->status != HANG_NONE)
            hang_text_write(out, analysis->job, hang, size.stack_groups);
        else if (job_provides(analysis->job, IS_SNAPSHOT))
            snapshot_text_note_blind_spots(out, analysis->job);
        return;
    }
    bool is_over = analysis->crash.first || analysis->verdict == VERDICT_HANG;
    if (analysis->findings.list.count && (is_over ? size.findings == SIZE_MAX : size.findings)) {
        fputs("\nUntil then:\n", out);
        describe_steps(out, analysis, size);
    }
}

char *headline_make(const struct analysis *analysis, struct headline_size size)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = xopen_memstream(&text, &length);
    describe_job(out, analysis, size);
    fclose(out);
    while (length && text[length - 1] == '\n')
        text[--length] = 0;
    return text;
}
