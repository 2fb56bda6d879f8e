/* A queue of records in shared memory: many writing threads, one reader in another process.
 * Writing takes no lock, allocates nothing and makes no system call. A full ring drops the record
 * and counts it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "collector/parked_calls.h"
#include "trace/format/rank_format.h"

/* At light detail CUPTI is on for the first `steps` of each `every`; or until a step is marked, for
 * that share of each `every_s` seconds. */
struct sampling {
    int64_t steps, every, every_s;
};

/* What to record: `inside` in the window, `outside` otherwise. */
struct detail_plan {
    int64_t first_step, last_step;
    enum detail inside, outside;
    struct sampling sampling;
};

static inline enum detail plan_detail(const struct detail_plan *plan, int64_t step, bool opened)
{
    return opened || (step >= plan->first_step && step <= plan->last_step) ? plan->inside
                                                                           : plan->outside;
}

struct ring {
    uint64_t capacity; /* of `data`, in words */
    struct detail_plan plan;
    _Atomic uint64_t lost[LOSS_REASON_COUNT];
    _Atomic int exit_status;    /* -1 until the process calls exit() */
    _Atomic bool abandoned;     /* the process went on in another ring */
    _Atomic bool window_opened; /* by the recorder, at a time or a signal */
    _Atomic bool file_is_full;
    _Atomic bool has_finished;       /* its work, so how the process ends is no longer the rank's */
    _Atomic int64_t training_thread; /* the kernel's id, or 0 */
    /* Spans are written when they end. These tell of one that never does: its start, or 0. */
    _Alignas(64) _Atomic int64_t open_spans[SPAN_KIND_COUNT];
    _Atomic int64_t open_span_name; /* of the SPAN_NAMED */
    _Atomic int64_t last_work;      /* the end of the last batch or pass, kept or not; or 0 */
    _Alignas(64) struct parked_call parked[PARKED_CALLS];
    _Alignas(64) _Atomic uint64_t head;
    _Alignas(64) _Atomic uint64_t tail;
    _Alignas(64) uint64_t data[];
};

/* Sets up `size` bytes of zeroed memory. */
void ring_init(struct ring *ring, size_t size, struct detail_plan plan);

bool ring_write(struct ring *ring, int kind, int64_t time, const int64_t *fields,
                size_t field_count, const char *text, size_t text_length);

/* For records that come in bursts, and must leave room for those of the job's own threads. */
static inline bool ring_is_half_full(struct ring *ring)
{
    uint64_t tail = ring->tail;
    return ring->head - tail > ring->capacity / 2;
}

/* The reader keeps its own copy of what it relies on, since a faulty job can overwrite the ring. */
struct ring_reader {
    struct ring *ring;
    uint64_t capacity, tail;
    bool corrupt;
};

/* Hands over finished records, a ringful at most, and returns the words that it freed. Once the
 * writers are `gone`, records that they left half written are counted as lost. */
uint64_t ring_drain(struct ring_reader *reader, bool gone,
                    void (*accept)(void *context, struct record *record), void *context);
