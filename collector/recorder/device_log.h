/* Prepares CUPTI's records for the file: numbers the kernels' names, gives each communication
 * kernel its launch call, and at light detail sums the other kernels up. */
#pragma once

#include "base/intervals.h"
#include "base/names.h"
#include "collector/recorder/rank_writer.h"
#include "collector/recorder/window.h"
#include "trace/format/rank_format_gpu.h"

struct launch_call {
    int64_t time;
    uint32_t correlation, thread;
};

struct device_log { /* set the first three; the rest starts as zeroes */
    struct rank_writer *writer;
    const rank_history *history;
    const struct comm_patterns *comm_kernels;
    struct names names, shapes;
    VEC(bool) communicates;       /* by name */
    struct launch_call *launches; /* the recent ones, by correlation */
    VEC(struct record) waiting;   /* kernels and copies that came before their launch */
    size_t waiting_overdue;       /* how many of them were there at the last summary */
    struct names total_keys;
    VEC(struct record) totals; /* by key */
    interval_set busy;
};

/* False if the record is of no kind that it deals with. */
bool device_log_take(struct device_log *log, struct record *record);

/* Writes the totals so far. Call about once a second. */
void device_log_write_totals(struct device_log *log);

/* Writes all that is left. */
void device_log_close(struct device_log *log);
