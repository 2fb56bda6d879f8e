#include "merger/clock_map.h"

#include <math.h>

#include "base/numbers.h"

/* A steeper line is a stepped clock, which must not be extrapolated beyond the last knot. */
#define MAX_EXTRAPOLATED_SLOPE 0.01

/* `local` says which of the two clocks `time` is on. */
static int64_t knot_time(const struct knot *knot, bool local)
{
    return local ? knot->time : knot->time - knot->offset;
}

static int64_t offset_at(const clock_map *map, int64_t time, bool local)
{
    if (map->count < 2)
        return map->count ? map->items[0].offset : 0;
    size_t next = VEC_PARTITION(knot, *map, knot_time(knot, local) < time);
    next = (size_t)min64(max64((int64_t)next, 1), (int64_t)map->count - 1);
    const struct knot *from = &map->items[next - 1], *to = &map->items[next];
    int64_t begin = knot_time(from, local), end = knot_time(to, local);
    /* Beyond the ends, the mean drift is a steadier guide than the last short line. */
    double slope = end > begin ? (double)(to->offset - from->offset) / (double)(end - begin) : 0;
    if (time < begin || time > end) {
        double mean = clock_drift(map);
        slope = fabs(mean) < fabs(slope) ? mean : slope;
        slope = fabs(slope) > MAX_EXTRAPOLATED_SLOPE ? 0 : slope;
        from = time > end ? to : from;
    }
    return from->offset + llround(slope * (double)(time - knot_time(from, local)));
}

int64_t clock_to_common(const clock_map *map, int64_t local)
{
    return local - offset_at(map, local, true);
}

int64_t clock_to_local(const clock_map *map, int64_t common)
{
    return common + offset_at(map, common, false);
}

double clock_drift(const clock_map *map)
{
    if (map->count < 2)
        return 0;
    int64_t span = knot_time(&VEC_LAST(*map), false) - knot_time(map->items, false);
    return span > 0 ? (double)(VEC_LAST(*map).offset - map->items[0].offset) / (double)span : 0;
}

int64_t clock_jump(const clock_map *map)
{
    int64_t greatest = 0;
    for (size_t i = 1; i < map->count; i++) {
        int64_t change = abs64(map->items[i].offset - map->items[i - 1].offset);
        double time = (double)(map->items[i].time - map->items[i - 1].time);
        greatest =
            (double)change > MAX_EXTRAPOLATED_SLOPE * time ? max64(greatest, change) : greatest;
    }
    return greatest;
}
