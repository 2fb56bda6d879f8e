/* A sliding window over a file, inflated on the way if the file is gzip. */
#pragma once

#include <zlib.h>

#include "base/error.h"

struct input {
    const char *at, *end; /* the unread bytes; the caller advances `at` */
    bool exhausted;       /* nothing follows `end` */
    char fault[128];      /* why the file ended early, or empty */
    gzFile file;
    char *buffer;
    size_t capacity;
};

/* `window` is the size of the first read. */
bool input_open(struct input *input, const char *path, size_t window, struct error *error);

/* Reads more, keeping the unread bytes but moving them. False when no byte was added. */
bool input_refill(struct input *input);

/* Refills until `count` bytes are unread. False if the file has fewer left. */
bool input_need(struct input *input, size_t count);

void input_close(struct input *input);
