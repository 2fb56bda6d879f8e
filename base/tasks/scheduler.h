/* Runs tasks on threads and, given a link, on several processes. Process 0 is the leader. It
 * assigns the tasks, and receives their results in task order wherever they ran. */
#pragma once

#include "base/tasks/link.h"
#include "base/tasks/thread_pool.h"

struct scheduler {           /* set the first three; the rest starts as zeroes */
    int threads;             /* of this process; 0 for one on each core that it may use */
    const struct link *link; /* NULL for a single process */
    int64_t timeout;         /* how long another process may send nothing */
    struct names localities;
    bool has_open_tasks; /* after a failure; the link must then be aborted, not closed */
};

static inline int scheduler_size(const struct scheduler *scheduler)
{
    return scheduler->link ? scheduler->link->size : 1;
}

int scheduler_threads(const struct scheduler *scheduler);

/* A locality is the id of a set of processes, such as those that see a file. Give them sorted. */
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
    const void *context; /* for the tasks that run in this process */
    const char *verb;    /* for the progress bar; NULL for none */
    VEC(struct task) tasks;
    /* Gets each message. Failing stops the batch. */
    bool (*receive)(void *receiver, size_t task, struct pack *message, struct error *error);
    void *receiver;
};

/* Adds a task. Pack its request into the result before adding the next. */
struct pack task_batch_add(struct task_batch *batch, size_t locality, int64_t bytes);

void task_batch_free(struct task_batch *batch);

/* For the leader. Frees the tasks. */
bool scheduler_run(struct scheduler *scheduler, struct task_batch *batch, struct error *error);

/* For the other processes: runs tasks until the leader says to stop. `kinds` ends with NULL. */
void scheduler_serve(struct scheduler *scheduler, const struct task_kind *const *kinds,
                     const void *context);

/* For every process. The leader tells the others to stop. If tasks are still open, it aborts all
 * processes with `status`. */
void scheduler_end(struct scheduler *scheduler, int status);
