#include "merger/timeline/perfetto_flows.h"

void flows_add_point(struct sorter *points, int64_t flow, const struct flow_point *point)
{
    sorter_add(points, &(struct sort_key){0, {flow, point->place.start}},
               (struct text){(const char *)point, sizeof *point});
}

/* Where the slice that the point belongs to may start. */
static struct interval slice_starts(const struct slice_place *place)
{
    return (struct interval){place->order == ENCLOSING_SLICE ? INT64_MIN : place->start,
                             place->order == NEXT_SLICE ? INT64_MAX : place->start};
}

void flows_make_arrows(struct sorter *points, struct sorter *slices, const struct id_range *ids)
{
    struct flow_point tail = {0}, point;
    int64_t flow_of_tail = -1, arrows = 0;
    for (const struct sorted_record *record; (record = sorter_next(points));) {
        memcpy(&point, record->bytes.bytes, sizeof point);
        if (point.phase != 's' && flow_of_tail == record->key.parts[0] &&
            slice_starts(&tail.place).start < slice_starts(&point.place).end) {
            int64_t id = id_range_at(ids, arrows++);
            slices_add_arrow_end(slices, &tail.place, id, false);
            slices_add_arrow_end(slices, &point.place, id, true);
        }
        if (point.phase != 'f') {
            tail = point;
            flow_of_tail = record->key.parts[0];
        }
    }
}
