/* Pairs the edges of NVTX ranges into trace events. */
#pragma once

#include "trace/ddpt/rank_events.h"

struct open_range {
    int64_t id, thread, start;
    char *name; /* as the contents of a JSON string */
};

struct nvtx_events { /* set `events`; the rest starts as zeroes */
    struct rank_events *events;
    VEC(struct open_range) open; /* oldest first */
};

/* Takes a RECORD_RANGE. */
void nvtx_events_take(struct nvtx_events *nvtx, const struct record *record);

/* Tells of the ranges that are open, and leaves them so. */
void nvtx_events_finish(struct nvtx_events *nvtx);
void nvtx_events_free(struct nvtx_events *nvtx);
