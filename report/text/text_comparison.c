#include "report/text/text_comparison.h"

#include <math.h>

#include "report/common/format.h"
#include "report/prose/finding_text.h"

#define LABEL_WIDTH 48
#define MAX_ROWS 5
#define MAX_NAMED 4

static void print_headers(FILE *out, const char *title)
{
    fprintf(out, "\n%-*s %10s %10s %10s\n", LABEL_WIDTH + 2, title, "before", "after", "change");
}

static void print_row(FILE *out, const char *label, int64_t before, int64_t after)
{
    int64_t change = before == UNKNOWN || after == UNKNOWN ? UNKNOWN : after - before;
    char signed_change[sizeof(struct short_text) + 1];
    snprintf(signed_change, sizeof signed_change, "%s%s", change > 0 ? "+" : "",
             format_duration(change).text);
    fputs("  ", out);
    print_truncated(out, label, LABEL_WIDTH, true);
    fprintf(out, " %10s %10s %10s\n", format_duration(before).text, format_duration(after).text,
            signed_change);
}

static void print_verdict(FILE *out, const char *title, const struct analysis *run)
{
    fprintf(out, "%s %s", title, verdict_name(run->verdict));
    for (size_t i = 0; i < run->stragglers.count && i < MAX_NAMED; i++)
        fprintf(out, "%s rank %d (%s)", i ? "," : ":", run->stragglers.items[i].summary->rank,
                cause_name(run->stragglers.items[i].diagnosis.cause));
    if (run->stragglers.count > MAX_NAMED)
        fprintf(out, " and %zu more", run->stragglers.count - MAX_NAMED);
    if (run->stragglers.count && analysis_what_if_step(run) != UNKNOWN)
        fprintf(out, "; a step was predicted to take %s without %s",
                format_duration(analysis_what_if_step(run)).text,
                run->stragglers.count == 1 ? "it" : "them");
    fprintf(out, ". %zu of %d rank%s, %zu step%s judged.\n", run->ranks.count, run->job->world_size,
            plural(run->job->world_size), run->judged.steps, plural(run->judged.steps));
}

static void print_gain(FILE *out, const struct analysis *run, const struct finding *finding)
{
    int64_t gain = finding->gain.value;
    double percent = 100 * (double)gain / (double)run->judged.time;
    fprintf(out, "%s%s (%.*f%%)",
            format_duration(run->judged.steps ? analysis_per_step(run, gain) : gain).text,
            run->judged.steps ? " a step" : "", percent < 9.95, percent);
}

/* A change counts where the two intervals do not overlap. */
static const char *trend_of(const struct comparison *comparison,
                            const struct finding_change *change)
{
    const struct analysis *before = comparison->runs[BEFORE], *after = comparison->runs[AFTER];
    const struct gain *then = &change->in[BEFORE]->gain, *now = &change->in[AFTER]->gain;
    if (!comparison->by_step)
        return "against ";
    if (analysis_per_step(after, now->high) < analysis_per_step(before, then->low))
        return "down from ";
    return analysis_per_step(after, now->low) > analysis_per_step(before, then->high)
               ? "up from "
               : "about as before: ";
}

static void print_doubt(FILE *out, const struct analysis *run, enum side side)
{
    fprintf(out, ".\n         The %s run does not show it, but that run %s",
            side == BEFORE ? "first" : "second",
            run->verdict == VERDICT_HANG           ? "hung"
            : run->verdict == VERDICT_INCONCLUSIVE ? "is inconclusive"
                                                   : "lacks ranks");
}

static void print_finding(FILE *out, const struct comparison *comparison,
                          const struct finding_change *change)
{
    static const char *const labels[FATE_COUNT] = {[FATE_GONE] = "Gone:",
                                                   [FATE_NEW] = "New:",
                                                   [FATE_KEPT] = "Kept:",
                                                   [FATE_UNKNOWN] = "Unknown:"};
    enum side side = finding_change_side(change), other = side == AFTER ? BEFORE : AFTER;
    char *title = finding_text_title(comparison->runs[side], change->in[side]);
    fprintf(out, "%-8s %s.\n         Fixing that %s ", labels[change->fate], title,
            side == AFTER ? "gains" : "was predicted to gain");
    free(title);
    print_gain(out, comparison->runs[side], change->in[side]);
    if (change->fate == FATE_KEPT) {
        fprintf(out, ", %s", trend_of(comparison, change));
        print_gain(out, comparison->runs[BEFORE], change->in[BEFORE]);
    } else if (change->fate == FATE_UNKNOWN) {
        print_doubt(out, comparison->runs[other], other);
    }
    fputs(".\n", out);
}

