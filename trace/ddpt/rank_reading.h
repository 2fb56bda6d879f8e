/* Reads one rank's records into a summary or a timeline. It can be finished into a copy at any
 * time, and then go on. */
#pragma once

#include "base/process.h"
#include "trace/ddpt/gpu_events.h"
#include "trace/ddpt/nccl_calls.h"
#include "trace/ddpt/nvtx_events.h"
#include "trace/ddpt/rank_life.h"
#include "trace/ddpt/stack_records.h"

/* What rank_pieces.c keeps from one piece to the next. */
struct piece_state {
    size_t size;              /* to send at; 0 sends none */
    size_t left;              /* the bytes that stayed at the last try */
    VEC(struct step) earlier; /* steps that have left, in which calls may yet turn up */
    bool cuts_at_calls;       /* it has, for lack of steps */
};

struct rank_reading { /* it must not move */
    struct rank_summary *summary;
    string_vec *warnings;
    struct rank_events events;
    struct rank_calls calls;
    struct rank_life life;
    struct nccl_join nccl;
    struct nccl_tally tally;
    struct gpu_events gpu;
    struct nvtx_events nvtx;
    struct stack_records stacks;
    struct piece_state pieces;
    struct names notes;
    char *process; /* its unique id, or NULL */
    int64_t next_part, wall_offset, open_span_name, last_host_reading, last_heartbeat;
    int64_t lost[LOSS_REASON_COUNT];
    size_t unknown_records;
    size_t later_heads; /* of parts, by their RECORD_CARRIED */
};

/* The summary has its source and needs. With a `timeline`, events go there and not to the summary.
 */
void rank_reading_begin(struct rank_reading *reading, struct rank_summary *summary,
                        const struct event_sink *timeline, string_vec *warnings);

/* Takes a part's first record. False if no part has named the rank yet, and this does not. */
bool rank_reading_take_part(struct rank_reading *reading, const struct record *identity,
                            const char *path);

/* Takes any other, and sends a piece when one is due. */
void rank_reading_take(struct rank_reading *reading, const struct record *record);

/* Notes that records are missing before the one of that time. */
void rank_reading_lose(struct rank_reading *reading, int64_t time);

/* Of the records that were lost or not understood so far. Finishing tells of them too. */
void rank_reading_warn_of_losses(const struct rank_reading *reading, string_vec *warnings);

/* Completes `summary` as if the file at `path` ended here. That is either the reading's own, which
 * ends it, or a copy of it. */
void rank_reading_finish(struct rank_reading *reading, struct rank_summary *summary,
                         const char *path, enum process_liveness liveness, string_vec *warnings);

void rank_reading_free(struct rank_reading *reading);
