/* Makes the device's part of an activity from its kernels and their launches. */
#pragma once

#include "trace/gpu_clock.h"
#include "trace/host_spans.h"
#include "trace/launch_queue.h"

struct cut_kernel {
    int64_t start, claimed_end, end;
    uint32_t track;
};

struct device_work {
    struct launches launches;
    interval_set lead_ups; /* to the launches that are guessed, in any order */
    interval_set syncs;    /* the host waits for all of the device */

    /* Of the whole file. */
    int64_vec track_work; /* by track: how long its kernels ran */
    VEC(struct cut_kernel) overruns;
    struct gpu_clock_evidence evidence;
    struct gpu_clock clock;
    bool has_clock, has_device_calls;
    struct launch_queue queue;
};

void device_work_init(struct device_work *work);

/* As overruns_cut, but the warning comes apart. That returns whether any was cut. */
void device_work_cut_overruns(struct device_work *work, struct rank_summary *summary,
                              const struct stretch *stretch);
bool device_work_warn_of_overruns(const struct device_work *work, const char *path,
                                  string_vec *warnings);

/* Ties kernels to their launches, and puts the host and the GPU on one clock. A survey that finds
 * no clock yet only gathers the evidence. Needs the summary's compute finished. */
void device_work_tie(struct device_work *work, struct rank_summary *summary,
                     const struct stretch *stretch, struct host_spans *host);

/* Fits the clock to the evidence, unless that is done. */
void device_work_fit_clock(struct device_work *work);

/* Makes the work and the waits, and empties what holds for one stretch only. Copies that block are
 * added to `host`. `totals` may be NULL. */
void device_work_sum(struct device_work *work, struct rank_summary *summary,
                     const struct stretch *stretch, struct host_spans *host,
                     struct name_totals *totals);

void device_work_free(struct device_work *work);
