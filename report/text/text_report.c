#include "report/text/text_report.h"

#include <inttypes.h>
#include <math.h>

#include "report/common/format.h"
#include "report/common/heatmap.h"
#include "report/prose/headline.h"
#include "report/text/text_charts.h"
#include "report/text/text_history.h"

#define MAX_HOST_COLUMNS 16
#define MAX_TRAFFIC_ROWS 8
#define MEMBER_COLUMNS 12
#define LINE_COLUMNS 100
#define MAX_INDENT 4
#define MAX_RANKS_IN_FULL 8
#define LARGE_JOB_ROWS 5

/* The ranks that get a line in each table. */
struct rows {
    const struct straggler **named; /* by rank index */
    VEC(size_t) rank_indices;
    size_t traffic, worst; /* lines of those tables */
};

/* Breaks long lines at a space, and keeps their indent. */
static void print_wrapped(FILE *out, const char *text)
{
    for (size_t indent = 0; *text;) {
        size_t length = strcspn(text, "\n"), own = strspn(text, " ");
        if (indent + length > LINE_COLUMNS) {
            const char *space = memrchr(text, ' ', LINE_COLUMNS + 1 - indent);
            length = space && space > text + own ? (size_t)(space - text) : length;
        }
        fprintf(out, "%*s%.*s\n", (int)indent, "", (int)length, text);
        indent = text[length] != ' ' ? 0
                 : indent            ? indent
                                     : (size_t)min64((int64_t)own, MAX_INDENT);
        text += length + (text[length] != 0);
    }
}

static struct short_text format_count(int64_t count)
{
    struct short_text out = {"-"};
    if (count != UNKNOWN)
        snprintf(out.text, sizeof out.text, "%" PRId64, count);
    return out;
}

static void describe_scope(FILE *out, const struct analysis *analysis)
{
    const struct job *job = analysis->job;
    const struct judged *judged = &analysis->judged;
    if (job->run)
        fprintf(out, "Run %s: ", job->run);
    fprintf(out, "%s%zu of %s%d rank%s",
            job_provides(job, HAS_FAILURES_ONLY) ? "The log tells of " : "", job->ranks.count,
            job_provides(job, LACKS_WORLD_SIZE) ? "at least " : "", job->world_size,
            plural(job->world_size));
    if (!job_provides(job, LACKS_CALL_TIMES))
        fprintf(out, ", %zu collective%s matched, %zu record%s unmatched", analysis->matched,
                plural(analysis->matched), analysis->unmatched, plural(analysis->unmatched));
    if (analysis->matched_p2p)
        fprintf(out, ", %zu send%s paired", analysis->matched_p2p, plural(analysis->matched_p2p));
    if (judged->steps)
        fprintf(out, ", %zu %sstep%s", judged->steps + judged->warm_up_steps,
                analysis->table.source == STEPS_INFERRED ? "inferred " : "",
                plural(judged->steps + judged->warm_up_steps));
    if (judged->steps && judged->warm_up_steps)
        fprintf(out, " (%zu warm-up)", judged->warm_up_steps);
    if (analysis->table.unsampled)
        fprintf(out, ", %zu more with no kernels recorded", analysis->table.unsampled);
    else if (analysis->table.source != STEPS_MARKED && job->ranks.items->unsampled.count)
        fputs(", kernels recorded for a part of the time", out);
    if (job->warnings.count)
        fprintf(out, ", %zu warning%s", job->warnings.count, plural(job->warnings.count));
    fputs(".\n", out);
}

static void print_scope(FILE *out, const struct analysis *analysis)
{
    char text[1024] = "";
    FILE *line = fmemopen(text, sizeof text - 1, "w");
    describe_scope(line ? line : out, analysis);
    if (line)
        fclose(line);
    print_wrapped(out, text);
}

static int host_columns(const struct analysis *analysis)
{
    int64_t widest = (int64_t)strlen("host");
    VEC_EACH (rank, analysis->ranks)
        widest = max64(widest, rank->summary->host ? (int64_t)strlen(rank->summary->host) : 0);
    return (int)min64(widest, MAX_HOST_COLUMNS);
}

static void print_rank_and_host(FILE *out, const struct rank_summary *summary, bool named,
                                int columns)
{
    fprintf(out, "%c%4d  %-*.*s", named ? '*' : ' ', summary->rank, columns, columns,
            summary->host ? summary->host : "-");
}

static void print_clock(FILE *out, const struct rank_result *rank)
{
    if (rank->clock_source == CLOCK_NONE || rank->clock_source == CLOCK_REFERENCE)
        fprintf(out, "  %s\n", rank->clock_source == CLOCK_NONE ? "unknown" : "reference");
    else
        fprintf(out, "  %s%s +/- %s\n", rank->clock_offset > 0 ? "+" : "",
                format_duration(rank->clock_offset).text,
                format_duration(rank->clock_uncertainty).text);
}

