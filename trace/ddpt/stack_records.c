#include "trace/ddpt/stack_records.h"

#include "base/error.h"

static struct text as_key(const int64_t *id)
{
    return (struct text){(const char *)id, sizeof *id};
}

/* False if the id is known, since each part of a recording repeats the definitions. */
static bool define(struct names *ids, const int64_t *id)
{
    size_t known = names_count(ids);
    return names_intern(ids, as_key(id)) == known;
}

static uint32_t frame_of(const struct stack_records *records, const int64_t *id)
{
    size_t index = names_find(&records->frame_ids, as_key(id));
    return index == NO_SUCH_NAME ? NO_FRAME : records->frames.items[index];
}

static void take_function(struct stack_records *records, const struct record *record)
{
    struct stacks *stacks = &records->events->summary->stacks;
    struct text text = {record->text ? record->text : "", record->text_length};
    const char *line_end = memchr(text.bytes, '\n', text.length);
    size_t length = line_end ? (size_t)(line_end - text.bytes) : text.length;
    if (!define(&records->function_ids, &record->fields[FUNCTION_ID]))
        return;
    struct frame function = {.function = stacks_intern(stacks, (struct text){text.bytes, length})};
    function.file = stacks_intern(stacks, text_after(text, length + (line_end != NULL)));
    VEC_PUSH(records->functions, function);
}

static void take_frame(struct stack_records *records, const int64_t *fields)
{
    struct stacks *stacks = &records->events->summary->stacks;
    size_t function = names_find(&records->function_ids, as_key(&fields[FRAME_FUNCTION]));
    uint32_t caller = frame_of(records, &fields[FRAME_CALLER]);
    if (function == NO_SUCH_NAME || (fields[FRAME_CALLER] && !caller) ||
        !define(&records->frame_ids, &fields[FRAME_ID]))
        return;
    struct frame frame = records->functions.items[function];
    frame.caller = caller;
    frame.line = (int32_t)min64(max64(fields[FRAME_LINE], 0), INT32_MAX);
    int depth = caller ? records->depths.items[caller - 1] + 1 : 1;
    if (depth > MAX_STACK_DEPTH) {
        VEC_PUSH(records->frames, caller);
        return;
    }
    VEC_PUSH(stacks->frames, frame);
    VEC_PUSH(records->frames, (uint32_t)stacks->frames.count);
    while (records->depths.count < stacks->frames.count)
        VEC_PUSH(records->depths, depth);
}

static void take_sample(struct stack_records *records, const struct record *record)
{
    const int64_t *fields = record->fields;
    int64_t period = min64(max64(fields[STACK_PERIOD], 0), INT32_MAX) * MICROSECOND;
    struct stack_sample sample = {record->time - period, record->time,
                                  frame_of(records, &fields[STACK_FRAME]),
                                  (int32_t)(fields[STACK_THREAD] & INT32_MAX),
                                  (unsigned)fields[STACK_FLAGS] & STACK_RECORDED_FLAGS};
    if (!sample.frame)
        records->undefined++;
    else if (records->events->for_timeline)
        stack_slices_add(&records->slices, records->events, &sample);
    else if (!records->events->summary->needs.skips_causes &&
             rank_events_wants(records->events, sample.end, false))
        VEC_PUSH(records->events->summary->stacks.samples, sample);
}

bool stack_records_take(struct stack_records *records, const struct record *record)
{
    if (record->kind == RECORD_FUNCTION)
        take_function(records, record);
    else if (record->kind == RECORD_FRAME)
        take_frame(records, record->fields);
    else if (record->kind == RECORD_STACK)
        take_sample(records, record);
    else
        return false;
    return true;
}

void stack_records_finish(struct stack_records *records, string_vec *warnings)
{
    struct rank_summary *summary = records->events->summary;
    if (records->undefined)
        WARN(warnings, "%s: left out %zu stack sample%s whose frames were lost.",
             summary_path(summary), records->undefined, plural(records->undefined));
    stacks_finish(&summary->stacks);
    stack_slices_finish(&records->slices, records->events);
}

void stack_records_free(struct stack_records *records)
{
    VEC_FREE(records->depths);
    names_free(&records->function_ids);
    names_free(&records->frame_ids);
    VEC_FREE(records->functions);
    VEC_FREE(records->frames);
}
