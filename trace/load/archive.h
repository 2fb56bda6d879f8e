/* Goes through the members of a tar or zip file, packed or not, by libarchive. */
#pragma once

#include "base/input.h"

/* Whether a file starts as one, after any unpacking. */
bool archive_is_found_in(const char *path);

struct archive_walk {
    struct input input;
    /* Asked before each piece of the file is read, with its size. False ends the walk. */
    bool (*may_go_on)(void *context, size_t bytes);
    void *context;
    struct error damage; /* the first that was met, or empty */

    struct archive *archive;
    int64_t size, position; /* the size is -1 if it cannot seek */
    bool is_stopped;
};

struct archive_member {
    const char *name; /* as the archive gives it; valid until the next */
    bool is_link, is_encrypted;
};

/* Set the callback first. Close the walk only if this succeeds, and do not move it. */
bool archive_walk_open(struct archive_walk *walk, const char *path, struct error *error);

/* The next file or symbolic link. It goes on past damage where it can. */
bool archive_walk_next(struct archive_walk *walk, struct archive_member *member);

/* Adds bytes of that member until there are `size`, or it ends. Fails at damage. */
bool archive_walk_read(struct archive_walk *walk, byte_vec *bytes, size_t size,
                       struct error *error);

/* Whether the last failure came from the file's end, so that all before it is right. */
bool archive_walk_is_cut(const struct archive_walk *walk);

void archive_walk_close(struct archive_walk *walk);
