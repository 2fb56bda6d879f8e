/* Where a rank's threads were in its code: samples, or the Python calls of a profiler trace. */
#pragma once

#include "base/names.h"
#include "trace/format/rank_format_stacks.h"

/* A stack is the number of its innermost frame, counted from 1. */
#define NO_FRAME 0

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

/* The last sample of the rank's main thread within `span`, native or not; or NULL. */
const struct stack_sample *stacks_of_main(const struct stacks *stacks, int64_t since, int64_t until,
                                          bool is_native);

/* Puts the samples in order. */
void stacks_finish(struct stacks *stacks);
void stacks_append(struct stacks *stacks, const struct stacks *later);
void stacks_free(struct stacks *stacks);
