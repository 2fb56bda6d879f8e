/* When a window of time or by signal is open, and what detail each moment of a rank had. */
#pragma once

#include "base/numbers.h"
#include "collector/config/config.h"

/* The launcher's own. Starts as zeroes, but for `config` and `launched`. Times are monotonic. */
struct window {
    const struct record_config *config;
    int64_t launched, opened;
    bool is_open, start_has_passed;
};

void window_toggle(struct window *window, int64_t now);
void window_advance(struct window *window, int64_t now);

struct detail_change {
    int64_t time, step;
    enum detail detail;
};

/* A rank's recent past. CUPTI's records come seconds late, and are judged by when they happened. */
typedef VEC(struct detail_change) rank_history;

/* From `time` on, that step and detail hold. */
void history_add(rank_history *history, struct detail_change detail_change);

/* The history must not be empty. */
struct detail_change history_at(const rank_history *history, int64_t time);
