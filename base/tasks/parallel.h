/* A loop whose iterations run on several threads. */
#pragma once

#include <stddef.h>

/* Calls `body` for each index below `count`, in any order. The caller is one of the threads. */
void parallel_for(int threads, size_t count, void (*body)(void *context, size_t index),
                  void *context);
