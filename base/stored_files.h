/* Members of archives and what came through pipes. Each is kept in blocks of a temporary file, and
 * input_open finds it by a path that need not exist. Only this process sees them. */
#pragma once

#include <sys/types.h>

#include "base/text.h"

#define STORED_BLOCK (1 << 20)

struct stored_file {
    int descriptor;   /* of the temporary file; borrowed */
    int64_vec blocks; /* their offsets there; all but the last are whole */
    int64_t size;
    char *fault;     /* why it ends early, or NULL */
    bool is_corrupt; /* so even what is there may be wrong */
};

/* The one with that path, which is empty if it is new. One thread fills it before others read it.
 */
struct stored_file *stored_files_add(const char *path);

/* Or NULL. */
const struct stored_file *stored_files_find(const char *path);

/* As pread. */
ssize_t stored_file_read(const struct stored_file *file, char *bytes, size_t count, int64_t offset);

void stored_files_free(void);
