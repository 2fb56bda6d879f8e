#include "merger/timeline/perfetto_flows.h"

#include "base/numbers.h"
#include "merger/timeline/perfetto_fields.h"
#include "merger/timeline/protobuf.h"

#define LOOK_BACK 256

static void bind(struct flow_point *point, const slice_vec *slices)
{
    size_t begun =
        VEC_PARTITION(slice, *slices, slice->start < point->time + !point->binds_to_next);
    const struct slice *found =
        point->binds_to_next && begun < slices->count ? &slices->items[begun] : NULL;
    for (size_t i = begun; !point->binds_to_next && !found && i-- && i + LOOK_BACK > begun;)
        found = slices->items[i].end >= point->time ? &slices->items[i] : NULL;
    point->slice = found ? found->order : NO_SLICE;
    point->slice_start = found ? found->start : 0;
}

static int by_flow_and_time(const void *a, const void *b)
{
    const struct flow_point *left = a, *right = b;
    return left->flow != right->flow ? COMPARE(left->flow, right->flow)
                                     : COMPARE(left->time, right->time);
}

static int by_slice(const void *a, const void *b)
{
    return COMPARE(((const struct flow_end *)a)->slice, ((const struct flow_end *)b)->slice);
}

void flows_resolve(struct flows *flows, const slice_vec *tracks, const struct id_range *ids)
{
    const struct flow_point *tail = NULL;
    int64_t arrows = 0;
    VEC_SORT(flows->points, by_flow_and_time);
    VEC_EACH (point, flows->points) {
        if (point->slice == NO_SLICE)
            bind(point, &tracks[point->track]);
        if (point->slice == NO_SLICE)
            continue;
        if (point->phase != 's' && tail && tail->flow == point->flow &&
            tail->slice_start < point->slice_start) {
            int64_t id = id_range_at(ids, arrows++);
            VEC_PUSH(flows->ends, (struct flow_end){id, tail->slice, false});
            VEC_PUSH(flows->ends, (struct flow_end){id, point->slice, true});
        }
        tail = point->phase == 'f' ? tail : point;
    }
    VEC_FREE(flows->points);
    VEC_SORT(flows->ends, by_slice);
}

void flows_write(const struct flows *flows, byte_vec *out, uint32_t slice)
{
    size_t at = VEC_PARTITION(end, flows->ends, end->slice < slice);
    for (; at < flows->ends.count && flows->ends.items[at].slice == slice; at++)
        proto_fixed(out, flows->ends.items[at].is_head ? EVENT_FLOW_END : EVENT_FLOW,
                    flows->ends.items[at].id);
}
