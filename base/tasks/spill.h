/* A nameless file in TMPDIR, for what is made long before its turn. Threads may share it. */
#pragma once

#include <pthread.h>

#include "base/text.h"

struct spill { /* starts as SPILL_UNUSED */
    pthread_mutex_t lock;
    bool is_tried;
    int descriptor;
    int64_t end, room;
};

#define SPILL_UNUSED ((struct spill){PTHREAD_MUTEX_INITIALIZER, .descriptor = -1})

/* Returns where it was put, or -1 if it cannot be. Half of the disk's free space is left alone. */
int64_t spill_put(struct spill *spill, struct text bytes);

/* Gives the space back too. Exits if the disk fails. */
byte_vec spill_take(struct spill *spill, int64_t place, size_t length);

void spill_close(struct spill *spill);
