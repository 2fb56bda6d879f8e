/* A rank file's groups, and its collectives on the host. */
#pragma once

#include "base/names.h"
#include "trace/ddpt/rank_messages.h"

struct rank_calls { /* set `events`; the rest starts as zeroes */
    struct rank_events *events;
    struct names ids, communicators;
    VEC(struct recorded_group) groups; /* by index in `ids` */
    VEC(struct record) entries;        /* of calls that are not yet left, oldest first */
    struct rank_messages messages;
    int64_t gpu_idle_at; /* the last RECORD_GPU_IDLE */
    int64_t last_exit;
    size_t orphans, failed;
    bool has_several_members; /* of one communicator */
};

/* False if the record is of no kind that it deals with. */
bool rank_calls_take(struct rank_calls *calls, const struct record *record);

/* NULL if the file has not defined it. */
const struct recorded_group *rank_calls_group(const struct rank_calls *calls, int64_t id);

/* Adds when each call was entered that is not yet left. */
void rank_calls_list_open(const struct rank_calls *calls, int64_vec *times);

/* When the last call that blocks, and is not yet left, began to; or UNKNOWN. */
int64_t rank_calls_blocked_since(const struct rank_calls *calls);

/* Adds the open calls to the summary. It changes only counts, so a shallow copy will do. */
void rank_calls_finish(struct rank_calls *calls, string_vec *warnings);
void rank_calls_free(struct rank_calls *calls);
