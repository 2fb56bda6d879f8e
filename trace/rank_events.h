/* Turns what a rank file records into trace events, on lanes where slices nest. */
#pragma once

#include "trace/digest.h"

struct rank_events { /* set `sink` and `for_viewer`; the rest starts as zeroes */
    struct event_sink sink;
    bool for_viewer;
    int64_vec overlap_lanes; /* when each lane of non-blocking calls becomes free */
};

void rank_events_instant(struct rank_events *events, const char *name, int64_t time,
                         struct text args);

/* Takes a RECORD_SPAN or RECORD_STEP. False if this version cannot interpret it. */
bool rank_events_span(struct rank_events *events, const struct record *record);

/* Calls must come in the order of their ends. */
void rank_events_call(struct rank_events *events, const struct call *call, const char *backend,
                      const struct group *group, const struct record *entry, bool completed);

void rank_events_free(struct rank_events *events);
