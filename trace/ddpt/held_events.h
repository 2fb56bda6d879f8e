/* The events that a summary is yet to be given, kept small. They wait here until all else of their
 * time has come, since a kernel is recorded long after its launch, and a step after its parts. */
#pragma once

#include "trace/summary.h"

struct held_event {
    int64_t start, duration;
    uint64_t track; /* of a total: its count */
    int64_t value;  /* a correlation or time off the CPU; of a total: its step */
    uint32_t name;
    float log_size;
    enum event_role role; /* of a total: that of what it sums up */
    bool is_total;
};

struct held_events { /* all zeroes is empty */
    VEC(struct held_event) list;
    struct names names;
    bool has_kernels;     /* or has had */
    int64_t first_launch; /* the correlation of the first that was given; or 0 */
};

/* The event's `name_memo`, if it has one, is for this table. */
void held_events_add(struct held_events *held, const struct trace_event *event);

/* The kernels or copies of one name in a step. The event's duration is their sum. */
void held_events_add_total(struct held_events *held, const struct trace_event *event,
                           int64_t count);

/* When the host launched the latest work that the device has finished; or UNKNOWN. */
int64_t held_events_device_progress(const struct held_events *held);

/* The start of the first event of the host that `time` lies inside; otherwise `time`. */
int64_t held_events_crossing(const struct held_events *held, int64_t time);

/* Gives the summary, and forgets, all that the host did or launched before `time`, and the totals
 * of the summary's steps, which must be in order. A span that goes on is split. */
void held_events_give_before(struct held_events *held, struct rank_summary *summary, int64_t time);

/* Gives the summary all of them, and keeps them. */
void held_events_give(const struct held_events *held, struct rank_summary *summary);

/* Forgets the totals that were recorded before `time`, and found no step. */
void held_events_forget_totals(struct held_events *held, int64_t time);

void held_events_free(struct held_events *held);
