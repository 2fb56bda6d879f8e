/* Shares errands among threads and, given a link, among processes. Process 0 leads: it gives them
 * out and receives the results in order, wherever they ran. */
#pragma once

#include "base/tasks/link.h"
#include "base/tasks/thread_pool.h"

struct crew {                /* set the first three; the rest starts as zeroes */
    int threads;             /* of this process; 0 for one on each core that it may use */
    const struct link *link; /* NULL for a single process */
    int64_t patience;        /* with a process that gives no sign of life */
    struct names sites;
    bool is_astray; /* errands are still out, so the link cannot be closed in good order */
};

static inline int crew_size(const struct crew *crew)
{
    return crew->link ? crew->link->size : 1;
}

int crew_threads(const struct crew *crew);

/* A site is a set of processes, such as those that see a file. They come sorted. */
size_t crew_site(struct crew *crew, const int_vec *processes);
#define NO_SITE SIZE_MAX
size_t crew_common_site(struct crew *crew, size_t first, size_t second);

struct errand {
    byte_vec request;
    size_t site;   /* where it can run */
    int64_t bytes; /* that it will read */
};

struct batch {
    const struct errand_kind *kind;
    const void *context; /* for those that run in this process */
    const char *verb;    /* for the progress bar; NULL for none */
    VEC(struct errand) errands;
    /* Gets each parcel. Failing stops the batch. */
    bool (*receive)(void *receiver, size_t errand, struct pack *parcel, struct error *error);
    void *receiver;
};

/* Returns what to pack the new errand's request with, before the next is added. */
struct pack batch_add(struct batch *batch, size_t site, int64_t bytes);

void batch_free(struct batch *batch);

/* For the leader. Frees the errands. */
bool crew_run(struct crew *crew, struct batch *batch, struct error *error);

/* For the others: runs errands until dismissed. `kinds` ends with NULL. */
void crew_serve(struct crew *crew, const struct errand_kind *const *kinds, const void *context);

/* For all. The leader dismisses the others, or ends them and itself with `status`. */
void crew_end(struct crew *crew, int status);
