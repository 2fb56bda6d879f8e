/* Where a rank's threads were in its code: samples, or the Python calls of a profiler trace. */
#pragma once

#include "base/names.h"
#include "trace/format/rank_format_stacks.h"

/* A stack is the number of its innermost frame, counted from 1. */
#define NO_FRAME 0
/* Readers cut deeper stacks. Python's own limit is 1,000 unless it is raised. */
#define MAX_STACK_DEPTH 1024

/* Beside enum stack_flag: it is no sample, and the thread was there for all of that time. */
#define STACK_IS_EXACT 0x100U

struct frame {
    uint32_t caller;         /* a lower number, or NO_FRAME */
    uint32_t file, function; /* in `names` */
    int32_t line;            /* 0 if unknown */
};

struct stack_sample {
    int64_t start, end; /* the time that it stands for; it was taken at the end */
    uint32_t frame;
    int32_t thread;
    unsigned flags; /* enum stack_flag */
};

struct stacks {
    struct names names; /* printable */
    VEC(struct frame) frames;
    VEC(struct stack_sample) samples; /* by end */
};

/* A frame's place in the source. It borrows from its stacks. */
struct location {
    struct text file, function;
    int line; /* 0 if unknown */
};

static inline const struct frame *stacks_frame(const struct stacks *stacks, uint32_t frame)
{
    return &stacks->frames.items[frame - 1];
}

struct location stacks_location(const struct stacks *stacks, uint32_t frame);

/* The index of a file's or function's name, made printable. */
uint32_t stacks_intern(struct stacks *stacks, struct text name);

/* Returns the new frame. */
uint32_t stacks_add_frame(struct stacks *stacks, uint32_t caller, struct location location);

/* For stacks whose frames are all added this way, and so are distinct. `keys` starts empty. */
uint32_t stacks_find_or_add_frame(struct stacks *stacks, struct names *keys, struct frame frame);

/* The last sample of the rank's main thread in that time, native or not; or NULL. */
const struct stack_sample *stacks_of_main(const struct stacks *stacks, int64_t since, int64_t until,
                                          bool is_native);

/* Whether PyTorch's profiler names a call so: "train.py(12): main", "<built-in function sleep>". */
static inline bool stacks_is_python_call(struct text name)
{
    return text_has(name, "): ") || text_starts(name, "<built-in ");
}

/* Puts the samples in order. */
void stacks_finish(struct stacks *stacks);
void stacks_append_frames(struct stacks *stacks, const struct stacks *later);
void stacks_free(struct stacks *stacks);
