/* A slice is two packets in Perfetto's format, which the viewer pairs by their order in time. So
 * slices are sorted, outermost first, and then written with the arrows that end on them. */
#pragma once

#include "base/tasks/sorter.h"
#include "merger/timeline/perfetto_packets.h"

/* For a time whose slice is not known: the first that starts from then on, or the innermost. */
#define NEXT_SLICE (-1)
#define ENCLOSING_SLICE (-2)

struct slice_place {
    size_t track;
    int64_t start, end;
    int64_t order; /* tells slices apart, from 0; or one of the above, and then there is no end */
};

/* `slices` is a sorter that holds nothing else. `fields` are those of a TrackEvent. */
void slices_add(struct sorter *slices, const struct slice_place *place, struct text fields);
void slices_add_arrow_end(struct sorter *slices, const struct slice_place *place, int64_t id,
                          bool is_head);

/* Those that overlap others in part go to extra tracks, which it describes. */
void slices_write(struct sorter *slices, struct sequence *sequence);
