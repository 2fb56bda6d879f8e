/* Reads one GPU's clock, temperature and throttle reasons each second. It runs in the recorder, on
 * a thread that nobody waits for. */
#pragma once

#include "trace/format/rank_format_gpu.h"

struct gpu_watch;

/* Takes a RECORD_GPU. NULL if no thread can be had. */
struct gpu_watch *gpu_watch_start(const struct record *gpu);

/* Hands over a new sample, with monotonic time, or a note on why there will be none. */
void gpu_watch_collect(struct gpu_watch *watch,
                       void (*accept)(void *context, struct record *record), void *context);

void gpu_watch_stop(struct gpu_watch *watch);
