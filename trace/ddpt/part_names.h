/* The names of a recording's parts: STEM.ddpt, and then STEM.partK.ddpt. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The caller frees the stem. A file of some other name is part 0 of its own. */
char *part_names_split(const char *path, int64_t *part);

/* The caller frees it. */
char *part_names_path(const char *stem, int64_t part);

bool part_names_exists(const char *stem, int64_t part);

/* The lowest part after that one, by listing the folder; or -1. */
int64_t part_names_search_after(const char *stem, int64_t part);
