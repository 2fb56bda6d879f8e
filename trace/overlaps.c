#include "trace/overlaps.h"

void overlap_finder_add(struct overlap_finder *finder, const struct trace_event *event)
{
    if (event->phase != 'X' || event->start == UNKNOWN || event->duration <= 0)
        return;
    uint64_t key = event_track_key(event);
    if (!finder->latest || key != finder->latest_key) {
        size_t track =
            names_intern(&finder->track_keys, (struct text){(const char *)&key, sizeof key});
        if (track >= finder->tracks.count)
            VEC_PUSH(finder->tracks, (slice_vec){0});
        finder->latest = &finder->tracks.items[track];
        finder->latest_key = key;
    }
    uint32_t order = (uint32_t)finder->latest->count;
    VEC_PUSH(*finder->latest,
             (struct slice){event->start, event->start + event->duration, order, 0});
}

#define KEY(...) ((struct text){(const char *)(const int64_t[]){__VA_ARGS__}, 3 * sizeof(int64_t)})

static void add(struct overlaps *overlaps, struct text key, struct overlap overlap)
{
    if (names_intern(&overlaps->keys, key) == overlaps->list.count)
        VEC_PUSH(overlaps->list, overlap);
}

static void find_in_track(struct overlaps *overlaps, int64_t key, slice_vec *slices)
{
    bool comes_early = false;
    nesting_arrange(slices);
    VEC_EACH (slice, *slices) {
        bool is_inside = slice > slices->items && slice[-1].start == slice->start;
        comes_early = is_inside && (comes_early || slice[-1].order > slice->order);
        if (slice->extra_track || comes_early)
            add(overlaps, KEY(key, slice->start, slice->end),
                (struct overlap){slice->extra_track, comes_early});
        if (slice->extra_track)
            add(overlaps, KEY(key, slice->start, UNKNOWN),
                (struct overlap){slice->extra_track, false});
    }
}

struct overlaps overlap_finder_finish(struct overlap_finder *finder)
{
    struct overlaps overlaps = {.is_known = true};
    VEC_EACH (slices, finder->tracks) {
        int64_t key;
        memcpy(&key, names_get(&finder->track_keys, slices - finder->tracks.items).bytes,
               sizeof key);
        find_in_track(&overlaps, key, slices);
        free(slices->items);
    }
    VEC_FREE(finder->tracks);
    names_free(&finder->track_keys);
    return overlaps;
}

struct overlap overlaps_look_up(const struct overlaps *overlaps, uint64_t track_key,
                                const struct trace_event *event)
{
    bool is_slice = event->phase == 'X' && event->duration > 0;
    if (overlaps->list.count == 0 || event->start == UNKNOWN ||
        (!is_slice && !phase_is_of_flow(event->phase)))
        return (struct overlap){0};
    size_t index =
        names_find(&overlaps->keys, KEY((int64_t)track_key, event->start,
                                        is_slice ? event->start + event->duration : UNKNOWN));
    return index == NO_SUCH_NAME ? (struct overlap){0} : overlaps->list.items[index];
}

void overlaps_free(struct overlaps *overlaps)
{
    names_free(&overlaps->keys);
    VEC_FREE(overlaps->list);
    overlaps->is_known = false;
}
