/* Where a libcupti is looked for when the process has none. The job and `doctor` share this. */
#pragma once

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#define OLDEST_CUDA 11
#define NEWEST_CUDA 13

/* The newest of those major versions that loads, or NULL. */
static inline void *cupti_search(int newest, int oldest)
{
    const char *home = getenv("CUDA_HOME");
    const char *const folders[][2] = {{"", ""},
                                      {home, "/lib64/"},
                                      {home, "/extras/CUPTI/lib64/"},
                                      {"/usr/local/cuda", "/lib64/"},
                                      {"/usr/local/cuda", "/extras/CUPTI/lib64/"}};
    void *library = NULL;
    for (int major = newest; major >= oldest && !library; major--) {
        for (size_t i = 0; i < sizeof folders / sizeof *folders && !library; i++) {
            char path[PATH_MAX];
            if (folders[i][0] && snprintf(path, sizeof path, "%s%slibcupti.so.%d%s", folders[i][0],
                                          folders[i][1], major, major == 11 ? ".8" : "") > 0)
                library = dlopen(path, RTLD_NOW);
        }
    }
    return library;
}
