#include "report/prose/finding_text.h"

#include <inttypes.h>
#include <math.h>

#include "report/common/format.h"
#include "report/prose/finding_advice.h"
#include "report/prose/site_text.h"
#include "report/prose/straggler_text.h"

#define MAX_ITEMS_SHOWN 3

#define TIME(ns) format_duration(ns).text

static const char *per_step(const struct analysis *analysis)
{
    return analysis->judged.steps ? " a step" : "";
}

static char *title_of_ranks(const struct finding *finding, const char *one, const char *many)
{
    char *who = finding->ranks.count == 1 && finding->stragglers.count
                    ? straggler_text_name(finding->stragglers.items[0]->summary)
                    : format_ranks("Rank", &finding->ranks);
    char *title = xformat("%s %s", who, finding->ranks.count == 1 ? one : many);
    free(who);
    return title;
}

static char *title_at_ranks(const struct finding *finding, const char *what)
{
    char *who = format_ranks("rank", &finding->ranks), *title = xformat("%s %s", what, who);
    free(who);
    return title;
}

char *finding_text_title(const struct analysis *analysis, const struct finding *finding)
{
    bool is_alone = analysis->ranks.count == 1;
    switch (finding->kind) {
    case FINDING_SLOW_RANK:
        return title_of_ranks(finding, "holds up the job", "hold up the job");
    case FINDING_STALL:
        return finding->ranks.count ? title_of_ranks(finding, "stalls the job", "stall the job")
                                    : xstrdup("The whole job stalls");
    case FINDING_IMBALANCE:
        return xstrdup("Work is spread unevenly");
    case FINDING_GC:
        return xstrdup("Garbage collection stops the job");
    case FINDING_PIPELINE_STAGE:
        return title_at_ranks(finding, "The stages are uneven, with most work on");
    case FINDING_PIPELINE_BUBBLE:
        return xstrdup("Stages idle in the pipeline's bubble");
    case FINDING_INPUT:
        return xstrdup("The job waits for data");
    case FINDING_LAUNCH:
        return xstrdup(is_alone ? "The GPU waits for its host" : "The GPUs wait for their hosts");
    case FINDING_EXPOSED_TRANSFER:
        return xstrdup(finding->cause == CAUSE_MEMCPY ? "No compute hides the copies"
                                                      : "No compute hides the transfers");
    case FINDING_SLOW_LINK:
        return finding->host ? xformat("Transfers are slow at host %s", finding->host)
                             : title_at_ranks(finding, "Transfers are slow at");
    case FINDING_SLOWDOWN:
        return xformat("The job got slower at step %" PRId64,
                       analysis_judged_step(analysis, finding->onset));
    default:
        return xstrdup("Ranks are late by turns");
    }
}

static char *summary_of_imbalance(const struct analysis *analysis, const struct finding *finding)
{
    const struct size_fit *fit = &finding->sizes;
    char *why = fit->evidence == SIZES_EXPLAIN
                    ? xformat("a rank's time follows the size of its input (correlation %.2f)",
                              fit->correlation)
                    : xstrdup(fit->evidence == FEW_KERNELS_VARY
                                  ? "only some kernels vary, as with sequence lengths or experts"
                                  : "the files give no sizes that would confirm why");
    char *text =
        xformat("The busiest rank computes for %s%s and the mean one for %s; it is another "
                "each time, and %s.",
                TIME(finding->own), per_step(analysis), TIME(finding->usual), why);
    free(why);
    return text;
}

/* What the other ways to put the stages right would gain. */
static void write_stage_gains(FILE *out, const struct analysis *analysis,
                              const struct finding *finding)
{
    int64_t steps = max64((int64_t)analysis->judged.steps, 1);
    if (finding->cautious_gain)
        fprintf(out,
                "  That gain brings it down to the mean; if the other stages take on that work, it "
                "is %s.\n",
                TIME(finding->cautious_gain / steps));
    if (finding->bubble)
        fprintf(out, "  Even stages would still lose %s to the bubble.\n",
                TIME(finding->bubble / steps));
}

static char *summary_of_launch(const struct analysis *analysis, const struct finding *finding)
{
    const struct activity *activity = &analysis->job->ranks.items->activity;
    if (!activity_has_launches(activity) || finding->count < 1)
        return xformat(
            "A GPU runs nothing for %s%s, and the files hold no launches that would show "
            "why.",
            TIME(finding->own), per_step(analysis));
    return xformat(
        "A GPU computes for %s%s and idles for %s, while its host takes %s to launch %.0f kernels.",
        TIME(analysis->ranks.items->usual_step.parts[PART_COMPUTE]), per_step(analysis),
        TIME(finding->own), TIME(finding->usual), finding->count);
}

