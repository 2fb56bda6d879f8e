#include "collector/recorder/carried_state.h"

#include "base/numbers.h"
#include "trace/format/rank_format_gpu.h"
#include "trace/format/rank_format_life.h"
#include "trace/format/rank_format_p2p.h"
#include "trace/format/rank_format_parts.h"

#define BYTES_A_RECORD 8 /* in a file */
/* Far more than a host can be ahead of its GPU. */
#define LONGEST_LIST 16384
#define MOST_CAPTURES 65536
#define MOST_RANGES 64
#define LONGEST_RANGE_NAME 256

static size_t room(const struct carried_state *state, size_t most)
{
    return (size_t)min64((int64_t)(state->share / BYTES_A_RECORD) + 1, (int64_t)most);
}

static struct record with_own_text(const struct record *record, size_t most)
{
    struct record copy = *record;
    copy.text_length = record->text_length < most ? record->text_length : most;
    copy.text =
        copy.text_length ? memcpy(xmalloc(copy.text_length), record->text, copy.text_length) : NULL;
    return copy;
}

static struct open_entry *find_call(struct carried_state *state, int64_t id)
{
    size_t at = VEC_PARTITION(call, state->calls, call->entry.fields[ENTER_CALL] < id);
    struct open_entry *call = at < state->calls.count ? &state->calls.items[at] : NULL;
    return call && call->entry.kind && call->entry.fields[ENTER_CALL] == id ? call : NULL;
}

static void end_call(struct carried_state *state, struct open_entry *call)
{
    call->entry.kind = 0;
    if (2 * ++state->ended_calls > state->calls.count) {
        VEC_KEEP(open, state->calls, open->entry.kind);
        state->ended_calls = 0;
    }
}

static void take_entry(struct carried_state *state, const struct record *entry)
{
    /* So many stay open only if their exits were lost, or their requests dropped. */
    if (state->calls.count - state->ended_calls == room(state, LONGEST_LIST)) {
        struct open_entry *oldest = state->calls.items;
        while (!oldest->entry.kind)
            oldest++;
        end_call(state, oldest);
    }
    size_t at = (size_t)(VEC_ADD(state->calls) - state->calls.items);
    struct open_entry *calls = state->calls.items;
    for (; at && calls[at - 1].entry.fields[ENTER_CALL] > entry->fields[ENTER_CALL]; at--)
        calls[at] = calls[at - 1];
    calls[at] = (struct open_entry){with_own_text(entry, 0), 0};
}

static const struct record *take_exit(struct carried_state *state, const struct record *exit)
{
    struct open_entry *call = find_call(state, exit->fields[EXIT_CALL]);
    if (!exit->fields[EXIT_FAILED])
        state->progress = max64(state->progress, exit->time);
    if (!call)
        return NULL;
    state->ended = call->entry;
    end_call(state, call);
    return &state->ended;
}

static void take_wait(struct carried_state *state, const struct record *wait)
{
    struct open_entry *call = find_call(state, wait->fields[WAIT_CALL]);
    if (call)
        call->awaited = wait->fields[WAIT_BEGINS] ? wait->time : 0;
}

static void close_range(record_list *ranges, size_t index)
{
    struct record *range = &ranges->items[index];
    free((char *)range->text);
    memmove(range, range + 1, (--ranges->count - index) * sizeof *range);
}

static void take_range(record_list *ranges, const struct record *record)
{
    const int64_t *fields = record->fields;
    for (size_t i = ranges->count; fields[RANGE_EDGE] != RANGE_MARK && i--;) {
        const int64_t *open = ranges->items[i].fields;
        if (open[RANGE_ID] == fields[RANGE_ID] &&
            (fields[RANGE_ID] > 0 || open[RANGE_THREAD] == fields[RANGE_THREAD])) {
            close_range(ranges, i);
            break;
        }
    }
    if (fields[RANGE_EDGE] != RANGE_BEGINS)
        return;
    if (ranges->count == MOST_RANGES)
        close_range(ranges, 0);
    VEC_PUSH(*ranges, with_own_text(record, LONGEST_RANGE_NAME));
}

static void add_to_tail(struct carried_state *state, const struct record *record)
{
    if (state->tail.count < room(state, LONGEST_LIST)) {
        VEC_PUSH(state->tail, with_own_text(record, 0));
        return;
    }
    state->tail.items[state->oldest] = with_own_text(record, 0);
    state->oldest = (state->oldest + 1) % state->tail.count;
}

static struct captured_plan *find_plan(const struct carried_state *state, int64_t id)
{
    size_t at = VEC_PARTITION(plan, state->plans, plan->id < id);
    return at < state->plans.count && state->plans.items[at].id == id ? &state->plans.items[at]
                                                                      : NULL;
}

static void take_plan(struct carried_state *state, const struct record *record)
{
    struct captured_plan *plan = find_plan(state, record->fields[NCCL_PLAN_ID]);
    if (!plan || state->captures.count >= MOST_CAPTURES) {
        add_to_tail(state, record);
        return;
    }
    plan->reported = max64(plan->reported, record->time);
    VEC_PUSH(state->captures, with_own_text(record, 0));
}

/* Its record may come before those of its operations, or after. */
static void add_plan(struct carried_state *state, struct captured_plan plan)
{
    size_t at = VEC_PUSH(state->plans, plan);
    for (; at && state->plans.items[at - 1].id > plan.id; at--)
        state->plans.items[at] = state->plans.items[at - 1];
    state->plans.items[at] = plan;
    for (size_t count = state->tail.count, i = count; i--;) {
        struct record *record = &state->tail.items[(state->oldest + i) % count];
        if (record->kind == RECORD_NCCL_PLAN && record->fields[NCCL_PLAN_ID] == plan.id) {
            struct record moved = *record;
            record->kind = 0;
            take_plan(state, &moved);
            return;
        }
    }
}

