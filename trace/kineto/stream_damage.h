/* What was wrong with a JSON trace, and the way past it. */
#pragma once

#include "base/input.h"
#include "trace/integrity.h"

struct stream_damage {
    size_t repaired, without_args, badly_timed, with_too_many_members, unpaired; /* events */
    size_t unreadable, unreadable_bytes;
    bool breaks_off, lacks_bracket, has_trailer;
};

/* Moves on to where an event seems to begin, or the list of events to end. False if nowhere.
 * The first `harmless` bytes are no loss. */
bool stream_damage_skip(struct stream_damage *damage, struct input *input, size_t harmless);

void stream_damage_sum_up(const struct stream_damage *damage, const struct input *input,
                          struct losses *losses);
void stream_damage_warn(const struct stream_damage *damage, const struct input *input,
                        const char *path, size_t events, string_vec *warnings);
