#include "collector/inject/emit.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/ranges.h"

/* Distinct sets of members that a process can number. */
#define MEMBER_SETS 16384

static _Atomic int64_t last_group_id, last_call_id, current_step;
static _Atomic bool kernels_are_sampled;

enum detail emit_detail(const struct ring *ring)
{
    if (!ring)
        return DETAIL_OFF;
    return plan_detail(&ring->plan, atomic_load_explicit(&current_step, memory_order_relaxed),
                       atomic_load_explicit(&ring->window_opened, memory_order_relaxed));
}

int64_t emit_current_step(void)
{
    return current_step;
}

void emit_set_sampled(bool is_sampled)
{
    kernels_are_sampled = is_sampled;
}

int64_t emit_new_group_id(void)
{
    return ++last_group_id;
}

int64_t emit_new_call_id(void)
{
    return atomic_fetch_add_explicit(&last_call_id, 1, memory_order_relaxed) + 1;
}

int64_t emit_next_ordinal(uint64_t key)
{
    static _Atomic uint64_t keys[MEMBER_SETS];
    static _Atomic int64_t counts[MEMBER_SETS];
    key |= 1;
    for (size_t i = 0; i < MEMBER_SETS; i++) {
        size_t slot = (key / 2 + i) % MEMBER_SETS;
        uint64_t held = 0;
        if (atomic_compare_exchange_strong(&keys[slot], &held, key) || held == key)
            return counts[slot]++;
    }
    return -1;
}

static int by_value(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

struct group_handle emit_group(enum backend backend, const int *members, int size)
{
    struct ring *ring = session_ring;
    if (!ring)
        return (struct group_handle){0};
    int saved_errno = errno;
    struct group_handle group = {emit_new_group_id(), session_number()};
    int64_t fields[GROUP_FIELDS] = {group.id, backend, size, -1};
    char *text = members ? malloc(RANGES_SIZE(size)) : NULL;
    size_t length = 0;
    if (text) {
        /* Readers ignore the members' order, so the count must too. */
        int *sorted = memcpy(text, members, size * sizeof *members);
        qsort(sorted, size, sizeof *sorted, by_value);
        fields[GROUP_ORDINAL] =
            emit_next_ordinal(hash_bytes(HASH_SEED + backend, sorted, size * sizeof *sorted));
        length = fields[GROUP_ORDINAL] < 0 ? 0 : write_ranges(text, members, size);
    }
    ring_write(ring, RECORD_GROUP, monotonic_ns(), fields, GROUP_FIELDS, text, length);
    free(text);
    errno = saved_errno;
    return group;
}

int64_t emit_enter(struct group_handle group, const struct call_details *call)
{
    struct ring *ring = session_ring;
    if (emit_detail(ring) == DETAIL_OFF)
        return 0;
    if (group.session != session_number()) {
        emit_loss();
        return 0;
    }
    const int64_t fields[ENTER_FIELDS] = {
        [ENTER_CALL] = emit_new_call_id(), [ENTER_GROUP] = group.id,
        [ENTER_SEQUENCE] = call->sequence, [ENTER_OP] = call->op,
        [ENTER_BYTES] = call->bytes,       [ENTER_ROOT] = call->root,
        [ENTER_FLAGS] = call->flags,       [ENTER_THREAD] = session_thread_id(),
    };
    bool written = ring_write(ring, RECORD_ENTER, monotonic_ns(), fields, ENTER_FIELDS, NULL, 0);
    return written ? fields[ENTER_CALL] : 0;
}

void emit_exit(int64_t call, bool failed)
{
    struct ring *ring = session_ring;
    const int64_t fields[EXIT_FIELDS] = {[EXIT_CALL] = call, [EXIT_FAILED] = failed};
    if (ring && call)
        ring_write(ring, RECORD_EXIT, monotonic_ns(), fields, EXIT_FIELDS, NULL, 0);
}

int64_t emit_span_start(enum span_kind kind)
{
    struct ring *ring = session_ring;
    int64_t now = monotonic_ns();
    if (ring)
        atomic_store_explicit(&ring->open_spans[kind], now, memory_order_relaxed);
    return now;
}

static void write_span(enum span_kind kind, int64_t start, int64_t end, int64_t *fields,
                       size_t count)
{
    struct ring *ring = session_ring;
    if (ring)
        atomic_store_explicit(&ring->open_spans[kind], 0, memory_order_relaxed);
    if (emit_detail(ring) < (span_is_kept_in_light(kind, end - start) || kernels_are_sampled
                                 ? DETAIL_LIGHT
                                 : DETAIL_FULL))
        return;
    fields[SPAN_DURATION] = end - start;
    fields[SPAN_KIND] = kind;
    fields[SPAN_THREAD] = session_thread_id();
    ring_write(ring, RECORD_SPAN, start, fields, count, NULL, 0);
}

void emit_span(enum span_kind kind, int64_t start, int64_t end, int64_t value)
{
    write_span(kind, start, end, (int64_t[SPAN_FIELDS]){[SPAN_VALUE] = value}, SPAN_FIELDS);
}

void emit_phase(enum span_kind kind, int64_t start, int64_t end, struct phase_details details)
{
    int64_t fields[PHASE_FIELDS] = {[SPAN_VALUE] = details.is_inferred,
                                    [SPAN_OFF_CPU] = details.off_cpu,
                                    [SPAN_INPUT_SIZE] = details.input_size};
    write_span(kind, start, end, fields, PHASE_FIELDS);
}

void emit_step(int64_t start, int64_t end)
{
    struct ring *ring = session_ring;
    const int64_t fields[STEP_FIELDS] = {
        [STEP_DURATION] = end - start, [STEP_NUMBER] = current_step};
    /* Whatever the detail: by these the recorder tells which kernels lie in the window. */
    if (ring)
        ring_write(ring, RECORD_STEP, start, fields, STEP_FIELDS, NULL, 0);
    current_step++;
}

void emit_note(const char *sentence)
{
    struct ring *ring = session_ring;
    if (ring)
        ring_write(ring, RECORD_NOTE, monotonic_ns(), NULL, 0, sentence, strlen(sentence));
}

void emit_loss(void)
{
    struct ring *ring = session_ring;
    if (ring)
        ring->lost[LOSS_HOOK_FAILED]++;
}
