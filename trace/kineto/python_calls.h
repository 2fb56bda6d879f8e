/* Turns the Python calls of a trace made with with_stack=True into the main thread's stacks. */
#pragma once

#include "trace/event.h"
#include "trace/stacks.h"

struct python_call {
    int64_t start, end;
    uint64_t track;
    size_t name;
};

struct python_calls { /* starts as zeroes */
    struct names names;
    VEC(struct python_call) list;
    uint64_t step_track; /* or 0 */
};

/* Takes a timed call, or a step, which tells the main thread. */
void python_calls_add(struct python_calls *calls, const struct trace_event *event);

/* `stacks` must be empty. */
void python_calls_make_stacks(struct python_calls *calls, struct stacks *stacks);
void python_calls_free(struct python_calls *calls);
