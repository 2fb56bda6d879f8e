/* The names and lines of another process's code objects, with a cache. */
#pragma once

#include "collector/stacks/python_frames.h"
#include "collector/stacks/stack_log.h"

struct code_cache { /* all zeroes is empty */
    struct names addresses;
    VEC(struct python_code *) codes;
    size_t bytes;
};

/* Names the frames from the outermost, up to the first that is no longer sound. The first
 * `unchanged` are as they were in the thread's last sample. The names last until the next call. */
void code_cache_name(struct code_cache *cache, const struct python_runtime *runtime,
                     const raw_stack *frames, size_t unchanged, int64_t now, named_stack *named);

void code_cache_free(struct code_cache *cache);
