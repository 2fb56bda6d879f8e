/* Shares tasks among threads and, given a link, among processes. Process 0 leads: it gives them
 * out and receives the results in order, wherever they ran. */
#pragma once

#include "base/tasks/link.h"
#include "base/tasks/thread_pool.h"

struct scheduler {           /* set the first three; the rest starts as zeroes */
    int threads;             /* of this process; 0 for one on each core that it may use */
    const struct link *link; /* NULL for a single process */
    int64_t timeout;         /* with a process that gives no sign of life */
    struct names localities;
    bool is_astray; /* tasks are still out, so the link cannot be closed in good order */
};

static inline int scheduler_size(const struct scheduler *scheduler)
{
    return scheduler->link ? scheduler->link->size : 1;
}

int scheduler_threads(const struct scheduler *scheduler);

/* A site is a set of processes, such as those that see a file. They come sorted. */
size_t scheduler_locality(struct scheduler *scheduler, const int_vec *processes);
#define NO_LOCALITY SIZE_MAX
size_t scheduler_common_locality(struct scheduler *scheduler, size_t first, size_t second);

struct task {
    byte_vec request;
    size_t locality; /* where it can run */
    int64_t bytes;   /* that it will read */
};

struct task_batch {
    const struct task_kind *kind;
    const void *context; /* for those that run in this process */
    const char *verb;    /* for the progress bar; NULL for none */
    VEC(struct task) tasks;
    /* Gets each message. Failing stops the batch. */
    bool (*receive)(void *receiver, size_t task, struct pack *message, struct error *error);
    void *receiver;
};

/* Returns what to pack the new task's request with, before the next is added. */
struct pack task_batch_add(struct task_batch *batch, size_t locality, int64_t bytes);

void task_batch_free(struct task_batch *batch);

/* For the leader. Frees the tasks. */
bool scheduler_run(struct scheduler *scheduler, struct task_batch *batch, struct error *error);

/* For the others: runs tasks until dismissed. `kinds` ends with NULL. */
void scheduler_serve(struct scheduler *scheduler, const struct task_kind *const *kinds,
                     const void *context);

/* For all. The leader dismisses the others, or ends them and itself with `status`. */
void scheduler_end(struct scheduler *scheduler, int status);
