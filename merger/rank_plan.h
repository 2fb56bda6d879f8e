/* All that it takes to write one rank's part of a timeline, on any thread or process. */
#pragma once

#include "base/gzip.h"
#include "merger/clock_map.h"
#include "merger/id_range.h"
#include "trace/digest_pack.h"

struct rank_plan {
    int rank, world_size;
    char *host; /* may be NULL */
    source_vec sources;
    clock_map clock;
    int64_t origin; /* viewers lose precision on large times, so the trace starts at 0 */
    struct interval wanted;
    struct id_range lanes, flows;
    bool gzip;
};

void rank_plan_pack(struct pack *pack, struct rank_plan *plan);
void rank_plan_free(struct rank_plan *plan);

/* What comes before the bytes in each parcel of the result. Returns `is_well`, as packed. */
bool rank_piece_pack(struct pack *pack, struct gzip_sum *sum, string_vec *warnings, bool is_well,
                     struct error *error);
