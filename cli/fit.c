#include "cli/fit.h"

#include <inttypes.h>
#include <math.h>

#include "analysis/overlays.h"
#include "report/common/command_line.h"

#define JSON_BYTES_PER_EVENT 200
#define PERFETTO_SHARE (1.0 / 3)
#define SAFE_SHARE 0.7 /* steps differ in size */

int64_t fit_estimate(const struct timeline *timeline, const struct job *job)
{
    double events = 0;
    VEC_EACH (summary, job->ranks) {
        struct interval span = timeline->spans[summary - job->ranks.items],
                        window = summary->window;
        double shown =
            (double)min64(span.end, window.end) - (double)max64(span.start, window.start);
        events +=
            (double)summary->event_count * fmax(shown, 0) / (double)(window.end - window.start + 1);
    }
    if (timeline->selection->detail != SHOW_ALL || !job_provides(job, HAS_TIMELINE_EVENT_COUNT))
        return 0;
    return (int64_t)(events * JSON_BYTES_PER_EVENT *
                     (timeline->format == TIMELINE_PERFETTO ? PERFETTO_SHARE : 1));
}

static char *ranks_option(const int_vec *ranks)
{
    byte_vec words = {0};
    for (size_t first = 0, last = 0; first < ranks->count; first = ++last) {
        while (last + 1 < ranks->count && ranks->items[last + 1] <= ranks->items[last] + 1)
            last++;
        char range[48];
        snprintf(range, sizeof range, "%s%d-%d", first ? "," : " --ranks ", ranks->items[first],
                 ranks->items[last]);
        bytes_add(&words, text_of(range));
    }
    VEC_PUSH(words, 0);
    return words.items;
}

static double count_steps(const struct step_table *table, size_t first, size_t end)
{
    double count = 0;
    for (size_t entry = first; entry < end; entry++)
        count += 1 + (double)table->steps.items[entry].more;
    return count;
}

/* A --steps option for that share of the requested steps, centred on the worst. Empty if all steps
 * fit, and NULL if not even one does. */
static char *steps_option(const struct analysis *analysis, const struct step_range *asked,
                          double share)
{
    const struct step_table *table = &analysis->table;
    size_t first = VEC_PARTITION(step, table->steps, asked->given && step->number < asked->first);
    size_t end = VEC_PARTITION(step, table->steps, !asked->given || step->number <= asked->last);
    size_t count = (size_t)(fmin(share, 1) * (double)(end - first)), worst = first, rank_index;
    if (share >= 1 && !asked->given)
        return xstrdup("");
    int64_t steps = (int64_t)(fmin(share, 1) * count_steps(table, first, end));
    if (steps == 0 || table->source == STEPS_NONE)
        return NULL;
    overlays_worst_cell(analysis, &worst, &rank_index);
    /* In a long run, even one entry of the table can be too much. */
    if (count == 0) {
        const struct job_step *entry = &table->steps.items[worst];
        int64_t from = max64(job_step_worst(entry) - steps / 2, entry->number);
        return xformat(" --steps %" PRId64 ":%" PRId64, from, from + steps - 1);
    }
    size_t start =
        min64(max64((int64_t)worst - (int64_t)count / 2, (int64_t)first), (int64_t)(end - count));
    return xformat(" --steps %" PRId64 ":%" PRId64, table->steps.items[start].number,
                   job_step_last(&table->steps.items[start + count - 1]));
}

char *fit_advice(const struct timeline *timeline, const struct analysis *analysis, int64_t size,
                 int64_t limit)
{
    static const char *const details[] = {" --detail collectives", " --detail gpu", ""};
    const struct timeline_selection *selection = timeline->selection;
    double smaller = (double)size * (timeline->format == TIMELINE_PERFETTO ? 1 : PERFETTO_SHARE);
    double share = SAFE_SHARE * (double)limit / smaller;
    char *steps = steps_option(analysis, &selection->asked_steps, share);
    char *ranks = steps ? ranks_option(&selection->ranks) : xstrdup("");
    char *inputs = command_line_inputs(analysis->job);
    /* One step of a few ranks can be too much as well. */
    double steps_of_ranks = count_steps(&analysis->table, 0, analysis->table.steps.count) *
                            (double)analysis->ranks.count;
    bool needs_less =
        !steps && share * steps_of_ranks < fmin(MAX_RANKS_AROUND, (double)analysis->ranks.count);
    char *advice = xformat("A timeline of about %.0f MB is too large for a browser. This one fits: "
                           "ddptrace merge -o part.pftrace%s%s%s %s",
                           (double)size / 1e6, steps ? steps : " --worst", ranks,
                           details[needs_less ? SHOW_COLLECTIVES : selection->detail], inputs);
    free(steps);
    free(ranks);
    free(inputs);
    return advice;
}
