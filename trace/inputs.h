/* Turns the files and folders on a command line into a list of trace files. */
#pragma once

#include "base/crew.h"

struct input_file {
    char *path;
    int64_t size;
    size_t site; /* the processes that see it */
};
typedef VEC(struct input_file) input_file_vec;

/* Its context is the process's own inputs, as a string_vec. */
extern const struct errand_kind inputs_errand;

/* Folders are searched to any depth, in name order, by every process on its own disks. A file
 * reached twice is listed once. */
bool inputs_expand(struct crew *crew, const string_vec *inputs, input_file_vec *files,
                   string_vec *warnings, struct error *error);

void input_files_free(input_file_vec *files);
