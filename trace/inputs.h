/* Turns the files and folders on a command line into a list of trace files. */
#pragma once

#include "base/error.h"

/* Folders are searched to any depth, in name order. A file reached twice is listed once. */
bool inputs_expand(char *const *inputs, size_t count, string_vec *files, string_vec *warnings,
                   struct error *error);
