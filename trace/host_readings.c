#include "trace/host_readings.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

void host_readings_add(host_reading_vec *readings, const struct record *record)
{
    if (readings->count && record->time <= VEC_LAST(*readings).time)
        return;
    struct host_reading *reading = VEC_ADD(*readings);
    reading->time = record->time;
    for (size_t i = 0; i < HOST_FIELDS; i++)
        reading->values[i] = i < record->field_count ? record->fields[i] : -1;
}

double host_readings_rise(const host_reading_vec *readings, enum host_counter counter,
                          struct interval span)
{
    double rise = NAN;
    size_t next =
        (size_t)max64((int64_t)VEC_PARTITION(reading, *readings, reading->time <= span.start), 1);
    for (; next < readings->count && readings->items[next - 1].time < span.end; next++) {
        const struct host_reading *before = &readings->items[next - 1], *after = before + 1;
        int64_t shared = min64(after->time, span.end) - max64(before->time, span.start);
        if (shared <= 0 || before->values[counter] < 0 ||
            after->values[counter] < before->values[counter])
            continue;
        rise =
            (isnan(rise) ? 0 : rise) + (double)(after->values[counter] - before->values[counter]) *
                                           (double)shared / (double)(after->time - before->time);
    }
    return counter <= HOST_IO_WAIT ? rise * MICROSECOND : rise;
}
