#include "collector/recorder/step_history.h"

#include <string.h>

#include "base/numbers.h"
#include "trace/format/rank_format_gpu.h"
#include "trace/format/rank_format_p2p.h"

#define BLOCK_LENGTH ((size_t)256)
#define COUNTED_KEPT ((size_t)32)

static struct history_block pack_block(const period_vec *periods, bool has_steps, bool is_first)
{
    struct history_block block = {.first = periods->items->position,
                                  .last = VEC_LAST(*periods).position};
    struct chunk_builder nested = {0}, chunk = {0};
    struct record record = periods_encode(periods, &nested);
    record.field_count = HISTORY_FIELDS;
    record.fields[HISTORY_GOES_ON] = !is_first;
    record.fields[HISTORY_OF_STEPS] = has_steps;
    octet_vec packed = {0};
    chunk_add(&chunk, &record);
    chunk_pack(&chunk, CHUNK_POINTS_BACK, &packed);
    bytes_append(&block.chunk, packed.items, packed.count); /* without the packer's spare room */
    VEC_FREE(packed);
    VEC_FREE(nested.raw);
    VEC_FREE(chunk.raw);
    return block;
}

/* Frees the block. */
static void unpack_block(struct step_history *history, struct history_block *block,
                         period_vec *periods)
{
    struct chunk_cursor cursor = {0};
    struct record record;
    if (chunk_unpack(&cursor, block->chunk.items) && chunk_next(&cursor, &record))
        periods_decode(&record, BLOCK_LENGTH, periods);
    history->size -= block->chunk.count;
    VEC_FREE(cursor.raw);
    VEC_FREE(block->chunk);
}

/* Makes one block of the two neighbours that cover least, so that all stay about equally fine. */
static void merge_blocks(struct step_history *history)
{
    struct history_block *pair = history->blocks.items, *last = &VEC_LAST(history->blocks);
    for (struct history_block *block = pair; block < last; block++)
        if (block[1].last - block->first < pair[1].last - pair->first)
            pair = block;
    period_vec periods = {0};
    unpack_block(history, pair, &periods);
    unpack_block(history, pair + 1, &periods);
    periods_coarsen(&periods, 0, BLOCK_LENGTH);
    *pair = pack_block(&periods, history->has_steps, pair == history->blocks.items);
    history->size += pair->chunk.count;
    memmove(pair + 1, pair + 2, (size_t)(last - pair - 1) * sizeof *pair);
    history->blocks.count--;
    VEC_FREE(periods);
}

/* What is not known by now never will be. Spans can overlap, so each sum is held to the length. */
static struct period settled(const struct step_history *history, struct period period)
{
    if (history->uses_nccl && history->last_kernel_end < period.end - period.length / 2)
        period.untimed = period.length;
    period.in_calls = period.untimed ? 0 : min64(period.in_calls, period.length);
    period.input = min64(period.input, period.length);
    period.gc = min64(period.gc, period.length);
    period.paused = min64(period.paused, period.length);
    /* In a tick of several calls, the rest of the time is taken to be in them. */
    int64_t others = period.length - period.longest;
    period.longest_in_calls = period.untimed ? -1 : max64(period.in_calls - others, 0);
    period.longest_paused = min64(period.paused, period.longest);
    return period;
}

static struct history_block pack_recent(const struct step_history *history, size_t count)
{
    period_vec periods = {0};
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(periods, settled(history, history->recent.items[i]));
    struct history_block block = pack_block(&periods, history->has_steps, !history->blocks.count);
    VEC_FREE(periods);
    return block;
}

static void seal_oldest(struct step_history *history)
{
    period_vec *recent = &history->recent;
    struct history_block block = pack_recent(history, BLOCK_LENGTH);
    VEC_PUSH(history->blocks, block);
    history->size += block.chunk.count;
    recent->count -= BLOCK_LENGTH;
    memmove(recent->items, recent->items + BLOCK_LENGTH, recent->count * sizeof *recent->items);
    while (history->size > history->share && history->blocks.count > 1)
        merge_blocks(history);
}

static void add_period(struct step_history *history, struct period *period)
{
    period->length = period->end - period->start;
    period->longest_position = period->position;
    if (history->recent.count == 2 * BLOCK_LENGTH)
        seal_oldest(history);
    periods_add(&history->recent, period, 0);
}

static void end_current(struct step_history *history, int64_t position, int64_t start, int64_t end)
{
    struct period *current = &history->current;
    current->position = position;
    current->count = 1;
    current->start = start;
    current->end = end;
    current->longest = end - start;
    current->untimed =
        history->uses_nccl && (history->skips_kernels || current->untimed) ? end - start : 0;
    add_period(history, current);
    *current = (struct period){.position = position + 1, .start = end};
}

static void forget_periods(struct step_history *history)
{
    VEC_EACH (block, history->blocks)
        VEC_FREE(block->chunk);
    VEC_FREE(history->blocks);
    VEC_FREE(history->recent);
    history->size = 0;
}

