#include "trace/ddpt/earlier_parts.h"

#define MOST_IN_RECORD 4096
/* The periods that are kept: of each rank, and of all together, unless that leaves too few. */
#define MOST_PERIODS 128
#define PERIODS_OF_JOB (1 << 17)
#define FEWEST_PERIODS 16

static bool is_in_first_head(const struct rank_reading *reading)
{
    return reading->later_heads == 1 && reading->summary->final.lacks_start;
}

bool earlier_parts_take_carried(struct rank_reading *reading, const struct record *carried,
                                bool (*take)(struct rank_reading *, const struct record *))
{
    reading->later_heads++;
    if (!is_in_first_head(reading))
        return true;
    /* What had ended is there only to tell what had not. */
    int64_t progress = min64(carried->fields[CARRIED_PROGRESS], MAX_TIME - 1);
    if (progress > 0) {
        reading->events.since = max64(reading->events.since, progress + 1);
        rank_events_wants(&reading->events, progress, true);
    }
    struct chunk_cursor cursor = {0};
    struct record record;
    bool is_understood = true;
    chunk_open_nested(&cursor, carried);
    for (size_t left = MOST_CARRIED_RECORDS; left && chunk_next(&cursor, &record); left--)
        is_understood &= record.time >= 0 && record.time <= MAX_TIME &&
                         record.kind != RECORD_CARRIED && take(reading, &record);
    VEC_FREE(cursor.raw);
    return is_understood && !cursor.malformed;
}

static size_t most_periods(const struct rank_summary *summary)
{
    return (size_t)min64(max64(PERIODS_OF_JOB / max64(summary->world_size, 1), FEWEST_PERIODS),
                         MOST_PERIODS);
}

bool earlier_parts_take_history(struct rank_reading *reading, const struct record *record)
{
    const struct rank_summary *summary = reading->summary;
    struct history *history = &reading->summary->history;
    /* With --last, only where it ends is of use. */
    bool is_wanted = summary->sources.items->since <= 0;
    if (reading->events.for_timeline ||
        (!is_wanted && (summary->sources.items->skips_parts || !is_in_first_head(reading))))
        return true;
    /* Each part has the whole history, so the newest holds. */
    if (!record->fields[HISTORY_GOES_ON])
        history->periods.count = history->level = 0;
    history->of_steps = record->fields[HISTORY_OF_STEPS];
    period_vec periods = {0};
    bool is_whole = periods_decode(record, MOST_IN_RECORD, &periods);
    for (size_t i = 0; is_wanted && i < periods.count; i++) {
        if (history->periods.count == most_periods(summary))
            history->level =
                periods_coarsen(&history->periods, history->level, most_periods(summary) - 1);
        periods_add(&history->periods, &periods.items[i], history->level);
    }
    if (periods.count && is_in_first_head(reading)) {
        const struct period *last = &VEC_LAST(periods);
        history->detail_start = last->end;
        history->first_detailed_step = history->of_steps ? last->position + last->count : 0;
    }
    VEC_FREE(periods);
    return is_whole;
}
