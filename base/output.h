/* A result on its way to a file or standard output. A file appears under its name only when it
 * is complete, so a failed write leaves the old one. */
#pragma once

#include <stdio.h>

#include "base/error.h"
#include "base/text.h"

struct output {
    FILE *stream;
    char *path;      /* NULL for standard output */
    char *temporary; /* NULL when writing in place, as to a pipe or device */
};

/* A NULL path or "-" is standard output. */
bool output_open(struct output *output, const char *path, struct error *error);
bool output_write(struct output *output, struct text bytes, struct error *error);

/* Each of these releases the output. */
bool output_commit(struct output *output, struct error *error);
void output_discard(struct output *output);

/* Makes it and its parents. False, with errno set, unless files can then be created in it. */
bool make_folder(const char *folder);