static void print_findings(FILE *out, const struct comparison *comparison)
{
    fputs(comparison->findings.count ? "\n" : "Neither run has a finding.\n", out);
    for (enum finding_fate fate = 0; fate < FATE_COUNT; fate++)
        VEC_EACH (change, comparison->findings)
            if (change->fate == fate)
                print_finding(out, comparison, change);
    fputc('\n', out);
}

static bool has_failed(const struct analysis *run)
{
    return run->verdict == VERDICT_HANG || run->crash.first;
}

static void print_headline(FILE *out, const struct comparison *comparison)
{
    const struct analysis *before = comparison->runs[BEFORE], *after = comparison->runs[AFTER];
    double change = 100 * comparison_speed_change(comparison);
    for (enum side side = BEFORE; side <= AFTER; side++)
        if (has_failed(comparison->runs[side]))
            fprintf(out, "The %s run %s; 'ddptrace report' says why.\n",
                    side == BEFORE ? "first" : "second",
                    comparison->runs[side]->crash.first ? "crashed" : "hung");
    if (has_failed(before) && !has_failed(after) && after->verdict != VERDICT_INCONCLUSIVE &&
        after->hang.status == HANG_NONE && after->ranks.count == (size_t)after->job->world_size)
        fputs("The second run shows no hang and no crash.\n", out);
    if (comparison->by_step)
        fprintf(out, "A step took %s and now takes %s: %.1f%% %s steps a second.\n",
                format_duration(before->judged.step_time).text,
                format_duration(after->judged.step_time).text, fabs(change),
                change < 0 ? "fewer" : "more");
    else
        fprintf(out, "No steps were found in %s, so only findings and verdicts can be compared.\n",
                before->judged.steps  ? "the second run"
                : after->judged.steps ? "the first run"
                                      : "either run");
    print_findings(out, comparison);
    print_verdict(out, "Before:", before);
    print_verdict(out, "After: ", after);
    if (comparison->by_step && before->table.source != after->table.source)
        fputs("One run's steps are marked and the other's inferred, so they may not be the same.\n",
              out);
}

static void print_evidence(FILE *out, const char *title, const evidence_vec *items)
{
    if (items->count)
        print_headers(out, title);
    VEC_EACH (item, *items) {
        char *label =
            xformat("%s%s", item->name, item->kind == TOTAL_OFF_CPU ? ", off the CPU" : "");
        print_row(out, label, (int64_t)fmin(item->other.time, (double)MAX_TIME),
                  (int64_t)fmin(item->own.time, (double)MAX_TIME));
        free(label);
    }
}

static void print_ranks(FILE *out, const struct comparison *comparison)
{
    char label[128];
    if (comparison->ranks.count == 0)
        return;
    print_headers(out, "Own time in a step, without waits and transfers");
    for (size_t i = 0; i < comparison->ranks.count && i < MAX_ROWS; i++) {
        const struct rank_change *change = &comparison->ranks.items[i];
        snprintf(label, sizeof label, "rank %d", change->rank);
        print_row(out, label, change->own_time[BEFORE], change->own_time[AFTER]);
    }
    snprintf(label, sizeof label, "In a step of rank %d", comparison->ranks.items->rank);
    print_evidence(out, label, &comparison->on_first_rank);
}

static void print_traffic(FILE *out, const struct comparison *comparison)
{
    if (comparison->traffic.count)
        print_headers(out, "Median transfer");
    for (size_t i = 0; i < comparison->traffic.count && i < MAX_ROWS; i++) {
        const struct traffic_change *change = &comparison->traffic.items[i];
        char label[128];
        snprintf(label, sizeof label, "%s%s%s among %zu", op_name(change->op),
                 change->bytes == UNKNOWN ? "" : " of ",
                 change->bytes == UNKNOWN ? "" : format_bytes(change->bytes).text,
                 change->group_size);
        print_row(out, label, change->transfer[BEFORE], change->transfer[AFTER]);
    }
}

void text_comparison_write(FILE *out, const struct comparison *comparison)
{
    static const char *const labels[PART_COUNT] = {
        "compute", "exposed wait", "exposed transfer", "exposed and unmatched", "copies",
        "input",   "idle"};
    print_headline(out, comparison);
    if (!comparison->by_step)
        return;
    print_headers(out, "A step of the mean rank");
    for (int part = 0; part < PART_COUNT; part++) {
        int64_t before = comparison->usual_step[BEFORE].parts[part],
                after = comparison->usual_step[AFTER].parts[part];
        if (before || after)
            print_row(out, labels[part], before, after);
    }
    print_ranks(out, comparison);
    if (comparison->runs[BEFORE]->ranks.count > 1 || comparison->ranks.count == 0)
        print_evidence(out, "In a step of the median rank", &comparison->on_typical_rank);
    print_traffic(out, comparison);
}
