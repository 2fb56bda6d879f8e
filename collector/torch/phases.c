#include "collector/torch/phases.h"

#include <unistd.h>

#include "collector/gpu/cupti_tracing.h"
#include "collector/torch/named_spans.h"

#define MAX_EARLY_INPUTS 16

static int64_t starts[SPAN_KIND_COUNT]; /* 0 while not open */
static int64_t step_start, last_end, input_size;
static THREAD_LOCAL int64_t cpu_starts[SPAN_KIND_COUNT], last_cpu_end;
static bool saw_forward, has_ended_step, script_ends_steps;
static int64_t training_thread; /* 0 until an optimizer has run */

/* The loader runs before the process is known to be a rank. */
static struct {
    int64_t start, end;
} early_inputs[MAX_EARLY_INPUTS];
static int early_count;

static void emit_early_inputs(void)
{
    for (int i = 0; i < early_count; i++)
        emit_span(SPAN_INPUT, early_inputs[i].start, early_inputs[i].end, 0);
    early_count = 0;
}

/* Tells a pause from slow work. It takes a system call, so it is 0 where nothing would use it. */
static int64_t cpu_time(void)
{
    return emit_detail(session_ring) == DETAIL_FULL ? clock_now_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
}

static int64_t off_cpu(int64_t length, int64_t cpu_start, int64_t cpu_end)
{
    return cpu_start && cpu_end ? max64(length - (cpu_end - cpu_start), 0) : 0;
}

/* Tells the sampler whose stack is the rank's. An optimizer or a loader may run on any thread. */
static void note_training_thread(bool only_if_first)
{
    struct ring *ring = session_ring;
    int64_t known = ring ? ring->training_thread : 0;
    if (ring && known != session_thread_id() && (!known || (!only_if_first && known != getpid())))
        ring->training_thread = session_thread_id();
}

bool phase_begin(enum span_kind kind)
{
    /* An optimizer that raised an exception never ended. */
    if (starts[kind] && kind != SPAN_OPTIMIZER)
        return false;
    /* Only a process that trains is a rank; a loader's worker is not. */
    if (!session_ring && (kind == SPAN_BACKWARD || kind == SPAN_OPTIMIZER))
        session_join_as_launched();
    if (early_count && session_ring)
        emit_early_inputs();
    if (kind == SPAN_OPTIMIZER)
        training_thread = session_thread_id();
    if (kind == SPAN_FORWARD || kind == SPAN_BACKWARD)
        note_training_thread(kind == SPAN_FORWARD);
    starts[kind] = emit_span_start(kind);
    cpu_starts[kind] = kind == SPAN_INPUT ? 0 : cpu_time();
    step_start = step_start ? step_start : starts[kind];
    if (kind == SPAN_BACKWARD && !saw_forward && last_end)
        emit_phase(
            SPAN_FORWARD, last_end, starts[kind],
            (struct phase_details){off_cpu(starts[kind] - last_end, last_cpu_end, cpu_starts[kind]),
                                   .is_inferred = true});
    return true;
}

/* Light detail drops most of these spans, so the heartbeat tells that the loop goes on. */
static void note_work(enum span_kind kind)
{
    struct ring *ring = session_ring;
    if (ring && kind <= SPAN_OPTIMIZER && phase_thread_trains())
        atomic_store_explicit(&ring->last_work, last_end, memory_order_relaxed);
}

void phase_end(enum span_kind kind)
{
    last_cpu_end = cpu_time();
    last_end = monotonic_ns();
    note_work(kind);
    saw_forward = kind == SPAN_FORWARD || (saw_forward && kind != SPAN_OPTIMIZER);
    emit_phase(
        kind, starts[kind], last_end,
        (struct phase_details){off_cpu(last_end - starts[kind], cpu_starts[kind], last_cpu_end),
                               .input_size = kind == SPAN_FORWARD ? input_size : 0});
    if (!session_ring && kind == SPAN_INPUT) {
        if (early_count == MAX_EARLY_INPUTS)
            memmove(early_inputs, early_inputs + 1, --early_count * sizeof *early_inputs);
        early_inputs[early_count].start = starts[kind];
        early_inputs[early_count++].end = last_end;
    }
    starts[kind] = 0;
}

bool phase_thread_trains(void)
{
    return session_thread_id() == (training_thread ? training_thread : getpid());
}

bool phase_pause_begin(enum span_kind kind)
{
    /* Loading a model calls eval() too. */
    if (starts[kind] || !phase_thread_trains() || (kind == SPAN_EVALUATION && !training_thread))
        return false;
    starts[kind] = emit_span_start(kind);
    return true;
}

void phase_pause_end(enum span_kind kind, int name)
{
    int64_t now = monotonic_ns();
    named_spans_announce(name);
    emit_span(kind, starts[kind], now, name);
    starts[kind] = 0;
    /* An inferred forward starts after it. Compiling is a part of the forward pass. */
    if (last_end && (kind == SPAN_CHECKPOINT || kind == SPAN_EVALUATION)) {
        last_end = now;
        last_cpu_end = cpu_time();
    }
}

void phase_pause_cancel(enum span_kind kind)
{
    struct ring *ring = session_ring;
    if (ring)
        ring->open_spans[kind] = 0;
    starts[kind] = 0;
}

void phase_set_input_size(int64_t size)
{
    input_size = size;
}

void phase_mark_step(int64_t start, int64_t end)
{
    emit_step(start, end);
    cupti_tracing_follow_plan(end);
}

void phase_end_step(void)
{
    if (script_ends_steps)
        return;
    phase_mark_step(step_start, last_end);
    step_start = last_end;
    has_ended_step = true;
}

void phase_end_script_step(int64_t earliest)
{
    if (session_ring)
        earliest = max64(earliest, session_start_time());
    else if (session_join_as_launched())
        named_spans_emit_early();
    last_cpu_end = cpu_time();
    last_end = monotonic_ns();
    training_thread = training_thread ? training_thread : session_thread_id();
    note_training_thread(true);
    /* Before the first call, an optimizer may already have ended this same step. */
    if (script_ends_steps || !has_ended_step)
        phase_mark_step(step_start ? step_start : earliest, last_end);
    note_work(SPAN_OPTIMIZER);
    step_start = last_end;
    script_ends_steps = true;
}
