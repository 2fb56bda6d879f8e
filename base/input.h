/* A sliding window over a file, which is unpacked on the way if it is gzip, zstd, xz or bzip2.
 * The path may also be that of a stored file: a member of an archive, or a pipe. */
#pragma once

#include "base/error.h"
#include "base/gzip.h"

/* This many bytes on either side of the window are readable, for vector loads. */
#define INPUT_MARGIN 128

struct input {
    const char *at, *end;  /* the unread bytes; the caller advances `at` */
    bool exhausted;        /* nothing follows `end` */
    char fault[128];       /* why the file ended early, or empty */
    bool is_corrupt;       /* so even what was read may be wrong */
    bool is_refused;       /* the fault is a limit, so that nothing of the file should be used */
    size_t broken_members; /* corrupt gzip members that were skipped; a zero byte marks each */
    uint64_t taken;        /* from the file, so far */

    int descriptor;                   /* -1 for a stored file */
    const struct stored_file *stored; /* or NULL */
    int64_t position;
    char *buffer; /* the window, between its margins */
    size_t capacity;
    char *raw; /* as read from the file */
    size_t raw_capacity;
    struct inflate_buffers buffers;
    struct inflater *inflater; /* NULL unless it is gzip */
    struct unpacker *unpacker; /* NULL unless it has another packing */
    bool uses_isal, between_members;
    uint64_t inflated; /* what it has given so far, packed or not */
};

/* `window` is the size of the first read. */
bool input_open(struct input *input, const char *path, size_t window, struct error *error);

/* Reads more, keeping the unread bytes but moving them. False when no byte was added. */
bool input_refill(struct input *input);

/* Refills until `count` bytes are unread. False if the file has fewer left. */
bool input_need(struct input *input, size_t count);

/* The first bytes of an unread input, by which its format is told. They stay unread. */
#define INPUT_HEAD_SIZE 4096
struct text input_head(struct input *input);

/* Ends the reading for that reason, at the next refill. */
void input_refuse(struct input *input, const char *reason);

/* Whether a file that starts so would be unpacked. */
bool input_is_packed(struct text head);

/* Of a file in which input_jump works; otherwise -1. */
int64_t input_size(const struct input *input);

/* Seeks to that offset. Does nothing in a packed file. */
void input_jump(struct input *input, int64_t offset);

/* Whether the path is that of a file on disk with these very bytes, which a library could open. */
bool input_is_plain_file(const struct input *input);

void input_close(struct input *input);

/* From disk, by all threads so far. */
int64_t input_bytes_read(void);
