#include <inttypes.h>

#include "report/report.h"

#define MOST_HOST_COLUMNS 16

static struct short_text format_count(int64_t count)
{
    struct short_text out = {"-"};
    if (count != UNKNOWN)
        snprintf(out.text, sizeof out.text, "%" PRId64, count);
    return out;
}

static void print_scope(FILE *out, const struct analysis *analysis)
{
    const struct job *job = analysis->job;
    const struct judged *judged = &analysis->judged;
    if (job->run)
        fprintf(out, "Run %s: ", job->run);
    fprintf(out, "%zu of %d rank%s, %zu collective%s matched, %zu record%s unmatched",
            job->ranks.count, job->world_size, plural(job->world_size), analysis->matched,
            plural(analysis->matched), analysis->unmatched, plural(analysis->unmatched));
    if (judged->steps)
        fprintf(out, ", %zu step%s", judged->steps + judged->warm_up_steps,
                plural(judged->steps + judged->warm_up_steps));
    if (judged->steps && judged->warm_up_steps)
        fprintf(out, " (%zu warm-up)", judged->warm_up_steps);
    if (job->warnings.count)
        fprintf(out, ", %zu warning%s", job->warnings.count, plural(job->warnings.count));
    fputs(".\n", out);
}

static int host_columns(const struct analysis *analysis)
{
    int64_t widest = (int64_t)strlen("host");
    VEC_EACH (rank, analysis->ranks)
        widest = max64(widest, rank->digest->host ? (int64_t)strlen(rank->digest->host) : 0);
    return (int)min64(widest, MOST_HOST_COLUMNS);
}

static void print_rank_and_host(FILE *out, const struct digest *digest, bool named, int columns)
{
    fprintf(out, "%c%4d  %-*.*s", named ? '*' : ' ', digest->rank, columns, columns,
            digest->host ? digest->host : "-");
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

static void print_waits(FILE *out, const struct analysis *analysis)
{
    int columns = host_columns(analysis);
    bool *named = xcalloc(analysis->ranks.count, sizeof *named);
    VEC_EACH (straggler, analysis->stragglers)
        named[straggler->digest - analysis->job->ranks.items] = true;
    fprintf(out, "\n rank  %-*s %9s %9s %9s %9s %6s  %s\n", columns, "host", "wait", "exposed",
            "transfer", "caused", "last", "clock offset");
    VEC_EACH (rank, analysis->ranks) {
        print_rank_and_host(out, rank->digest, named[rank - analysis->ranks.items], columns);
        fprintf(out, " %9s %9s %9s %9s %6s", format_duration(rank->wait).text,
                format_duration(rank->exposed_wait).text, format_duration(rank->transfer).text,
                format_duration(rank->caused_wait).text, format_count(rank->last_arrivals).text);
        print_clock(out, rank);
    }
    fputs(
        "\nwait: for the last rank to arrive; exposed: that wait with no compute running;\n"
        "transfer: after the last arrival; caused: others' wait for this rank; last: times last.\n",
        out);
    free(named);
}

/* With nothing matched there are no waits, but each rank still has figures of its own. */
static void print_own_figures(FILE *out, const struct analysis *analysis)
{
    int columns = host_columns(analysis);
    fprintf(out, "\n rank  %-*s %9s %6s %9s %9s %11s %14s\n", columns, "host", "events", "steps",
            "mean step", "compute", "collectives", "in collectives");
    VEC_EACH (rank, analysis->ranks) {
        print_rank_and_host(out, rank->digest, false, columns);
        fprintf(out, " %9zu %6" PRId64 " %9s %9s %11" PRId64 " %14s\n", rank->digest->event_count,
                rank->step_count, format_duration(rank->step_time).text,
                format_duration(rank->compute).text, rank->call_count,
                format_duration(rank->time_in_calls).text);
    }
}

static void print_worst(FILE *out, const struct analysis *analysis)
{
    fprintf(out, "\nWorst collectives\n%9s %6s  %-14s %10s %9s %9s %9s  %s\n", "at", "step",
            "operation", "size", "last rank", "skew", "transfer", "group");
    VEC_EACH (worst, analysis->worst) {
        const struct collective *collective = worst->collective;
        fprintf(out, "%9s %6s  %-14s %10s %9d %9s %9s  %s\n", format_duration(worst->time).text,
                format_count(collective->step).text, op_name(collective->op),
                format_bytes(collective->bytes).text, worst->last_rank,
                format_duration(worst->skew).text, format_duration(worst->transfer).text,
                collective->team->name);
    }
}

void report_text(FILE *out, const struct analysis *analysis)
{
    char *summary = report_summary(analysis);
    fprintf(out, "%s\n\n", summary);
    free(summary);
    print_scope(out, analysis);
    if (analysis->matched == 0) {
        print_own_figures(out, analysis);
        return;
    }
    print_waits(out, analysis);
    print_worst(out, analysis);
}
