/* Runs errands on several threads, and hands over what they send in the errands' own order. So the
 * result does not depend on the number of threads. */
#pragma once

#include "base/tasks/pack.h"

struct outbox;

/* Takes the bytes and leaves the vector empty. False if nobody wants any more. */
bool outbox_send(struct outbox *outbox, byte_vec *parcel);

struct errand_kind {
    const char *name;
    void (*run)(const void *context, struct pack *request, struct outbox *outbox);
    bool streams; /* it sends more than memory should hold */
};

typedef VEC(byte_vec) request_vec;

enum relay_news {
    RELAY_PARCEL,
    RELAY_ERRAND_DONE, /* what comes next is the next errand's */
    RELAY_NOTHING_YET,
};

/* Borrows the requests until relay_stop. */
struct relay *relay_start(const struct errand_kind *kind, const void *context,
                          const request_vec *requests, int threads);

/* Waits at most `patience`. The caller frees the parcel. */
enum relay_news relay_next(struct relay *relay, byte_vec *parcel, int64_t patience);

/* Errands that have not begun are dropped. */
void relay_stop(struct relay *relay);

void requests_free(request_vec *requests);
