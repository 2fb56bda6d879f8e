#include "trace/overlaps.h"

#include "base/names.h"
#include "base/tasks/sorter.h"
#include "trace/series.h"

#define MAX_KEPT 50000
#define RECENT_TRACKS 16
#define OF_A_FLOW INT64_MAX /* sorts after the slices with its start */

struct overlap_search {
    struct spill spill;
    /* By track, start and falling end. The last part is twice the event's place, plus 1 if the next
     * event is a flow that goes with it. Nearly all flows come so, and need no record then. */
    struct sorter *slices;
    struct sort_key latest; /* not yet among those */
    bool has_latest;
    struct names track_keys;
    struct {
        uint64_t key;
        size_t number; /* plus 1 */
    } recent[RECENT_TRACKS];
    struct sorter *found; /* by event */
};

static uint32_t track_of(struct overlap_search *search, const struct trace_event *event)
{
    uint64_t key = event_track_key(event);
    __auto_type recent = &search->recent[key % RECENT_TRACKS];
    if (recent->number == 0 || recent->key != key)
        recent->number =
            names_intern(&search->track_keys, (struct text){(const char *)&key, sizeof key}) + 1;
    recent->key = key;
    return (uint32_t)recent->number - 1;
}

static struct overlap_search *search_new(void)
{
    struct overlap_search *search = xcalloc(1, sizeof *search);
    search->spill = SPILL_UNUSED;
    search->slices = sorter_new(&search->spill, series_window_size() / 2);
    return search;
}

void overlap_finder_add(struct overlap_finder *finder, const struct trace_event *event)
{
    int64_t place = finder->events++;
    bool is_slice = event->phase == 'X';
    if (event->start == UNKNOWN ||
        (is_slice ? event->duration <= 0 : !phase_is_of_flow(event->phase)))
        return;
    struct overlap_search *search = finder->search = finder->search ? finder->search : search_new();
    struct sort_key *latest = &search->latest;
    uint32_t track = track_of(search, event);
    if (search->has_latest && !is_slice && latest->parts[2] == 2 * (place - 1) &&
        latest->group == track && latest->parts[0] == event->start) {
        latest->parts[2]++;
        return;
    }
    if (search->has_latest)
        sorter_add(search->slices, latest, (struct text){0});
    search->has_latest = true;
    *latest = (struct sort_key){
        track, {event->start, is_slice ? -(event->start + event->duration) : OF_A_FLOW, 2 * place}};
}

/* For each track of a thread, its own and then the extra ones: the ends of the open slices. */
typedef VEC(int64_vec) open_slices;

/* Returns the first in which it nests. */
static uint32_t take_track(open_slices *tracks, int64_t start, int64_t end)
{
    for (uint32_t track = 0;; track++) {
        if (track == tracks->count)
            VEC_PUSH(*tracks, (int64_vec){0});
        int64_vec *ends = &tracks->items[track];
        while (ends->count && VEC_LAST(*ends) <= start)
            ends->count--;
        if (ends->count == 0 || VEC_LAST(*ends) >= end) {
            VEC_PUSH(*ends, end);
            return track;
        }
    }
}

static void close_all(open_slices *tracks)
{
    VEC_EACH (ends, *tracks)
        free(ends->items);
    VEC_FREE(*tracks);
}

static void note(struct sorter *found, int64_t event, uint32_t extra_track, bool comes_early)
{
    if (extra_track || comes_early)
        sorter_add(found, &(struct sort_key){0, {event, extra_track, comes_early}},
                   (struct text){0});
}

static void find_overlaps(struct sorter *slices, struct sorter *found)
{
    open_slices tracks = {0};
    struct sort_key last = {0, {UNKNOWN}};
    uint32_t track_of_flows = 0;
    bool comes_early = false;
    for (const struct sorted_record *record; (record = sorter_next(slices)); last = record->key) {
        const int64_t *parts = record->key.parts;
        if (record->key.group != last.group)
            close_all(&tracks);
        bool has_same_start = record->key.group == last.group && parts[0] == last.parts[0];
        bool is_slice = parts[1] != OF_A_FLOW;
        track_of_flows = has_same_start ? track_of_flows : 0;
        uint32_t track = is_slice ? take_track(&tracks, parts[0], -parts[1]) : track_of_flows;
        track_of_flows = track_of_flows ? track_of_flows : track;
        comes_early = is_slice && has_same_start && (comes_early || last.parts[2] > parts[2]);
        note(found, parts[2] / 2, track, comes_early);
        if (parts[2] % 2)
            note(found, parts[2] / 2 + 1, track, false);
    }
    close_all(&tracks);
}

bool overlap_finder_next(struct overlap_finder *finder, struct overlap *overlap)
{
    struct overlap_search *search = finder->search;
    if (!search)
        return false;
    if (!search->found) {
        search->found = sorter_new(&search->spill, series_window_size() / 16);
        sorter_add(search->slices, &search->latest, (struct text){0});
        find_overlaps(search->slices, search->found);
        sorter_free(search->slices);
    }
    const struct sorted_record *record = sorter_next(search->found);
    if (record)
        *overlap = (struct overlap){record->key.parts[0], (uint32_t)record->key.parts[1],
                                    record->key.parts[2]};
    return record != NULL;
}

void overlap_finder_free(struct overlap_finder *finder)
{
    struct overlap_search *search = finder->search;
    if (search) {
        sorter_free(search->found ? search->found : search->slices);
        spill_close(&search->spill);
        names_free(&search->track_keys);
        free(search);
    }
    *finder = (struct overlap_finder){0};
}

struct overlaps overlap_finder_finish(struct overlap_finder *finder)
{
    struct overlaps overlaps = {.is_known = true};
    size_t most = (size_t)min64(MAX_KEPT, 64 + finder->events / 16);
    for (struct overlap next; overlaps.is_known && overlap_finder_next(finder, &next);) {
        VEC_PUSH(overlaps.list, next);
        if (overlaps.list.count > most)
            overlaps_free(&overlaps);
    }
    overlap_finder_free(finder);
    return overlaps;
}

void overlaps_free(struct overlaps *overlaps)
{
    VEC_FREE(overlaps->list);
    overlaps->is_known = false;
}
