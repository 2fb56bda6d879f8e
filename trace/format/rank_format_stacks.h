/* The fields of the rank file's records of stacks. The rules of rank_format.h hold. */
#pragma once

#include "trace/format/rank_format.h"

/* Ids count from 1 without gaps, each kind by itself. */
enum {
    FUNCTION_ID,
    FUNCTION_IS_NATIVE,
    FUNCTION_FIELDS
};
/* Frames form a tree, so a stack is the id of its innermost frame. */
enum {
    FRAME_ID,
    FRAME_CALLER, /* a lower id, or 0 in the outermost frame */
    FRAME_FUNCTION,
    FRAME_LINE, /* 0 if unknown */
    FRAME_FIELDS
};
enum {
    STACK_FRAME,
    STACK_THREAD, /* the kernel's id */
    STACK_FLAGS,
    STACK_PERIOD, /* the microseconds that the sample stands for, up to its time */
    STACK_FIELDS
};

enum stack_flag {
    STACK_IS_MAIN = 1,   /* the first thread of its process */
    STACK_OF_WORKER = 2, /* in a process that the rank started, such as a data loader's */
    STACK_HOLDS_GIL = 4,
    STACK_IS_NATIVE = 8, /* taken only when the rank seems stuck, and stands for no time */
    STACK_RECORDED_FLAGS = 15
};
