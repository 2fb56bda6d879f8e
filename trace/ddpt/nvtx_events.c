#include "trace/ddpt/nvtx_events.h"

#include <inttypes.h>

#include "trace/format/rank_format_gpu.h"
#include "trace/json/json.h"

#define MAX_OPEN 4096

/* With an UNKNOWN end it is drawn as an instant. */
static void emit_range(struct nvtx_events *nvtx, const struct open_range *range, int64_t end,
                       bool completed)
{
    struct line thread = {.length = 0};
    struct trace_event event = rank_events_slice(
        "nvtx", range->start, end == UNKNOWN ? UNKNOWN : max64(end - range->start, 0));
    event.phase = end == UNKNOWN ? 'i' : 'X';
    event.name = text_of(range->name);
    event.args = completed ? (struct text){0} : text_of("{\"completed\":false}");
    /* Pushed ranges nest within their thread. Started ones may overlap anyhow. */
    event.thread = range->id > 0 ? rank_events_pick_track(nvtx->events, TRACKS_OF_RANGES, &event)
                                 : line_add(&thread, "NVTX %" PRId64, range->thread);
    rank_events_emit(nvtx->events, &event);
}

static void close_range(struct nvtx_events *nvtx, size_t index, int64_t end, bool completed)
{
    struct open_range *range = &nvtx->open.items[index];
    if (nvtx->events->for_timeline)
        emit_range(nvtx, range, end, completed);
    free(range->name);
    memmove(range, range + 1, (--nvtx->open.count - index) * sizeof *range);
}

void nvtx_events_take(struct nvtx_events *nvtx, const struct record *record)
{
    const int64_t *fields = record->fields;
    int64_t edge = fields[RANGE_EDGE], id = fields[RANGE_ID];
    for (size_t i = nvtx->open.count; edge != RANGE_MARK && i--;) {
        const struct open_range *range = &nvtx->open.items[i];
        if (range->id == id && (id > 0 || range->thread == fields[RANGE_THREAD])) {
            close_range(nvtx, i, edge == RANGE_ENDS ? record->time : UNKNOWN, edge == RANGE_ENDS);
            break;
        }
    }
    if (edge == RANGE_ENDS)
        return;
    if (nvtx->open.count == MAX_OPEN)
        close_range(nvtx, 0, UNKNOWN, false);
    size_t index = VEC_PUSH(
        nvtx->open,
        (struct open_range){id, fields[RANGE_THREAD], record->time,
                            json_escape((struct text){record->text, record->text_length})});
    if (edge != RANGE_BEGINS)
        close_range(nvtx, index, UNKNOWN, true);
}

void nvtx_events_finish(struct nvtx_events *nvtx)
{
    struct final_state *final = &nvtx->events->summary->final;
    /* Once a window has closed, the ends of its ranges are not recorded. */
    bool still_open = nvtx->events->detail == DETAIL_FULL;
    if (nvtx->open.count && still_open && VEC_LAST(nvtx->open).start > nvtx->events->detail_since)
        final->range = xstrdup(VEC_LAST(nvtx->open).name);
    for (size_t i = nvtx->open.count; nvtx->events->for_timeline && i--;) {
        const struct open_range *range = &nvtx->open.items[i];
        bool lasts = still_open && range->start > nvtx->events->detail_since;
        emit_range(nvtx, range, lasts ? final->time : UNKNOWN, false);
    }
}

void nvtx_events_free(struct nvtx_events *nvtx)
{
    VEC_EACH (range, nvtx->open)
        free(range->name);
    VEC_FREE(nvtx->open);
}
