#include "collector/torch/named_spans.h"

#include <errno.h>

#include "collector/inject/definitions.h"
#include "collector/torch/phases.h"

#define DEEPEST 16
#define MOST_EARLY_SPANS 64

static struct {
    char *text;
    int64_t session; /* that it was last written in */
} names[MOST_SPAN_NAMES + 1];
static int name_count;

static THREAD_LOCAL struct {
    int64_t start;
    int id;
} stack[DEEPEST];
static THREAD_LOCAL int depth;

/* A script's first ddptrace.step() may be what shows it to be a rank, and these came before. */
static struct {
    int64_t start, end;
    int id;
} early_spans[MOST_EARLY_SPANS];
static int early_count;

int named_spans_define(const char *name)
{
    int saved_errno = errno;
    char *copy = name_count < MOST_SPAN_NAMES ? strdup(name) : NULL;
    errno = saved_errno;
    if (copy)
        names[++name_count].text = copy;
    return copy ? name_count : 0;
}

void named_spans_announce(int id)
{
    struct ring *ring = session_ring;
    if (ring && id > 0 && id <= name_count && names[id].session != session_number() &&
        ring_write(ring, RECORD_SPAN_NAME, monotonic_ns(), &(int64_t){id}, SPAN_NAME_FIELDS,
                   names[id].text, strlen(names[id].text)))
        names[id].session = session_number();
}

/* For the heartbeat, which tells only of the thread that trains. */
static void show_innermost(void)
{
    struct ring *ring = session_ring;
    if (!ring || !phase_thread_trains())
        return;
    atomic_store_explicit(&ring->open_span_name, depth ? stack[depth - 1].id : 0,
                          memory_order_relaxed);
    atomic_store_explicit(&ring->open_spans[SPAN_NAMED], depth ? stack[depth - 1].start : 0,
                          memory_order_relaxed);
}

static void remove_at(int place)
{
    memmove(stack + place, stack + place + 1, (size_t)(--depth - place) * sizeof *stack);
}

void named_span_begin(int id)
{
    /* The oldest may be one that never ends. */
    if (depth == DEEPEST) {
        remove_at(0);
        definitions_warn("named spans nest deeper than %d, so outer ones are left out.", DEEPEST);
    }
    named_spans_announce(id);
    stack[depth].id = id;
    stack[depth++].start = monotonic_ns();
    show_innermost();
}

void named_span_end(int id)
{
    int place = depth - 1;
    while (place >= 0 && stack[place].id != id)
        place--;
    if (place < 0)
        return;
    int64_t now = monotonic_ns();
    named_spans_announce(id);
    emit_span(SPAN_NAMED, stack[place].start, now, id);
    if (!session_ring && early_count < MOST_EARLY_SPANS && phase_thread_trains()) {
        early_spans[early_count].start = stack[place].start;
        early_spans[early_count].end = now;
        early_spans[early_count++].id = id;
    }
    remove_at(place);
    show_innermost();
}

void named_spans_emit_early(void)
{
    for (int i = 0; i < early_count; i++) {
        named_spans_announce(early_spans[i].id);
        emit_span(SPAN_NAMED, early_spans[i].start, early_spans[i].end, early_spans[i].id);
    }
    early_count = 0;
}
