/* Follows the frames of a Python thread, which may be making and leaving them meanwhile. */
#pragma once

#include "collector/stacks/python_runtime.h"

#define DEEPEST_STACK 1024 /* of a deeper one, the innermost frames are kept */

struct raw_frame {
    uint64_t code, instruction, copy; /* as in struct python_layout */
};
typedef VEC(struct raw_frame) raw_stack; /* outermost first */

struct frame_reader { /* all zeroes to start with; it serves any number of threads */
    struct snapshot snapshot;
    raw_stack frames, again;
    uint64_t pthread, tid; /* as the thread's state has them */
};

/* What is kept of a thread from one read to the next. */
struct thread_trail {
    uint64_t state, interpreter; /* addresses */
    address_vec route;
    raw_stack frames;
};

/* Updates `trail->frames`, and tells how many of them are as before. Frames that came or went
 * during the read are left off. False if nothing sound was read. */
bool frame_reader_read(struct frame_reader *reader, const struct python_runtime *runtime,
                       struct thread_trail *trail, size_t *unchanged);

void frame_reader_free(struct frame_reader *reader);
