/* Reads a rank file's functions, frames and stack samples. */
#pragma once

#include "trace/ddpt/stack_slices.h"

struct stack_records { /* set `events`; the rest starts as zeroes */
    struct rank_events *events;
    struct names function_ids, frame_ids; /* the file's, in the order in which they were defined */
    VEC(struct frame) functions;          /* only `file` and `function` are set */
    VEC(uint32_t) frames;                 /* in the summary's stacks */
    int_vec depths;                       /* by the summary's frames, where these added them */
    struct stack_slices slices;           /* for a timeline */
    size_t undefined;                     /* records that name a lost definition */
};

/* False for a record of another kind. */
bool stack_records_take(struct stack_records *records, const struct record *record);
void stack_records_finish(struct stack_records *records, string_vec *warnings);
void stack_records_free(struct stack_records *records);
