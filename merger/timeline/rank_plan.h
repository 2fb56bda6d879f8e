/* Everything needed to write one part of a timeline, on any thread or process: a rank's own
 * events, or its overlay. */
#pragma once

#include "base/gzip.h"
#include "base/tasks/sorter.h"
#include "base/tasks/thread_pool.h"
#include "merger/clock_map.h"
#include "merger/timeline/id_range.h"
#include "merger/timeline/overlay.h"
#include "trace/load/layouts.h"

enum timeline_detail {
    SHOW_COLLECTIVES,
    SHOW_GPU,
    SHOW_ALL,
};

#define NO_OVERLAY SIZE_MAX

struct rank_plan {
    int rank, world_size;
    char *host; /* may be NULL */
    source_vec sources;
    clock_map clock;
    int64_t origin; /* viewers lose precision on large times, so the trace starts at 0 */
    struct interval wanted;
    struct id_range tracks, flows;
    enum timeline_detail detail;
    size_t overlay; /* a rank index, in a plan that has no sources; or NO_OVERLAY */
    bool gzip;
};

void rank_plan_pack(struct pack *pack, struct rank_plan *plan);
void rank_plan_free(struct rank_plan *plan);

/* The header of each message of the result. The bytes of a piece follow it. Returns `ok`, as
 * packed. */
bool rank_piece_pack(struct pack *pack, struct gzip_sum *sum, string_vec *warnings, bool ok,
                     struct error *error);

/* A writer's output, which is sent on in pieces. Set the first three; the rest starts as zeroes. */
struct rank_output {
    struct result_queue *results;
    bool gzip;
    size_t skipped; /* of its very first bytes */
    byte_vec bytes, deflated;
    string_vec warnings;
    bool is_cancelled;
};

/* Each piece is deflated on its own. Smaller ones compress worse, and larger ones fall out of the
 * cache. */
#define PIECE_SIZE (1 << 20)

/* Sends and empties the warnings and the bytes. `failure` may be NULL. */
void rank_output_send(struct rank_output *output, struct error *failure);

/* Call wherever a piece may end. */
static inline void rank_output_settle(struct rank_output *output)
{
    if (output->bytes.count >= PIECE_SIZE)
        rank_output_send(output, NULL);
}

void rank_output_free(struct rank_output *output);

/* For what a writer cannot send as it comes. */
struct sorter *rank_sorter_new(struct result_queue *results);
