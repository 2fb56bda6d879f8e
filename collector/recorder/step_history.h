/* Sums up every step of a recording, in bounded space, for the time when its records are gone. */
#pragma once

#include "base/intervals.h"
#include "trace/format/period.h"

/* Periods that nothing is added to any more. */
struct history_block {
    octet_vec chunk;
    int64_t first, last; /* positions */
};

struct step_history { /* set the first; the rest starts as zeroes */
    size_t share;     /* the bytes that the blocks may take */
    bool has_steps;
    VEC(struct history_block) blocks;
    size_t size;
    period_vec recent;     /* which late records, such as CUPTI's, can still reach */
    struct period current; /* the step that has not ended */
    /* The last times in calls, which may overlap: on the host, and on the GPU. */
    interval_set counted[2];
    bool uses_nccl, skips_kernels;
    int64_t last_kernel_end;
};

/* Takes any event. `entry` is that of a RECORD_EXIT, or NULL. */
void step_history_take(struct step_history *history, const struct record *record,
                       const struct record *entry);

/* Appends the whole history as chunks. */
void step_history_pack(const struct step_history *history, octet_vec *out);

void step_history_free(struct step_history *history);
