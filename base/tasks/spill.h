/* An unlinked file in TMPDIR, for results that are ready long before they are needed. Threads may
 * share it. */
#pragma once

#include <pthread.h>

#include "base/text.h"

struct spill { /* starts as SPILL_UNUSED */
    pthread_mutex_t lock;
    bool is_tried;
    int descriptor;
    int64_t end, free_space;
};

#define SPILL_UNUSED ((struct spill){PTHREAD_MUTEX_INITIALIZER, .descriptor = -1})

/* Returns the offset of the bytes, or -1 if they cannot be stored. Half of the disk's free space is
 * left alone. */
int64_t spill_put(struct spill *spill, struct text bytes);

/* Reads any part of what was put. Exits if the disk fails. */
void spill_read(const struct spill *spill, int64_t offset, size_t length, char *bytes);

/* Gives back the space of all that was put there. */
void spill_drop(struct spill *spill, int64_t offset, size_t length);

/* Reads all of what was put there, and gives the space back. */
byte_vec spill_take(struct spill *spill, int64_t offset, size_t length);

void spill_close(struct spill *spill);
