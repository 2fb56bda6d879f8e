#include "collector/recorder/window.h"

#include <string.h>

#define MOMENTS_KEPT 16384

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

void history_add(rank_history *history, struct moment moment)
{
    if (history->count == 2 * MOMENTS_KEPT) {
        memcpy(history->items, history->items + MOMENTS_KEPT, MOMENTS_KEPT * sizeof moment);
        history->count = MOMENTS_KEPT;
    }
    moment.time = history->count ? max64(moment.time, VEC_LAST(*history).time) : moment.time;
    VEC_PUSH(*history, moment);
}

struct moment history_at(const rank_history *history, int64_t time)
{
    size_t later = VEC_PARTITION(moment, *history, moment->time <= time);
    return history->items[later ? later - 1 : 0];
}
