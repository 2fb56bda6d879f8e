#include "base/tasks/parallel.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/memory.h"

struct loop {
    size_t count;
    void (*body)(void *, size_t);
    void *context;
    atomic_size_t next;
};

static void *run_iterations(void *argument)
{
    struct loop *loop = argument;
    for (size_t index; (index = loop->next++) < loop->count;)
        loop->body(loop->context, index);
    return NULL;
}

void parallel_for(int threads, size_t count, void (*body)(void *context, size_t index),
                  void *context)
{
    struct loop loop = {count, body, context, 0};
    VEC(pthread_t) helpers = {0};
    for (pthread_t helper; helpers.count + 1 < count && (int)helpers.count + 1 < threads &&
                           pthread_create(&helper, NULL, run_iterations, &loop) == 0;)
        VEC_PUSH(helpers, helper);
    run_iterations(&loop);
    VEC_EACH (helper, helpers)
        pthread_join(*helper, NULL);
    VEC_FREE(helpers);
}
