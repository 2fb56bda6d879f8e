/* Reads a rank file's functions, frames and stack samples. */
#pragma once

#include "trace/ddpt/rank_events.h"

struct stack_records { /* set `events`; the rest starts as zeroes */
    struct rank_events *events;
    struct names function_ids, frame_ids; /* the file's, in the order in which they were defined */
    VEC(struct frame) functions;          /* only `file` and `function` are set */
    VEC(uint32_t) frames;                 /* in the summary's stacks */
    size_t undefined;                     /* records that name a lost definition */
};

/* False for a record of another kind. */
bool stack_records_take(struct stack_records *records, const struct record *record);
void stack_records_finish(struct stack_records *records, string_vec *warnings);
