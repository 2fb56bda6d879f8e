#include "merger/misfits.h"

#include "merger/nesting.h"

struct survey {
    struct names lane_keys;
    VEC(slice_vec) lanes;
};

static void note_slice(void *context, const struct placed *placed)
{
    struct survey *survey = context;
    if (placed->event->phase != 'X' || placed->end == placed->start)
        return;
    uint64_t key = event_lane_key(placed->event);
    size_t lane = names_intern(&survey->lane_keys, (struct text){(const char *)&key, sizeof key});
    if (lane == survey->lanes.count)
        VEC_PUSH(survey->lanes, (slice_vec){0});
    slice_vec *slices = &survey->lanes.items[lane];
    uint32_t order = (uint32_t)slices->count;
    VEC_PUSH(*slices, (struct slice){placed->start, placed->end, order, 0});
}

#define KEY(...) ((struct text){(const char *)(const int64_t[]){__VA_ARGS__}, 3 * sizeof(int64_t)})

static void add(struct misfits *misfits, struct text key, struct misfit misfit)
{
    if (names_intern(&misfits->keys, key) == misfits->list.count)
        VEC_PUSH(misfits->list, misfit);
}

static void study_lane(struct misfits *misfits, int64_t key, slice_vec *slices)
{
    bool comes_early = false;
    nesting_arrange(slices);
    VEC_EACH (slice, *slices) {
        bool is_inside = slice > slices->items && slice[-1].start == slice->start;
        comes_early = is_inside && (comes_early || slice[-1].order > slice->order);
        if (slice->extra_lane || comes_early)
            add(misfits, KEY(key, slice->start, slice->end),
                (struct misfit){slice->extra_lane, comes_early});
        if (slice->extra_lane)
            add(misfits, KEY(key, slice->start, UNKNOWN),
                (struct misfit){slice->extra_lane, false});
    }
}

bool misfits_find(struct misfits *misfits, const struct rank_plan *plan, struct error *error)
{
    struct survey survey = {0};
    struct rank_plan without_overlay = *plan;
    without_overlay.overlay = (struct overlay){0};
    bool read = rank_feed(&without_overlay, &(struct feed_sink){note_slice, NULL, &survey}, NULL,
                          NULL, error);
    VEC_EACH (slices, survey.lanes) {
        int64_t key;
        memcpy(&key, names_get(&survey.lane_keys, slices - survey.lanes.items).bytes, sizeof key);
        study_lane(misfits, key, slices);
        free(slices->items);
    }
    VEC_FREE(survey.lanes);
    names_free(&survey.lane_keys);
    return read;
}

struct misfit misfits_look_up(const struct misfits *misfits, uint64_t lane_key,
                              const struct placed *placed)
{
    char phase = placed->event->phase;
    size_t index = misfits->list.count && (phase == 'X' || phase_is_of_flow(phase))
                       ? names_find(&misfits->keys, KEY((int64_t)lane_key, placed->start,
                                                        phase == 'X' ? placed->end : UNKNOWN))
                       : NO_SUCH_NAME;
    return index == NO_SUCH_NAME ? (struct misfit){0} : misfits->list.items[index];
}

void misfits_free(struct misfits *misfits)
{
    names_free(&misfits->keys);
    VEC_FREE(misfits->list);
}
