/* Operator tables, and where they differ, for a terminal. */
#include "report/common/format.h"
#include "report/ops/op_table_text.h"
#include "report/ops/ops.h"
#include "trace/load/file_kind.h"

#define DEFAULT_ROWS 100
#define DEFAULT_CONTRASTS 15
#define MAX_RANKS_PRINTED 8
#define NAME_COLUMNS 48

static struct short_text format_known(int64_t ns, bool with_sign)
{
    struct short_text out = {"-"};
    if (ns != UNKNOWN)
        snprintf(out.text, sizeof out.text, "%s%.30s",
                 ns < 0      ? "-"
                 : with_sign ? "+"
                             : "",
                 format_table_time((double)abs64(ns)).text);
    return out;
}

static void print_contrast(FILE *out, const struct op_contrast *contrast, bool of_ranks)
{
    const struct op_row *row = contrast->row;
    print_truncated(out, row->name, NAME_COLUMNS, true);
    fprintf(out, " %-4s %10s %10s %11s", contrast->on_device ? "GPU" : "CPU",
            format_known(contrast->usual, false).text, format_known(contrast->other, false).text,
            format_known(op_contrast_change(contrast), true).text);
    if (of_ranks)
        fprintf(out, " %5d", contrast->slowest_rank);
    if (of_ranks && contrast->is_communication)
        fprintf(out, " %6d", contrast->fastest_rank);
    if (row->shapes && strcmp(row->shapes, "[]") != 0)
        fprintf(out, "  %s", row->shapes);
    if (row->stack && row->stack[0])
        fprintf(out, "  %.*s", (int)strcspn(row->stack, "\n"), row->stack);
    fputc('\n', out);
}

static void print_contrasts(FILE *out, const struct ops_result *result, bool of_communication)
{
    static const char *const titles[2][2] = {
        {"Self time of operators, greatest change first", "Communication"},
        {"Self time of operators across the ranks, greatest excess first",
         "Communication. A long call marks a rank that waits; look at the rank with the least"}};
    bool of_ranks = result->tables;
    size_t count = 0, limit = result->limit ? result->limit : DEFAULT_CONTRASTS;
    VEC_EACH (contrast, result->contrasts) {
        if (contrast->is_communication != of_communication || count++ >= limit)
            continue;
        if (count == 1)
            fprintf(out, "%s\n%-*s %-4s %10s %10s %11s%s%s\n", titles[of_ranks][of_communication],
                    NAME_COLUMNS, "name", "on", of_ranks ? "median" : "before",
                    of_ranks ? "slowest" : "after", of_ranks ? "excess" : "change",
                    of_ranks ? "  rank" : "", of_ranks && of_communication ? "  least" : "");
        print_contrast(out, contrast, of_ranks);
    }
    if (count > limit)
        fprintf(out, "%zu of %zu rows; --limit shows more.\n", limit, count);
    fputs(count ? "\n" : "", out);
}

void ops_write_text(FILE *out, const struct ops_result *result)
{
    size_t count = result->tables ? result->tables->count : 0;
    if (result->tables)
        fprintf(out, OPS_HEADING "%zu table%s\n\n", count, plural(count));
    else
        fputs(OPS_HEADING "before and after\n\n", out);
    print_contrasts(out, result, false);
    print_contrasts(out, result, true);
    size_t shown = result->contrasts.count && count > MAX_RANKS_PRINTED ? 1 : count;
    for (size_t i = 0; i < shown; i++) {
        const struct op_table *table = &result->tables->items[i];
        char *path = make_printable(xstrdup(table->path));
        fputs(i ? "\n" : "", out);
        if (table->rank >= 0)
            fprintf(out, "Rank %d: ", table->rank);
        fprintf(out, "%s\n", table->title ? table->title : path);
        op_table_text_write(out, table, result->limit ? result->limit : DEFAULT_ROWS);
        free(path);
    }
    if (shown < count)
        fprintf(out, "\n%zu of %zu tables; --ranks chooses others, and JSON and CSV have all.\n",
                shown, count);
}
