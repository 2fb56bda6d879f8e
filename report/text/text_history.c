#include "report/text/text_history.h"

#include <inttypes.h>

#include "report/common/format.h"

#define MOST_ROWS 8
#define BAR_COLUMNS 32

struct row {
    const struct earlier_period *first;
    double mean;
    int64_t longest;
};

static struct row row_of(const struct earlier_period *first, const struct earlier_period *end)
{
    struct row row = {first, .longest = UNKNOWN};
    double count = 0;
    for (const struct earlier_period *period = first; period < end; period++) {
        count += (double)period->count;
        row.mean += (double)period->count * (double)period->means.length;
        row.longest = max64(row.longest, period->longest);
    }
    row.mean /= count;
    return row;
}

void text_history_print(FILE *out, const struct earlier_steps *earlier)
{
    const struct earlier_period *periods = earlier->periods.items;
    size_t count = earlier->periods.count;
    /* The start-up would dwarf the rest. */
    if (count && periods->first_step == 0) {
        periods++;
        count--;
    }
    if (count == 0)
        return;
    struct row rows[MOST_ROWS];
    size_t row_count = count < MOST_ROWS ? count : MOST_ROWS;
    double slowest = 1;
    for (size_t i = 0; i < row_count; i++) {
        rows[i] = row_of(periods + i * count / row_count, periods + (i + 1) * count / row_count);
        slowest = rows[i].mean > slowest ? rows[i].mean : slowest;
    }
    fprintf(out, "\n%s over the run, from the summary\n%-20s %10s %9s %9s\n",
            earlier->of_steps ? "Step time" : "Time from call to call", "from",
            earlier->of_steps ? "step" : "", "longest", "mean");
    for (const struct row *row = rows; row < rows + row_count; row++) {
        fprintf(out, "%-20s ", format_time_of_day(row->first->start).text);
        if (earlier->of_steps)
            fprintf(out, "%10" PRId64, row->first->first_step);
        fprintf(out, "%*s %9s %9s ", earlier->of_steps ? 0 : 10, "",
                format_duration(row->longest).text, format_time(row->mean).text);
        for (int i = 0; i == 0 || i + 0.5 < BAR_COLUMNS * row->mean / slowest; i++)
            fputc('=', out);
        fputc('\n', out);
    }
}
