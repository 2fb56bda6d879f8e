#include "analysis/steps/breakdown.h"

#include <math.h>

#include "analysis/steps/clamp.h"
#include "base/search.h"
#include "base/tasks/parallel.h"

#define MAX_PART (MAX_TIME / PART_COUNT) /* so that the parts can be added up */

const char *part_name(enum part part)
{
    static const char *const names[] = {PARTS(AS_NAME)};
    return names[part];
}

static void add_calls(interval_set *in_calls, struct breakdown *cells,
                      const struct alignment *alignment, const struct step_table *table,
                      size_t rank_index, const call_vec *calls)
{
    const struct rank_summary *summary = &alignment->job->ranks.items[rank_index];
    size_t hint = 0;
    VEC_EACH (call, *calls) {
        size_t step = step_table_step_near(table, rank_index, call->start, &hint);
        intervals_add(in_calls, call->start, call->end);
        if (step == NO_STEP)
            continue;
        cells[step].calls += call->end != UNKNOWN;
        cells[step].unmatched_calls += !alignment_match_of(alignment, rank_index, call) &&
                                       summary->groups.items[call->group].size != 1;
    }
}

struct breaking_down {
    struct breakdown *cells;
    const struct alignment *alignment;
    const struct step_table *table;
    const struct rank_waits *waits;
};

static void break_down_rank(void *context, size_t rank_index)
{
    const struct breaking_down *all = context;
    const struct alignment *alignment = all->alignment;
    const struct step_table *table = all->table;
    const struct rank_waits *waits = &all->waits[rank_index];
    struct breakdown *cells = all->cells + rank_index * table->steps.count;
    const struct rank_summary *summary = &alignment->job->ranks.items[rank_index];
    interval_set in_calls = {0}, covered = {0};
    add_calls(&in_calls, cells, alignment, table, rank_index, &summary->calls);
    add_calls(&in_calls, cells, alignment, table, rank_index, &summary->p2p);
    intervals_normalise(&in_calls);
    intervals_unite(&in_calls, &summary->unexplained);
    size_t hint = 0;
    for (size_t step = 0; step < table->steps.count; step++) {
        struct interval span = step_table_span(table, rank_index, step)->device;
        cells[step].parts[PART_IDLE] = span.end - span.start;
        cells[step].communication =
            span.end - span.start - intervals_uncovered_near(&in_calls, span, &hint);
    }
    const interval_set *const layers[PART_IDLE] = {
        &summary->compute,         &waits->wait,
        &waits->transfer,          &in_calls,
        &summary->activity.copies, &summary->activity.input};
    for (int part = 0; part < PART_IDLE; part++) {
        if (layers[part]->count == 0)
            continue;
        intervals_unite(&covered, layers[part]);
        for (size_t step = 0; step < table->steps.count; step++) {
            int64_t left = intervals_uncovered_near(
                &covered, step_table_span(table, rank_index, step)->device, &hint);
            cells[step].parts[part] = cells[step].parts[PART_IDLE] - left;
            cells[step].parts[PART_IDLE] = left;
        }
    }
    VEC_FREE(in_calls);
    VEC_FREE(covered);
}

struct breakdown *breakdown_make(const struct alignment *alignment, const struct step_table *table,
                                 const struct rank_waits *waits)
{
    size_t rank_count = alignment->job->ranks.count, steps = table->steps.count;
    struct breakdown *cells = xcalloc(rank_count * steps, sizeof *cells);
    parallel_for(alignment->job->threads, rank_count, break_down_rank,
                 &(struct breaking_down){cells, alignment, table, waits});
    return cells;
}

int64_t breakdown_length(const struct breakdown *breakdown)
{
    int64_t length = 0;
    for (int part = 0; part < PART_COUNT; part++)
        length += breakdown->parts[part];
    return length;
}

static int64_t exposed(const struct breakdown *breakdown)
{
    const int64_t *parts = breakdown->parts;
    return parts[PART_WAIT] + parts[PART_TRANSFER] + parts[PART_UNMATCHED];
}

int64_t breakdown_own_time(const struct breakdown *breakdown)
{
    return breakdown_length(breakdown) - exposed(breakdown);
}

double breakdown_overlap(const struct breakdown *breakdown)
{
    if (breakdown->communication == 0)
        return NAN;
    return fmax(1 - (double)exposed(breakdown) / (double)breakdown->communication, 0);
}

void breakdown_add(struct breakdown *sum, const struct breakdown *more)
{
    for (int part = 0; part < PART_COUNT; part++)
        sum->parts[part] = add_clamped(sum->parts[part], more->parts[part], MAX_PART);
    sum->communication = add_clamped(sum->communication, more->communication, MAX_PART);
}

void breakdown_divide(struct breakdown *sum, size_t count)
{
    for (int part = 0; count && part < PART_COUNT; part++)
        sum->parts[part] /= (int64_t)count;
    sum->communication /= count ? (int64_t)count : 1;
}
