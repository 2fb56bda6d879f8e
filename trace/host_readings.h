/* A rank's readings of the kernel's counters, and what they rose by in a span of time. */
#pragma once

#include "base/intervals.h"
#include "trace/format/rank_format_host.h"

struct host_reading {
    int64_t time;
    int64_t values[HOST_FIELDS]; /* as in the file */
};

typedef VEC(struct host_reading) host_reading_vec; /* by time */

void host_readings_add(host_reading_vec *readings, const struct record *record);

/* Between two readings a counter is taken to rise evenly. Times are nanoseconds. NAN if the counter
 * is not known anywhere in the span. */
double host_readings_rise(const host_reading_vec *readings, enum host_counter counter,
                          struct interval span);
