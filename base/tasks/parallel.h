/* A loop whose rounds run on several threads. */
#pragma once

#include <stddef.h>

/* Calls `round` for each index below `count`, in no fixed order. The caller is one of the threads.
 */
void parallel_for(int threads, size_t count, void (*round)(void *context, size_t index),
                  void *context);