static char *summary_of_links(const struct analysis *analysis, const struct finding *finding)
{
    const struct links *links = &analysis->findings.links;
    if (links->slow.count == 0) {
        char *who = format_ranks("Rank", &finding->ranks);
        char *text =
            xformat("%s leave%s collectives %s%s later than the other members.", who,
                    finding->ranks.count == 1 ? "s" : "", TIME(finding->own), per_step(analysis));
        free(who);
        return text;
    }
    char *members = format_members(analysis->job, links->slow.items->comm);
    char *more = links->slow.count > 1
                     ? xformat(", and %zu more %s slow too", links->slow.count - 1,
                               links->slow.count == 2 ? "is" : "are")
                     : xstrdup("");
    char *text = xformat("Transfers in %s (ranks %s) take up to %s%s longer than in groups "
                         "that make the same calls%s.",
                         links->slow.items->comm->name, members, TIME(finding->own),
                         per_step(analysis), more);
    free(members);
    free(more);
    return text;
}

static char *summary_of_transfers(const struct analysis *analysis, const struct finding *finding)
{
    if (finding->cause == CAUSE_MEMCPY)
        return xformat("A GPU runs nothing but copies for %s%s.", TIME(finding->own),
                       per_step(analysis));
    const struct traffic_row *top = analysis->traffic.rows.items;
    bool has_size = top->bytes != UNKNOWN;
    return xformat("A rank stands idle in transfers for %s%s, and the most time goes to %s%s%s "
                   "among %zu ranks.",
                   TIME(finding->own), per_step(analysis), op_name(top->op), has_size ? " of " : "",
                   has_size ? format_bytes(top->bytes).text : "", top->comm->members.count);
}

static const char *where_time_went(enum cause cause)
{
    switch (cause) {
    case CAUSE_COMPUTE:
        return "the same work takes longer";
    case CAUSE_WORKLOAD:
        return "there is more work";
    case CAUSE_HOST:
        return "the time goes to the hosts";
    case CAUSE_INPUT:
        return "the time goes to the data loaders";
    case CAUSE_NETWORK:
        return "transfers take longer";
    case CAUSE_CHECKPOINT:
        return "the time goes to saving";
    case CAUSE_CPU_CONTENTION:
    case CAUSE_THROTTLING:
        return "the ranks wait for a CPU";
    default:
        return "the files do not show where the time goes";
    }
}

char *finding_text_summary(const struct analysis *analysis, const struct finding *finding)
{
    const char *step = per_step(analysis);
    switch (finding->kind) {
    case FINDING_SLOW_RANK:
    case FINDING_STALL:
        if (finding->stragglers.count)
            return straggler_text_summary(analysis, finding->stragglers.items[0]);
        if (finding->unsampled_steps)
            return xformat("Of the %zu steps whose kernels were not sampled, %.0f take%s %s, "
                           "against the usual %s: %s.",
                           finding->unsampled_steps, finding->count, finding->count == 1 ? "s" : "",
                           TIME(finding->own), TIME(finding->usual),
                           where_time_went(finding->cause));
        return xformat("In %.0f of %zu steps every rank takes %s, against the usual %s: %s.",
                       finding->count, analysis->judged.steps, TIME(finding->own),
                       TIME(finding->usual), where_time_went(finding->cause));
    case FINDING_IMBALANCE:
        return summary_of_imbalance(analysis, finding);
    case FINDING_GC:
        return xformat(
            "Python's collector stops a rank for about %s at a time, which happened %.0f "
            "time%s.",
            TIME(finding->usual), finding->count, plural((size_t)finding->count));
    case FINDING_PIPELINE_STAGE:
        return xformat("The heaviest of %.0f stages computes for %s%s and a typical one for %s.",
                       finding->count, TIME(finding->own), step, TIME(finding->usual));
    case FINDING_PIPELINE_BUBBLE:
        return xformat("With about %.0f microbatch%s, a rank waits for %s%s.", finding->count,
                       finding->count == 1 ? "" : "es", TIME(finding->own), step);
    case FINDING_INPUT:
        return xformat("%s takes %s%s to deliver the data.",
                       analysis->ranks.count == 1 ? "The loader" : "The slowest loader",
                       TIME(finding->own), step);
    case FINDING_LAUNCH:
        return summary_of_launch(analysis, finding);
    case FINDING_EXPOSED_TRANSFER:
        return summary_of_transfers(analysis, finding);
    case FINDING_SLOW_LINK:
        return summary_of_links(analysis, finding);
    case FINDING_SLOWDOWN:
        return xformat("A step took %s before step %" PRId64 " and takes %s since: %s.",
                       TIME(finding->usual), analysis_judged_step(analysis, finding->onset),
                       TIME(finding->own), where_time_went(finding->cause));
    default:
        return xformat("The latest rank takes %s%s longer than its peers%s, and neither sizes, "
                       "loaders nor garbage collection explain it.",
                       TIME(finding->own), step,
                       finding->cause == CAUSE_COMPUTE ? ", mostly in compute"
                       : finding->cause == CAUSE_HOST  ? ", mostly on its host"
                                                       : "");
    }
}

