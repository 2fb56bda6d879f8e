#include "base/tasks/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/memory.h"

struct loop {
    size_t count;
    void (*body)(void *, size_t);
    void *context;
    atomic_size_t next;
    cpu_set_t cores; /* that the caller may use */
};

static void *run_iterations(void *argument)
{
    struct loop *loop = argument;
    for (size_t index; (index = loop->next++) < loop->count;)
        loop->body(loop->context, index);
    return NULL;
}

static void *help(void *argument)
{
    struct loop *loop = argument;
    if (CPU_COUNT(&loop->cores) > 1)
        sched_setaffinity(0, sizeof loop->cores, &loop->cores);
    return run_iterations(loop);
}

/* Linux may queue a new thread behind its parent for milliseconds, which is all that many loops
 * take. So it starts on another core, and is then free to move. */
static void start_elsewhere(pthread_attr_t *attributes, struct loop *loop)
{
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof loop->cores, &loop->cores) != 0 ||
        CPU_COUNT(&loop->cores) < 2)
        return;
    cpu_set_t others = loop->cores;
    CPU_CLR(own, &others);
    pthread_attr_setaffinity_np(attributes, sizeof others, &others);
}

void parallel_for(int threads, size_t count, void (*body)(void *context, size_t index),
                  void *context)
{
    struct loop loop = {count, body, .context = context};
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (threads > 1 && count > 1)
        start_elsewhere(&attributes, &loop);
    VEC(pthread_t) helpers = {0};
    for (pthread_t helper; helpers.count + 1 < count && (int)helpers.count + 1 < threads &&
                           pthread_create(&helper, &attributes, help, &loop) == 0;)
        VEC_PUSH(helpers, helper);
    pthread_attr_destroy(&attributes);
    run_iterations(&loop);
    VEC_EACH (helper, helpers)
        pthread_join(*helper, NULL);
    VEC_FREE(helpers);
}
