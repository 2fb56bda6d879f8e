/* Adds up totals by name and segment. A segment is a step or the time between two; or without
 * steps, the time from one call to the next. */
#pragma once

#include "trace/stretch.h"
#include "trace/summary.h"

/* The total that a name was last added to. Its next event mostly goes there too. */
struct latest_total {
    struct interval segment;
    size_t index;
};

struct name_totals { /* all zeroes is empty */
    VEC(struct name_total) open;
    int64_vec cuts;
    bool has_closed; /* then the segments before the first cut have been handed over */
    struct names keys;
    VEC(struct latest_total) latest; /* by name */
};

/* Needs the summary's steps and calls. `has_steps` is of the whole file. */
void name_totals_begin(struct name_totals *totals, const struct rank_summary *summary,
                       const struct stretch *stretch, bool has_steps);

struct latest_total name_totals_find(struct name_totals *totals, int64_t time, uint32_t name);

ALWAYS_INLINE void name_totals_add(struct name_totals *totals, struct name_total more)
{
    while (totals->latest.count <= more.name)
        VEC_PUSH(totals->latest, (struct latest_total){0});
    struct latest_total *latest = &totals->latest.items[more.name];
    if (more.time < latest->segment.start || more.time >= latest->segment.end)
        *latest = name_totals_find(totals, more.time, more.name);
    if (latest->index == totals->open.count) {
        VEC_PUSH(totals->open, more);
        return;
    }
    struct name_total *total = &totals->open.items[latest->index];
    total->duration = min64(total->duration + more.duration, MAX_DURATION);
    total->log_size += more.log_size;
    total->count += more.count;
    total->sized += more.sized;
}

ALWAYS_INLINE void name_totals_add_event(struct name_totals *totals, uint32_t name, float log_size,
                                         int64_t time, int64_t duration)
{
    name_totals_add(totals, (struct name_total){time, duration, log_size, name, 1, log_size > 0});
}

/* Moves the totals to the activity, but for those that the next stretch may add to. */
void name_totals_end(struct name_totals *totals, struct activity *activity,
                     const struct stretch *stretch);

void name_totals_free(struct name_totals *totals);