static void print_waits(FILE *out, const struct analysis *analysis, const struct rows *rows)
{
    int columns = host_columns(analysis);
    fprintf(out, "\n rank  %-*s %9s %9s %9s %9s %6s  %s\n", columns, "host", "wait", "exposed",
            "transfer", "caused", "last", "clock offset");
    VEC_EACH (rank_index, rows->rank_indices) {
        const struct rank_result *rank = &analysis->ranks.items[*rank_index];
        print_rank_and_host(out, rank->summary, rows->named[*rank_index], columns);
        fprintf(out, " %9s %9s %9s %9s %6s", format_duration(rank->wait).text,
                format_duration(rank->exposed_wait).text, format_duration(rank->transfer).text,
                format_duration(rank->caused_wait).text, format_count(rank->last_arrivals).text);
        print_clock(out, rank);
    }
    fputs("wait: for the last rank to arrive; exposed: that wait with no compute running;\n"
          "transfer: after the last arrival; caused: others' wait that began here; last: times "
          "last.\n",
          out);
}

/* With nothing matched there are no waits, but each rank still has figures of its own. */
static void print_own_figures(FILE *out, const struct analysis *analysis, const struct rows *rows)
{
    int columns = host_columns(analysis);
    fprintf(out, "\n rank  %-*s %9s %6s %9s %9s %11s %14s\n", columns, "host", "events", "steps",
            "mean step", "compute", "collectives", "in collectives");
    VEC_EACH (rank_index, rows->rank_indices) {
        const struct rank_result *rank = &analysis->ranks.items[*rank_index];
        print_rank_and_host(out, rank->summary, false, columns);
        fprintf(out, " %9zu %6" PRId64 " %9s %9s %11" PRId64 " %14s\n", rank->summary->event_count,
                rank->step_count, format_duration(rank->step_time).text,
                format_duration(rank->compute).text, rank->call_count,
                format_duration(rank->time_in_calls).text);
    }
}

static struct short_text format_real(double value, const char *unit)
{
    struct short_text out = {"-"};
    if (!unit[0] && value < 0.001)
        out = (struct short_text){"<0.001"};
    else if (isfinite(value))
        snprintf(out.text, sizeof out.text, "%.*f%s",
                 unit[0] || value >= 100 ? 0
                 : value >= 1            ? 1
                                         : 3,
                 value, unit);
    return out;
}

static void print_steps(FILE *out, const struct analysis *analysis, const struct straggler **named)
{
    static const char *const headers[PART_COUNT] = {"compute", "wait",  "transfer", "unmatched",
                                                    "copies",  "input", "idle"};
    bool has_unmatched = false;
    VEC_EACH (rank, analysis->ranks)
        has_unmatched |= rank->usual_step.parts[PART_UNMATCHED] > 0;
    fprintf(out, "\nWhere %s goes (wait and transfer as far as they are exposed)\n rank %9s",
            analysis->judged.steps ? "a step" : "the time",
            analysis->judged.steps ? "step" : "time");
    for (int part = 0; part < PART_COUNT; part++)
        if (part != PART_UNMATCHED || has_unmatched)
            fprintf(out, " %9s", headers[part]);
    fputs("  overlap\n", out);
    VEC_EACH (rank, analysis->ranks) {
        const struct breakdown *step = &rank->usual_step;
        int64_t length = breakdown_length(step);
        fprintf(out, "%c%4d %9s", named[rank - analysis->ranks.items] ? '*' : ' ',
                rank->summary->rank, format_duration(length ? length : UNKNOWN).text);
        for (int part = 0; part < PART_COUNT; part++)
            if (part != PART_UNMATCHED || has_unmatched)
                fprintf(out, " %9s", format_duration(length ? step->parts[part] : UNKNOWN).text);
        fprintf(out, " %8s\n", format_real(100 * breakdown_overlap(step), "%").text);
    }
}

/* In bytes where rounding would make two buckets look alike. */
static struct short_text format_size(const struct traffic *traffic, const struct traffic_row *row)
{
    struct short_text rounded = format_bytes(row->bytes), exact;
    snprintf(exact.text, sizeof exact.text, "%" PRId64 " B", row->bytes);
    for (size_t i = 0; i < traffic->rows.count && i < MAX_TRAFFIC_ROWS; i++)
        if (traffic->rows.items[i].bytes != row->bytes &&
            strcmp(format_bytes(traffic->rows.items[i].bytes).text, rounded.text) == 0)
            return exact;
    return rounded;
}

