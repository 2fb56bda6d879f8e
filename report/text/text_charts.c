#include "report/text/text_charts.h"

#include <inttypes.h>
#include <unistd.h>

#include "report/common/heatmap.h"

#define BAR_COLUMNS 40
#define HEAT_COLUMNS 48
#define HEAT_RAMP ".:+*#"

/* A rank's own parts come first, so that those of a late rank reach further. */
static const struct {
    enum part part;
    char mark;
    const char *label, *colour;
} parts[] = {{PART_COMPUTE, '=', "compute", "34"},    {PART_COPIES, 'c', "copies", "36"},
             {PART_INPUT, 'i', "input", "35"},        {PART_IDLE, '.', "idle", "39"},
             {PART_WAIT, 'w', "wait", "33"},          {PART_TRANSFER, 't', "transfer", "32"},
             {PART_UNMATCHED, '?', "unmatched", "93"}};

bool text_charts_want_colour(FILE *out)
{
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    /* mpirun gives its processes a terminal, wherever its own output goes. */
    return isatty(fileno(out)) && !getenv("OMPI_COMM_WORLD_SIZE") && !(no_colour && no_colour[0]) &&
           !(terminal && strcmp(terminal, "dumb") == 0);
}

static void print_marks(FILE *out, char mark, int64_t count, const char *colour)
{
    if (colour && count > 0)
        fprintf(out, "\033[%sm", colour);
    for (int64_t i = 0; i < count; i++)
        fputc(mark, out);
    if (colour && count > 0)
        fputs("\033[0m", out);
}

static void print_bar(FILE *out, const struct breakdown *step, int64_t longest, bool in_colour)
{
    int64_t drawn = 0, time = 0;
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        time += step->parts[parts[i].part];
        int64_t end = (int64_t)(0.5 + BAR_COLUMNS * (double)time / (double)longest);
        print_marks(out, parts[i].mark, end - drawn, in_colour ? parts[i].colour : NULL);
        drawn = end;
    }
    print_marks(out, ' ', BAR_COLUMNS - drawn, NULL);
}

static void print_heat(FILE *out, const struct analysis *analysis, size_t rank_index,
                       const column_vec *columns, int64_t scale, bool in_colour)
{
    const int64_t top = (int64_t)strlen(HEAT_RAMP) - 1;
    VEC_EACH (column, *columns) {
        int64_t lateness = heatmap_lateness(analysis, rank_index, column);
        int64_t level =
            lateness == UNKNOWN
                ? 0
                : (int64_t)(0.5 + (double)top * (double)min64(lateness, scale) / (double)scale);
        print_marks(out, lateness == UNKNOWN ? '?' : HEAT_RAMP[level],
                    min64(HEAT_COLUMNS / (int64_t)columns->count, 3),
                    in_colour && level > 1 ? "1;31" : NULL);
    }
}

static void print_headers(FILE *out, const struct analysis *analysis, const column_vec *columns,
                          int64_t longest)
{
    char header[BAR_COLUMNS + 32];
    snprintf(header, sizeof header, "%s, 0 to %s", analysis->judged.steps ? "a step" : "the time",
             format_duration(longest).text);
    fprintf(out, "\n rank  %-*s  lateness", BAR_COLUMNS, header);
    if (analysis->judged.steps)
        fprintf(out, ", steps %" PRId64 " to %" PRId64,
                analysis->table.steps.items[columns->items->first].number,
                job_step_last(&analysis->table.steps.items[VEC_LAST(*columns).last]));
    fputc('\n', out);
}

void text_charts_print(FILE *out, const struct analysis *analysis, const size_t *rank_indices,
                       size_t count)
{
    const struct straggler **named = analysis_stragglers_by_rank(analysis);
    column_vec columns = heatmap_columns(analysis, HEAT_COLUMNS, true);
    int64_t longest = 1, scale = heatmap_full_scale(analysis);
    bool in_colour = text_charts_want_colour(out), has_unmatched = false;
    VEC_EACH (rank, analysis->ranks) {
        longest = max64(longest, breakdown_length(&rank->usual_step));
        has_unmatched |= rank->usual_step.parts[PART_UNMATCHED] > 0;
    }
    print_headers(out, analysis, &columns, longest);
    for (const size_t *rank_index = rank_indices; rank_index < rank_indices + count; rank_index++) {
        fprintf(out, "%c%4d  ", named[*rank_index] ? '*' : ' ',
                analysis->ranks.items[*rank_index].summary->rank);
        print_bar(out, &analysis->ranks.items[*rank_index].usual_step, longest, in_colour);
        fputs("  ", out);
        print_heat(out, analysis, *rank_index, &columns, scale, in_colour);
        fputc('\n', out);
    }
    for (size_t i = 0; i < COUNT_OF(parts) - !has_unmatched; i++) {
        print_marks(out, parts[i].mark, 1, in_colour ? parts[i].colour : NULL);
        fprintf(out, " %s%s", parts[i].label, i + 1 < COUNT_OF(parts) - !has_unmatched ? ", " : "");
    }
    fprintf(out, "; " HEAT_RAMP " 0 to %s late\n", format_duration(scale).text);
    VEC_FREE(columns);
    free(named);
}
