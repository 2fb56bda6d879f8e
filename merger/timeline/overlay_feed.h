/* Turns an overlay into the events of a process "waits". */
#pragma once

#include "merger/timeline/overlay.h"
#include "merger/timeline/rank_feed.h"

/* Empties the overlay. */
void overlay_feed(struct overlay *overlay, int64_t origin, const struct feed_sink *sink);
