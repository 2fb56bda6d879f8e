#include "trace/format/period.h"

#define HIGHEST_LEVEL 62

static void merge(struct period *into, const struct period *next)
{
    into->end = max64(into->end, next->end);
    into->count = min64(into->count + next->count, MOST_IN_PERIOD);
    into->length = min64(into->length + next->length, MOST_IN_PERIOD);
    into->in_calls = min64(into->in_calls + next->in_calls, MOST_IN_PERIOD);
    into->input = min64(into->input + next->input, MOST_IN_PERIOD);
    into->gc = min64(into->gc + next->gc, MOST_IN_PERIOD);
    into->paused = min64(into->paused + next->paused, MOST_IN_PERIOD);
    into->untimed = min64(into->untimed + next->untimed, MOST_IN_PERIOD);
    if (next->longest > into->longest) {
        into->longest = next->longest;
        into->longest_position = next->longest_position;
        into->longest_in_calls = next->longest_in_calls;
        into->longest_paused = next->longest_paused;
    }
}

void periods_add(period_vec *periods, const struct period *period, int level)
{
    if (periods->count && period_key(&VEC_LAST(*periods), level) >= period_key(period, level))
        merge(&VEC_LAST(*periods), period);
    else
        VEC_PUSH(*periods, *period);
}

int periods_coarsen(period_vec *periods, int level, size_t most)
{
    for (;; level++) {
        size_t count = periods->count;
        periods->count = 0;
        for (size_t i = 0; i < count; i++)
            periods_add(periods, &periods->items[i], level);
        if (periods->count <= most || level == HIGHEST_LEVEL)
            return level;
    }
}

struct record periods_encode(const period_vec *periods, struct chunk_builder *nested)
{
    int64_t time = periods->items->start * MICROSECOND, end = periods->items->start;
    VEC_EACH (period, *periods) {
        int64_t between = period->end - period->start - period->length;
        bool is_single = period->count == 1 && period->longest == period->length && !between;
        chunk_add(nested,
                  &(struct record){
                      0, time, is_single ? SINGLE_STEP_FIELDS : PERIOD_FIELDS,
                      .fields = {[PERIOD_POSITION] = period->position,
                                 [PERIOD_GAP] = period->start - end,
                                 [PERIOD_LENGTH] = period->length,
                                 [PERIOD_IN_CALLS] = period->in_calls,
                                 [PERIOD_INPUT] = period->input,
                                 [PERIOD_GC] = period->gc,
                                 [PERIOD_PAUSED] = period->paused,
                                 [PERIOD_UNTIMED] = period->untimed,
                                 [PERIOD_COUNT] = period->count,
                                 [PERIOD_BETWEEN] = between,
                                 [PERIOD_LONGEST] = period->longest,
                                 [PERIOD_LONGEST_AT] = period->longest_position - period->position,
                                 [PERIOD_LONGEST_IN_CALLS] = period->longest_in_calls,
                                 [PERIOD_LONGEST_PAUSED] = period->longest_paused}});
        end = period->end;
    }
    return chunk_as_nested(nested, RECORD_HISTORY);
}

static bool are_possible(const int64_t *fields)
{
    for (int i = 0; i < PERIOD_FIELDS; i++) {
        bool has_sign = i == PERIOD_GAP || i == PERIOD_BETWEEN || i == PERIOD_LONGEST_IN_CALLS;
        if (fields[i] > MOST_IN_PERIOD || fields[i] < (has_sign ? -MOST_IN_PERIOD : 0))
            return false;
    }
    return fields[PERIOD_LONGEST] <= fields[PERIOD_LENGTH];
}

static struct period period_of(const int64_t *fields, int64_t last_end)
{
    struct period period = {.position = fields[PERIOD_POSITION],
                            .count = max64(fields[PERIOD_COUNT], 1),
                            .start = last_end + fields[PERIOD_GAP],
                            .length = fields[PERIOD_LENGTH],
                            .in_calls = fields[PERIOD_IN_CALLS],
                            .input = fields[PERIOD_INPUT],
                            .gc = fields[PERIOD_GC],
                            .paused = fields[PERIOD_PAUSED],
                            .untimed = fields[PERIOD_UNTIMED],
                            .longest = fields[PERIOD_LONGEST],
                            .longest_position = fields[PERIOD_POSITION] + fields[PERIOD_LONGEST_AT],
                            .longest_in_calls = fields[PERIOD_LONGEST_IN_CALLS],
                            .longest_paused = fields[PERIOD_LONGEST_PAUSED]};
    period.end = period.start + period.length + fields[PERIOD_BETWEEN];
    if (!fields[PERIOD_COUNT]) {
        period.longest = period.length;
        period.longest_in_calls = period.untimed ? -1 : period.in_calls;
        period.longest_paused = period.paused;
    }
    return period;
}

bool periods_decode(const struct record *history, size_t most, period_vec *periods)
{
    struct chunk_cursor cursor = {0};
    int64_t end = history->time / MICROSECOND;
    chunk_open_nested(&cursor, history);
    for (struct record record; chunk_next(&cursor, &record);) {
        cursor.malformed = !most-- || !are_possible(record.fields);
        if (cursor.malformed)
            break;
        struct period period = period_of(record.fields, end);
        end = period.end;
        cursor.malformed = period.start < 0 || end < period.start || end > MOST_IN_PERIOD;
        if (!cursor.malformed)
            VEC_PUSH(*periods, period);
    }
    VEC_FREE(cursor.raw);
    return !cursor.malformed;
}