char *finding_text_check(const struct analysis *analysis, const struct finding *finding)
{
    return xstrdup(finding_advice(analysis, finding));
}

void finding_text_write_gain(FILE *out, const struct analysis *analysis,
                             const struct finding *finding)
{
    const struct judged *judged = &analysis->judged;
    char *title = finding_text_title(analysis, finding);
    int64_t whole = finding_whole_time(finding, judged->time);
    double percent = 100 * (double)finding->gain.value / (double)whole;
    fprintf(out, "%s: fixing that gains %s of %s%s%s (%.*f%%).\n", title,
            TIME(judged->steps ? analysis_per_step(analysis, finding->gain.value)
                               : finding->gain.value),
            judged->steps ? "a " : "",
            TIME(judged->steps
                     ? judged->step_time + analysis_per_step(analysis, whole - judged->time)
                     : whole),
            judged->steps ? " step" : "", percent < 9.95, percent);
    free(title);
}

static void write_item(FILE *out, const struct finding *finding, const struct evidence *item)
{
    if (finding->kind != FINDING_LAUNCH && finding->kind != FINDING_INPUT &&
        finding->kind != FINDING_EXPOSED_TRANSFER) {
        straggler_text_write_evidence(out, item);
        return;
    }
    fputs("    ", out);
    print_truncated(out, item->name, EVIDENCE_NAME_WIDTH, false);
    if (item->kind == TOTAL_SYNC)
        fprintf(out, ": waits for the GPU %.3g time%s\n", item->own.count,
                item->own.count == 1 ? "" : "s");
    else if (item->kind == TOTAL_KERNEL)
        fprintf(out, ": %.0f kernel%s of %s\n", item->own.count, plural(llround(item->own.count)),
                format_time(item->own.time / fmax(item->own.count, 1)).text);
    else
        fprintf(out, ": %s%s\n", format_time(item->own.time).text,
                item->kind == TOTAL_COPY ? "" : " on the host");
}

/* Of `launch`, which has several kinds of evidence, the first of each. */
static void write_evidence(FILE *out, const struct finding *finding)
{
    size_t shown = 0;
    VEC_EACH (item, finding->evidence) {
        bool repeats = finding->kind == FINDING_LAUNCH && item > finding->evidence.items &&
                       item[-1].kind == item->kind;
        if (!repeats && shown++ < MAX_ITEMS_SHOWN)
            write_item(out, finding, item);
    }
}

static void write_onset(FILE *out, const struct analysis *analysis, const struct finding *finding)
{
    int64_t start = analysis_step_start(analysis, finding->onset);
    int64_t wall = alignment_wall_time(analysis->alignment, start);
    fprintf(out,
            "  It began at step %" PRId64 ", %s into the trace%s%s; since then the gain is %s a "
            "step.\n",
            analysis_judged_step(analysis, finding->onset), TIME(start - analysis->start),
            wall == UNKNOWN ? "" : ", at ", wall == UNKNOWN ? "" : format_time_of_day(wall).text,
            TIME(finding->gain_since_onset));
}

/* Frees the sentence. */
static void write_line(FILE *out, char *sentence)
{
    fprintf(out, "  %s\n", sentence);
    free(sentence);
}

void finding_text_write_body(FILE *out, const struct analysis *analysis,
                             const struct finding *finding, size_t max_stragglers)
{
    bool has_advised = false;
    if (finding->stragglers.count && finding->kind != FINDING_PIPELINE_STAGE) {
        has_advised = straggler_text_write(out, analysis, finding, max_stragglers);
    } else {
        write_line(out, finding_text_summary(analysis, finding));
        write_evidence(out, finding);
        site_text_write(out, analysis, finding, 0);
    }
    write_stage_gains(out, analysis, finding);
    if (finding->onset)
        write_onset(out, analysis, finding);
    if (finding->doubted_gain != UNKNOWN)
        fprintf(out, "  The gain goes by the waits, and may be less: the replay gives only %s.\n",
                TIME(finding->doubted_gain / max64((int64_t)analysis->judged.steps, 1)));
    else if (finding->gain.basis == GAIN_BY_WAITS)
        fputs("  The gain goes by the waits, and may be less: the job cannot be replayed.\n", out);
    if (!has_advised)
        write_line(out, finding_text_check(analysis, finding));
}