static void print_traffic(FILE *out, const struct analysis *analysis, size_t most)
{
    size_t count = analysis->traffic.rows.count;
    fprintf(out,
            "\nCommunication (medians and p95; bandwidth in GB/s)\n%-*s %-14s %10s %6s %9s %9s %9s "
            "%9s %6s %6s\n",
            MEMBER_COLUMNS, "ranks", "operation", "size", "count", "skew", "p95", "transfer", "p95",
            "algbw", "busbw");
    for (size_t i = 0; i < count && i < most; i++) {
        const struct traffic_row *row = &analysis->traffic.rows.items[i];
        char *members = format_members(analysis->job, row->comm);
        print_truncated(out, members, MEMBER_COLUMNS, true);
        free(members);
        fprintf(out, " %-14.14s %10s %6zu %9s %9s %9s %9s %6s %6s\n", op_name(row->op),
                format_size(&analysis->traffic, row).text, row->count,
                format_duration(row->skew.median).text, format_duration(row->skew.p95).text,
                format_duration(row->transfer.median).text, format_duration(row->transfer.p95).text,
                format_real(row->algorithm_bandwidth, "").text,
                format_real(row->bus_bandwidth, "").text);
    }
    if (count > most && most == MAX_TRAFFIC_ROWS)
        fprintf(out, "--all shows all %zu rows.\n", count);
}

static void print_worst(FILE *out, const struct analysis *analysis, size_t most)
{
    fprintf(out, "\nWorst collectives\n%9s %6s  %-14s %10s %9s %9s %9s  %s\n", "at", "step",
            "operation", "size", "last rank", "skew", "transfer", "group");
    for (size_t i = 0; i < analysis->worst.count && i < most; i++) {
        const struct worst_collective *worst = &analysis->worst.items[i];
        const struct collective *collective = worst->collective;
        fprintf(out, "%9s %6s  %-14s %10s %9d %9s %9s  %.25s\n", format_duration(worst->time).text,
                format_count(collective->step).text, op_name(collective->op),
                format_bytes(collective->bytes).text, worst->last_rank,
                format_duration(worst->skew).text, format_duration(worst->transfer).text,
                collective->comm->name);
    }
}

static void print_tables(FILE *out, const struct analysis *analysis, bool in_full, bool is_cut)
{
    size_t count = analysis->ranks.count, *worst_first = heatmap_ranks_worst_first(analysis);
    struct rows rows = {analysis_stragglers_by_rank(analysis),
                        .traffic = in_full  ? SIZE_MAX
                                   : is_cut ? 2
                                            : MAX_TRAFFIC_ROWS,
                        is_cut ? 2 : SIZE_MAX};
    for (size_t i = 0; i < (is_cut ? LARGE_JOB_ROWS : count); i++)
        VEC_PUSH(rows.rank_indices, count > MAX_RANKS_IN_FULL ? worst_first[i] : i);
    /* A typical rank, to compare the worst with. */
    if (is_cut) {
        VEC_PUSH(rows.rank_indices, worst_first[(LARGE_JOB_ROWS + count) / 2]);
        fprintf(out,
                "The worst %d ranks and a typical one follow; --all shows every rank and row.\n",
                LARGE_JOB_ROWS);
    }
    if (analysis->table.judged.count)
        text_charts_print(out, analysis, rows.rank_indices.items, rows.rank_indices.count);
    (analysis->traffic.rows.count ? print_waits : print_own_figures)(out, analysis, &rows);
    if (analysis->table.judged.count && !is_cut)
        print_steps(out, analysis, rows.named);
    if (analysis->traffic.rows.count)
        print_traffic(out, analysis, rows.traffic);
    if (analysis->worst.count)
        print_worst(out, analysis, rows.worst);
    text_history_print(out, &analysis->earlier);
    free(worst_first);
    free(rows.named);
    VEC_FREE(rows.rank_indices);
}

void text_report_write(FILE *out, const struct analysis *analysis,
                       const struct view_options *options)
{
    bool in_full = options->shows_all;
    bool is_cut = !in_full && analysis->ranks.count > MAX_RANKS_IN_FULL;
    char *summary =
        headline_make(analysis, is_cut    ? (struct headline_size){2, 1, 6}
                                : in_full ? (struct headline_size){SIZE_MAX, SIZE_MAX, SIZE_MAX}
                                          : HEADLINE_USUAL);
    print_wrapped(out, summary);
    free(summary);
    fputc('\n', out);
    print_scope(out, analysis);
    /* The tables would push the reason for a hang or crash off the screen. */
    if (job_provides(analysis->job, LACKS_CALL_TIMES))
        fputs(!in_full && (analysis->hang.stacks.count || analysis->crash.frame)
                  ? "--all adds whole stacks.\n"
                  : "",
              out);
    else if (!in_full && (analysis->crash.first || analysis->verdict == VERDICT_HANG))
        fputs("--all adds whole stacks, and the findings and tables of the time before.\n", out);
    else
        print_tables(out, analysis, in_full, is_cut);
}
