/* Runs tasks on several threads, and hands over what they send in the tasks' own order. So the
 * result does not depend on the number of threads. */
#pragma once

#include "base/tasks/pack.h"

struct result_queue;

/* Takes the bytes and leaves the vector empty. False if the pool is stopping, so that the task can
 * end early. */
bool result_queue_send(struct result_queue *results, byte_vec *message);

/* The pool's, which its tasks may share. */
struct spill *result_queue_spill(struct result_queue *results);

struct task_kind {
    const char *name;
    void (*run)(const void *context, struct pack *request, struct result_queue *results);
    bool streams; /* it sends too much to queue in memory, so it may block or spill */
};

typedef VEC(byte_vec) request_vec;

enum pool_status {
    POOL_MESSAGE,
    POOL_TASK_DONE, /* what comes next is the next task's */
    POOL_NOTHING_YET,
};

/* Borrows the requests until thread_pool_stop. */
struct thread_pool *thread_pool_start(const struct task_kind *kind, const void *context,
                                      const request_vec *requests, int threads);

/* Waits at most `timeout`. The caller frees the message. */
enum pool_status thread_pool_next(struct thread_pool *pool, byte_vec *message, int64_t timeout);

/* Tasks that have not begun are dropped. */
void thread_pool_stop(struct thread_pool *pool);

void requests_free(request_vec *requests);
