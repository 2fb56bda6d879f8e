#include "analysis/steps/breakdown.h"

#include <math.h>

const char *part_name(enum part part)
{
    static const char *const names[] = {PARTS(AS_NAME)};
    return names[part];
}

static void add_calls(interval_set *in_calls, struct breakdown *cells,
                      const struct alignment *alignment, const struct timetable *table, size_t slot,
                      const call_vec *calls)
{
    const struct digest *digest = &alignment->job->ranks.items[slot];
    VEC_EACH (call, *calls) {
        size_t period = timetable_period_at(table, slot, call->start);
        intervals_add(in_calls, call->start, call->end);
        if (period == NO_PERIOD)
            continue;
        cells[period].calls += call->end != UNKNOWN;
        cells[period].unmatched_calls += !alignment_match_of(alignment, slot, call) &&
                                         digest->groups.items[call->group].size != 1;
    }
}

static void break_down_rank(struct breakdown *cells, const struct alignment *alignment,
                            const struct timetable *table, size_t slot,
                            const struct rank_waits *waits)
{
    const struct digest *digest = &alignment->job->ranks.items[slot];
    interval_set in_calls = {0}, covered = {0};
    add_calls(&in_calls, cells, alignment, table, slot, &digest->calls);
    add_calls(&in_calls, cells, alignment, table, slot, &digest->exchanges);
    intervals_normalise(&in_calls);
    intervals_unite(&in_calls, &digest->unexplained);
    for (size_t period = 0; period < table->periods.count; period++) {
        struct interval stay = timetable_stay(table, slot, period)->device;
        cells[period].parts[PART_IDLE] = stay.end - stay.start;
        cells[period].communication = stay.end - stay.start - intervals_uncovered(&in_calls, stay);
    }
    const interval_set *const layers[PART_IDLE] = {
        &digest->compute,         &waits->wait,           &waits->transfer, &in_calls,
        &digest->activity.copies, &digest->activity.input};
    for (int part = 0; part < PART_IDLE; part++) {
        intervals_unite(&covered, layers[part]);
        for (size_t period = 0; period < table->periods.count; period++) {
            int64_t left =
                intervals_uncovered(&covered, timetable_stay(table, slot, period)->device);
            cells[period].parts[part] = cells[period].parts[PART_IDLE] - left;
            cells[period].parts[PART_IDLE] = left;
        }
    }
    VEC_FREE(in_calls);
    VEC_FREE(covered);
}

struct breakdown *breakdown_make(const struct alignment *alignment, const struct timetable *table,
                                 const struct rank_waits *waits)
{
    size_t slots = alignment->job->ranks.count, periods = table->periods.count;
    struct breakdown *cells = xcalloc(slots * periods, sizeof *cells);
    for (size_t slot = 0; slot < slots; slot++)
        break_down_rank(cells + slot * periods, alignment, table, slot, &waits[slot]);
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

/* Only damaged times come near the limit. */
static int64_t add_within_limit(int64_t a, int64_t b)
{
    return min64(a + min64(b, MAX_TIME / PART_COUNT), MAX_TIME / PART_COUNT);
}

void breakdown_add(struct breakdown *sum, const struct breakdown *more)
{
    for (int part = 0; part < PART_COUNT; part++)
        sum->parts[part] = add_within_limit(sum->parts[part], more->parts[part]);
    sum->communication = add_within_limit(sum->communication, more->communication);
}

void breakdown_divide(struct breakdown *sum, size_t count)
{
    for (int part = 0; count && part < PART_COUNT; part++)
        sum->parts[part] /= (int64_t)count;
    sum->communication /= count ? (int64_t)count : 1;
}