static void take_op(struct carried_state *state, const struct record *op)
{
    int64_t id = op->fields[NCCL_OP_PLAN];
    bool may_be_capture = op->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH &&
                          state->captures.count < room(state, MOST_CAPTURES);
    if (may_be_capture && !find_plan(state, id))
        add_plan(state, (struct captured_plan){id, op->time});
    const struct captured_plan *plan = may_be_capture ? find_plan(state, id) : NULL;
    if (plan && op->time <= plan->reported)
        VEC_PUSH(state->captures, with_own_text(op, 0));
    else
        add_to_tail(state, op);
}

static void note_end(struct carried_state *state, const struct record *timed)
{
    state->progress =
        max64(state->progress, (int64_t)((uint64_t)timed->time + (uint64_t)timed->fields[0]));
}

/* Of kernels that compute, a reader needs those that stood still, and those that went on. */
static void take_kernel(struct carried_state *state, const struct record *kernel)
{
    bool has_finished = kernel->fields[KERNEL_DURATION] >= 0;
    bool ends_stall = has_finished && state->forced_flush && kernel->time > state->forced_flush;
    if (has_finished)
        note_end(state, kernel);
    if (ends_stall)
        state->forced_flush = 0;
    if (kernel->kind == RECORD_NCCL_KERNEL || !has_finished || ends_stall)
        add_to_tail(state, kernel);
    else
        state->work = with_own_text(kernel, 0);
}

const struct record *carried_state_take(struct carried_state *state, const struct record *record)
{
    switch (record->kind) {
    case RECORD_ENTER:
        take_entry(state, record);
        break;
    case RECORD_EXIT:
        return take_exit(state, record);
    case RECORD_WAIT:
        take_wait(state, record);
        break;
    case RECORD_RANGE:
        take_range(&state->ranges, record);
        break;
    case RECORD_STEP:
        note_end(state, record);
        state->step = with_own_text(record, 0);
        break;
    case RECORD_PROBE:
        state->probe = with_own_text(record, 0);
        break;
    case RECORD_DETAIL:
        state->detail = with_own_text(record, 0);
        break;
    case RECORD_TRACING:
        state->tracing = with_own_text(record, 0);
        break;
    case RECORD_LOSS:
        /* Only when an entry or exit may have been lost is needed, and not how many. */
        if (record->fields[LOSS_REASON] < LOSS_CUPTI_DROPPED)
            state->loss = (struct record){RECORD_LOSS, record->time, LOSS_FIELDS,
                                          .fields = {[LOSS_REASON] = record->fields[LOSS_REASON]}};
        break;
    case RECORD_EXCEPTION:
        free((char *)state->exception.text);
        state->exception = with_own_text(record, LONGEST_EXCEPTION);
        break;
    case RECORD_NCCL_OP:
        take_op(state, record);
        break;
    case RECORD_NCCL_PLAN:
        take_plan(state, record);
        break;
    case RECORD_FORCED_FLUSH:
        state->forced_flush = record->time;
        add_to_tail(state, record);
        break;
    case RECORD_NCCL_CHANNEL:
        add_to_tail(state, record);
        break;
    case RECORD_KERNEL:
    case RECORD_SHAPED_KERNEL:
    case RECORD_NCCL_KERNEL:
    case RECORD_BUSY:
        take_kernel(state, record);
        break;
    default:
        break;
    }
    return NULL;
}

struct packing {
    struct kept_definitions *kept;
    struct chunk_builder *definitions, *nested;
};

static void pack(const struct packing *packing, const struct record *record)
{
    if (!record->kind)
        return;
    kept_definitions_use(packing->kept, record, packing->definitions);
    chunk_add(packing->nested, record);
}

struct record carried_state_pack(const struct carried_state *state, int64_t now,
                                 struct kept_definitions *kept, struct chunk_builder *definitions,
                                 struct chunk_builder *nested)
{
    const struct packing packing = {kept, definitions, nested};
    nested->time = now;
    VEC_EACH (capture, state->captures)
        pack(&packing, capture);
    for (size_t i = 0; i < state->tail.count; i++)
        pack(&packing, &state->tail.items[(state->oldest + i) % state->tail.count]);
    const struct record *last[] = {&state->work,    &state->step, &state->detail,
                                   &state->tracing, &state->loss, &state->exception};
    for (size_t i = 0; i < COUNT_OF(last); i++)
        pack(&packing, last[i]);
    VEC_EACH (range, state->ranges)
        pack(&packing, range);
    VEC_EACH (call, state->calls) {
        pack(&packing, &call->entry);
        if (call->entry.kind && call->awaited)
            pack(&packing, &(struct record){RECORD_WAIT, call->awaited, WAIT_FIELDS,
                                            .fields = {call->entry.fields[ENTER_CALL], true}});
    }
    struct record outer = chunk_as_nested(nested, RECORD_CARRIED);
    outer.field_count = CARRIED_FIELDS;
    outer.fields[CARRIED_PROGRESS] = state->progress;
    return outer;
}

void carried_state_free(struct carried_state *state)
{
    VEC_EACH (range, state->ranges)
        free((char *)range->text);
    free((char *)state->exception.text);
    VEC_FREE(state->ranges);
    VEC_FREE(state->calls);
    VEC_FREE(state->tail);
    VEC_FREE(state->captures);
    VEC_FREE(state->plans);
}
