/* Draws stack samples in a timeline: a frame that stays from sample to sample is one slice. */
#pragma once

#include "trace/ddpt/rank_events.h"

struct open_frame {
    uint32_t frame;
    int64_t start;
};
typedef VEC(struct open_frame) open_frame_vec; /* outermost first */

struct sampled_thread {
    int32_t id;
    unsigned flags;
    int64_t end; /* of its last sample */
    open_frame_vec open;
};

struct stack_slices { /* starts as zeroes */
    struct names thread_ids;
    VEC(struct sampled_thread) threads;
    open_frame_vec shown; /* scratch */
    int_vec owners;       /* by frame, less one: its enum code_owner, or -1 for our own hook */
};

void stack_slices_add(struct stack_slices *slices, struct rank_events *events,
                      const struct stack_sample *sample);

/* Ends the slices that are open, and frees all. */
void stack_slices_finish(struct stack_slices *slices, struct rank_events *events);
