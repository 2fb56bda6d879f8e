#include "collector/recorder/window.h"

#include <string.h>

#define CHANGES_KEPT 16384

void window_toggle(struct window *window, int64_t now)
{
    window->is_open = !window->is_open;
    window->opened = now;
}

void window_advance(struct window *window, int64_t now)
{
    const struct record_config *config = window->config;
    if (config->window_start_s >= 0 && !window->start_has_passed &&
        now - window->launched >= config->window_start_s * SECOND) {
        window->start_has_passed = window->is_open = true;
        window->opened = now;
    }
    if (config->window_duration_s && now - window->opened >= config->window_duration_s * SECOND)
        window->is_open = false;
}

void history_add(rank_history *history, struct detail_change detail_change)
{
    if (history->count == 2 * CHANGES_KEPT) {
        memcpy(history->items, history->items + CHANGES_KEPT, CHANGES_KEPT * sizeof detail_change);
        history->count = CHANGES_KEPT;
    }
    detail_change.time =
        history->count ? max64(detail_change.time, VEC_LAST(*history).time) : detail_change.time;
    VEC_PUSH(*history, detail_change);
}

struct detail_change history_at(const rank_history *history, int64_t time)
{
    size_t later = VEC_PARTITION(detail_change, *history, detail_change->time <= time);
    return history->items[later ? later - 1 : 0];
}
