#include "base/tasks/thread_pool.h"

#include "base/memory_cap.h"
#include "base/numbers.h"
#include "base/tasks/spill.h"

/* The current task is the one whose messages are being received. For streaming tasks, these limit
 * the bytes queued in memory: by all tasks when a later one sends, and by the current one. */
#define MAX_BYTES_AHEAD (8 << 20)
#define MAX_BYTES_CURRENT (4 << 20)

struct message {
    byte_vec bytes; /* only their count, if they are spilled */
    int64_t spilled_at;
};

struct result_queue {
    struct thread_pool *pool;
    VEC(struct message) messages;
    size_t taken, held; /* messages, and bytes in memory */
    bool is_done;
};

struct thread_pool {
    const struct task_kind *kind;
    const void *context;
    const request_vec *requests;
    VEC(pthread_t) threads;
    struct spill spill;

    pthread_mutex_t lock; /* of all below */
    pthread_cond_t has_message, has_room;
    struct result_queue *result_queues;
    size_t begun, current, held;
    bool is_stopping;
};

static bool is_current(const struct result_queue *results)
{
    return results == &results->pool->result_queues[results->pool->current];
}

static bool has_room(const struct result_queue *results)
{
    const struct thread_pool *pool = results->pool;
    return !pool->kind->streams || pool->is_stopping ||
           (is_current(results) ? results->held < MAX_BYTES_CURRENT : pool->held < MAX_BYTES_AHEAD);
}

bool result_queue_send(struct result_queue *results, byte_vec *message)
{
    struct thread_pool *pool = results->pool;
    struct message sent = {*message, -1};
    *message = (byte_vec){0};
    pthread_mutex_lock(&pool->lock);
    if (!has_room(results) && !is_current(results)) {
        pthread_mutex_unlock(&pool->lock);
        sent.spilled_at = spill_put(&pool->spill, text_in(&sent.bytes));
        pthread_mutex_lock(&pool->lock);
    }
    while (sent.spilled_at < 0 && !has_room(results))
        pthread_cond_wait(&pool->has_room, &pool->lock);
    bool is_wanted = !pool->is_stopping;
    if (sent.spilled_at >= 0 || !is_wanted) {
        free(sent.bytes.items);
        sent.bytes = (byte_vec){.count = sent.bytes.count};
    }
    results->held += sent.bytes.capacity;
    pool->held += sent.bytes.capacity;
    VEC_PUSH(results->messages, sent);
    /* Waking the receiver costs more than most messages do, so several are queued first. */
    if (is_current(results) && results->held >= MAX_BYTES_CURRENT / 4)
        pthread_cond_signal(&pool->has_message);
    pthread_mutex_unlock(&pool->lock);
    return is_wanted;
}

struct spill *result_queue_spill(struct result_queue *results)
{
    return &results->pool->spill;
}

static void *run_tasks(void *argument)
{
    struct thread_pool *pool = argument;
    pthread_mutex_lock(&pool->lock);
    while (!pool->is_stopping && pool->begun < pool->requests->count) {
        struct result_queue *results = &pool->result_queues[pool->begun];
        struct pack request = {.in = text_in(&pool->requests->items[pool->begun++])};
        results->pool = pool;
        pthread_mutex_unlock(&pool->lock);
        pool->kind->run(pool->context, &request, results);
        pthread_mutex_lock(&pool->lock);
        results->is_done = true;
        if (is_current(results))
            pthread_cond_signal(&pool->has_message);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

struct thread_pool *thread_pool_start(const struct task_kind *kind, const void *context,
                                      const request_vec *requests, int threads)
{
    struct thread_pool *pool = xmalloc(sizeof *pool);
    *pool = (struct thread_pool){kind,
                                 context,
                                 requests,
                                 .spill = SPILL_UNUSED,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .has_message = PTHREAD_COND_INITIALIZER,
                                 .has_room = PTHREAD_COND_INITIALIZER,
                                 .result_queues =
                                     xcalloc(requests->count, sizeof *pool->result_queues)};
    int status = 0;
    while (status == 0 && (int64_t)pool->threads.count < min64(threads, (int64_t)requests->count)) {
        pthread_t thread;
        status = pthread_create(&thread, NULL, run_tasks, pool);
        if (status == 0)
            VEC_PUSH(pool->threads, thread);
    }
    if (status != 0 && pool->threads.count == 0) {
        if (memory_cap() != NO_MEMORY_CAP)
            out_of_memory();
        say("cannot start a thread: %s", strerror(status));
        exit(1);
    }
    return pool;
}

enum pool_status thread_pool_next(struct thread_pool *pool, byte_vec *message, int64_t timeout)
{
    int64_t deadline = clock_now_ns(CLOCK_REALTIME) + timeout;
    struct timespec until = {deadline / SECOND, deadline % SECOND};
    struct message next = {.spilled_at = -1};
    pthread_mutex_lock(&pool->lock);
    struct result_queue *results = &pool->result_queues[pool->current];
    for (int code = 0; code == 0 && results->taken == results->messages.count && !results->is_done;)
        code = pthread_cond_timedwait(&pool->has_message, &pool->lock, &until);
    enum pool_status status = results->taken < results->messages.count ? POOL_MESSAGE
                              : results->is_done                       ? POOL_TASK_DONE
                                                                       : POOL_NOTHING_YET;
    if (status == POOL_MESSAGE) {
        next = results->messages.items[results->taken++];
        results->held -= next.bytes.capacity;
        pool->held -= next.bytes.capacity;
    }
    if (status == POOL_TASK_DONE) {
        VEC_FREE(results->messages);
        pool->current++;
    }
    pthread_cond_broadcast(&pool->has_room);
    pthread_mutex_unlock(&pool->lock);
    *message = next.spilled_at < 0 ? next.bytes
                                   : spill_take(&pool->spill, next.spilled_at, next.bytes.count);
    return status;
}

void thread_pool_stop(struct thread_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_stopping = true;
    pthread_cond_broadcast(&pool->has_room);
    pthread_mutex_unlock(&pool->lock);
    VEC_EACH (thread, pool->threads)
        pthread_join(*thread, NULL);
    for (struct result_queue *results = pool->result_queues;
         results < pool->result_queues + pool->begun; results++) {
        for (size_t i = results->taken; i < results->messages.count; i++)
            free(results->messages.items[i].bytes.items);
        free(results->messages.items);
    }
    spill_close(&pool->spill);
    free(pool->threads.items);
    free(pool->result_queues);
    free(pool);
}

void requests_free(request_vec *requests)
{
    VEC_EACH (request, *requests)
        free(request->items);
    VEC_FREE(*requests);
}