static void take_step(struct step_history *history, int64_t number, struct interval span)
{
    struct period *current = &history->current;
    if (number < (history->has_steps ? current->position : 0) || number > MOST_IN_PERIOD)
        return;
    if (!history->has_steps) {
        /* Some of the ticks so far lie in this step. */
        VEC_EACH (tick, history->recent) {
            if (tick->start < span.start)
                continue;
            current->in_calls += tick->in_calls;
            current->input += tick->input;
            current->gc += tick->gc;
            current->paused += tick->paused;
        }
        forget_periods(history);
    } else if (number > current->position) {
        /* Their records were lost, or lay outside a window. */
        int64_t end = max64(span.start, current->start);
        add_period(history, &(struct period){current->position, number - current->position,
                                             current->start, end, .untimed = end - current->start});
    }
    history->has_steps = true;
    end_current(history, number, span.start, span.end);
}

/* Until a step is marked, the time from one call to the next stands for one. */
static void take_call(struct step_history *history, int64_t time)
{
    if (history->has_steps || time < history->current.start)
        return;
    if (history->current.start)
        end_current(history, time / HISTORY_TICK_US, history->current.start, time);
    else
        history->current = (struct period){.start = time};
}

/* Adds the span's time to that field of each step that it overlaps. */
static void credit(struct step_history *history, size_t field, struct interval span)
{
    struct period *period = &history->current;
    for (size_t i = history->recent.count;; period = &history->recent.items[--i]) {
        int64_t end = period == &history->current ? span.end : min64(span.end, period->end);
        *(int64_t *)((char *)period + field) += max64(end - max64(span.start, period->start), 0);
        if (i == 0 || period->start <= span.start)
            return;
    }
}

static void credit_calls(struct step_history *history, bool on_device, struct interval span)
{
    interval_set *counted = &history->counted[on_device];
    if (counted->count > 2 * COUNTED_KEPT) {
        memmove(counted->items, &VEC_LAST(*counted) + 1 - COUNTED_KEPT, COUNTED_KEPT * sizeof span);
        counted->count = COUNTED_KEPT;
    }
    if (!counted->count || span.start >= VEC_LAST(*counted).end) {
        credit(history, offsetof(struct period, in_calls), span);
        intervals_add(counted, span.start, span.end);
        return;
    }
    interval_set gaps = {0};
    intervals_add_gaps(&gaps, counted, span);
    VEC_EACH (gap, gaps)
        credit(history, offsetof(struct period, in_calls), *gap);
    VEC_FREE(gaps);
    intervals_add(counted, span.start, span.end);
    intervals_normalise(counted);
}

/* The job may have overwritten its records, so any two numbers must give a sane span. */
static struct interval span_of(int64_t start, int64_t duration)
{
    const int64_t latest = MOST_IN_PERIOD * MICROSECOND;
    start = min64(max64(start, 0), latest);
    return (struct interval){start / MICROSECOND,
                             (start + min64(max64(duration, 0), latest - start)) / MICROSECOND};
}

static void take_exit(struct step_history *history, const struct record *exit,
                      const struct record *entry)
{
    int64_t end = max64(exit->time, 0), flags = entry->fields[ENTER_FLAGS];
    /* What is not blocking counts only while it is waited for. */
    int64_t inside = flags & CALL_NAMES_PEER    ? exit->fields[EXIT_WAITED]
                     : flags & CALL_NONBLOCKING ? 0
                                                : end - max64(entry->time, 0);
    inside = min64(max64(inside, 0), end);
    struct interval span = span_of(end - inside, inside);
    credit_calls(history, false, span);
    take_call(history, span.end);
}

static void take_span(struct step_history *history, int64_t kind, struct interval span)
{
    if (kind == SPAN_BLOCKED)
        credit_calls(history, false, span);
    else if (kind == SPAN_INPUT)
        credit(history, offsetof(struct period, input), span);
    else if (kind == SPAN_GC)
        credit(history, offsetof(struct period, gc), span);
    else if (span_is_pause(kind))
        credit(history, offsetof(struct period, paused), span);
}

void step_history_take(struct step_history *history, const struct record *record,
                       const struct record *entry)
{
    const int64_t *fields = record->fields;
    if (entry) {
        take_exit(history, record, entry);
    } else if (record->kind == RECORD_STEP) {
        take_step(history, fields[STEP_NUMBER], span_of(record->time, fields[STEP_DURATION]));
    } else if (record->kind == RECORD_SPAN) {
        take_span(history, fields[SPAN_KIND], span_of(record->time, fields[SPAN_DURATION]));
    } else if (record->kind == RECORD_NCCL_OP) {
        history->uses_nccl = true;
        take_call(history, span_of(record->time, 0).end);
    } else if (record->kind == RECORD_NCCL_KERNEL) {
        struct interval span = span_of(record->time, fields[KERNEL_DURATION]);
        credit_calls(history, true, span);
        history->last_kernel_end = max64(history->last_kernel_end, span.end);
    } else if (record->kind == RECORD_TRACING) {
        history->skips_kernels = !fields[TRACING_IS_ON];
    } else if (record->kind == RECORD_FORCED_FLUSH) {
        history->current.untimed = 1; /* the kernel that waited has lost its times */
    }
}

void step_history_pack(const struct step_history *history, octet_vec *out)
{
    VEC_EACH (block, history->blocks)
        bytes_append(out, block->chunk.items, block->chunk.count);
    if (history->recent.count == 0)
        return;
    struct history_block block = pack_recent(history, history->recent.count);
    bytes_append(out, block.chunk.items, block.chunk.count);
    VEC_FREE(block.chunk);
}

void step_history_free(struct step_history *history)
{
    forget_periods(history);
    VEC_FREE(history->counted[0]);
    VEC_FREE(history->counted[1]);
}
