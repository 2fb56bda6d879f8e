/* Turns the Python calls of a trace made with with_stack=True into the main thread's stacks. */
#pragma once

#include "trace/event.h"
#include "trace/stacks.h"
#include "trace/stretch.h"

struct python_call {
    int64_t start, end;
    uint64_t track;
    size_t name;
};

struct python_calls { /* starts as zeroes */
    struct names names;
    VEC(struct python_call) list;
    uint64_t track; /* the main thread's, or 0 */

    /* Where the making of stacks has got to. */
    struct frame *functions; /* by name */
    struct names frame_keys;
    VEC(struct stack_sample) open; /* outermost first; only `end` and `frame` are set */
    int64_t time;
};

/* Takes a timed call, or a step, which tells the main thread. */
void python_calls_add(struct python_calls *calls, const struct trace_event *event);

/* Takes each stretch in turn. `stacks` must have no frames but those that this adds. */
void python_calls_make_stacks(struct python_calls *calls, const struct stretch *stretch,
                              struct stacks *stacks);
void python_calls_free(struct python_calls *calls);
