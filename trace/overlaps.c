#include "trace/overlaps.h"

void slice_survey_add(struct slice_survey *survey, const struct trace_event *event)
{
    if (event->phase != 'X' || event->start == UNKNOWN || event->duration <= 0)
        return;
    uint64_t key = event_lane_key(event);
    if (!survey->latest || key != survey->latest_key) {
        size_t lane =
            names_intern(&survey->lane_keys, (struct text){(const char *)&key, sizeof key});
        if (lane >= survey->lanes.count)
            VEC_PUSH(survey->lanes, (slice_vec){0});
        survey->latest = &survey->lanes.items[lane];
        survey->latest_key = key;
    }
    uint32_t order = (uint32_t)survey->latest->count;
    VEC_PUSH(*survey->latest,
             (struct slice){event->start, event->start + event->duration, order, 0});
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

struct misfits slice_survey_finish(struct slice_survey *survey)
{
    struct misfits misfits = {.is_known = true};
    VEC_EACH (slices, survey->lanes) {
        int64_t key;
        memcpy(&key, names_get(&survey->lane_keys, slices - survey->lanes.items).bytes, sizeof key);
        study_lane(&misfits, key, slices);
        free(slices->items);
    }
    VEC_FREE(survey->lanes);
    names_free(&survey->lane_keys);
    return misfits;
}

struct misfit misfits_look_up(const struct misfits *misfits, uint64_t lane_key,
                              const struct trace_event *event)
{
    bool is_slice = event->phase == 'X' && event->duration > 0;
    if (misfits->list.count == 0 || event->start == UNKNOWN ||
        (!is_slice && !phase_is_of_flow(event->phase)))
        return (struct misfit){0};
    size_t index =
        names_find(&misfits->keys, KEY((int64_t)lane_key, event->start,
                                       is_slice ? event->start + event->duration : UNKNOWN));
    return index == NO_SUCH_NAME ? (struct misfit){0} : misfits->list.items[index];
}

void misfits_pack(struct pack *pack, struct misfits *misfits)
{
    pack_names(pack, &misfits->keys);
    PACK_VEC(pack, misfits->list);
}

void misfits_free(struct misfits *misfits)
{
    names_free(&misfits->keys);
    VEC_FREE(misfits->list);
    misfits->is_known = false;
}
