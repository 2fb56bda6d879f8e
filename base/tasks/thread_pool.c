#include "base/tasks/thread_pool.h"

#include "base/numbers.h"
#include "base/tasks/spill.h"

/* Of streaming errands: what may wait in memory for those whose turn has not come, and for the one
 * whose turn it is. */
#define MOST_AHEAD (24 << 20)
#define MOST_IN_TURN (4 << 20)

struct parcel {
    byte_vec bytes; /* only their count, if they are spilled */
    int64_t spilled_at;
};

struct outbox {
    struct relay *relay;
    VEC(struct parcel) parcels;
    size_t taken, held; /* parcels, and bytes in memory */
    bool is_done;
};

struct relay {
    const struct errand_kind *kind;
    const void *context;
    const request_vec *requests;
    VEC(pthread_t) threads;
    struct spill spill;

    pthread_mutex_t lock; /* of all below */
    pthread_cond_t has_news, has_room;
    struct outbox *outboxes;
    size_t begun, turn, held;
    bool is_stopping;
};

static bool is_in_turn(const struct outbox *outbox)
{
    return outbox == &outbox->relay->outboxes[outbox->relay->turn];
}

static bool has_room(const struct outbox *outbox)
{
    const struct relay *relay = outbox->relay;
    return !relay->kind->streams || relay->is_stopping ||
           (is_in_turn(outbox) ? outbox->held < MOST_IN_TURN : relay->held < MOST_AHEAD);
}

bool outbox_send(struct outbox *outbox, byte_vec *parcel)
{
    struct relay *relay = outbox->relay;
    struct parcel sent = {*parcel, -1};
    *parcel = (byte_vec){0};
    pthread_mutex_lock(&relay->lock);
    if (!has_room(outbox) && !is_in_turn(outbox)) {
        pthread_mutex_unlock(&relay->lock);
        sent.spilled_at = spill_put(&relay->spill, text_in(&sent.bytes));
        pthread_mutex_lock(&relay->lock);
    }
    while (sent.spilled_at < 0 && !has_room(outbox))
        pthread_cond_wait(&relay->has_room, &relay->lock);
    bool is_wanted = !relay->is_stopping;
    if (sent.spilled_at >= 0 || !is_wanted) {
        free(sent.bytes.items);
        sent.bytes = (byte_vec){.count = sent.bytes.count};
    }
    outbox->held += sent.bytes.capacity;
    relay->held += sent.bytes.capacity;
    VEC_PUSH(outbox->parcels, sent);
    /* Waking the taker costs more than most parcels do, so it is left asleep for a few. */
    if (is_in_turn(outbox) && outbox->held >= MOST_IN_TURN / 4)
        pthread_cond_signal(&relay->has_news);
    pthread_mutex_unlock(&relay->lock);
    return is_wanted;
}

static void *run_errands(void *argument)
{
    struct relay *relay = argument;
    pthread_mutex_lock(&relay->lock);
    while (!relay->is_stopping && relay->begun < relay->requests->count) {
        struct outbox *outbox = &relay->outboxes[relay->begun];
        struct pack request = {.in = text_in(&relay->requests->items[relay->begun++])};
        outbox->relay = relay;
        pthread_mutex_unlock(&relay->lock);
        relay->kind->run(relay->context, &request, outbox);
        pthread_mutex_lock(&relay->lock);
        outbox->is_done = true;
        if (is_in_turn(outbox))
            pthread_cond_signal(&relay->has_news);
    }
    pthread_mutex_unlock(&relay->lock);
    return NULL;
}

struct relay *relay_start(const struct errand_kind *kind, const void *context,
                          const request_vec *requests, int threads)
{
    struct relay *relay = xmalloc(sizeof *relay);
    *relay = (struct relay){kind,
                            context,
                            requests,
                            .spill = SPILL_UNUSED,
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .has_news = PTHREAD_COND_INITIALIZER,
                            .has_room = PTHREAD_COND_INITIALIZER,
                            .outboxes = xcalloc(requests->count, sizeof *relay->outboxes)};
    int status = 0;
    while (status == 0 &&
           (int64_t)relay->threads.count < min64(threads, (int64_t)requests->count)) {
        pthread_t thread;
        status = pthread_create(&thread, NULL, run_errands, relay);
        if (status == 0)
            VEC_PUSH(relay->threads, thread);
    }
    if (status != 0 && relay->threads.count == 0) {
        say("cannot start a thread: %s", strerror(status));
        exit(1);
    }
    return relay;
}

enum relay_news relay_next(struct relay *relay, byte_vec *parcel, int64_t patience)
{
    int64_t deadline = clock_now_ns(CLOCK_REALTIME) + patience;
    struct timespec until = {deadline / SECOND, deadline % SECOND};
    struct parcel next = {.spilled_at = -1};
    pthread_mutex_lock(&relay->lock);
    struct outbox *outbox = &relay->outboxes[relay->turn];
    for (int status = 0; status == 0 && outbox->taken == outbox->parcels.count && !outbox->is_done;)
        status = pthread_cond_timedwait(&relay->has_news, &relay->lock, &until);
    enum relay_news news = outbox->taken < outbox->parcels.count ? RELAY_PARCEL
                           : outbox->is_done                     ? RELAY_ERRAND_DONE
                                                                 : RELAY_NOTHING_YET;
    if (news == RELAY_PARCEL) {
        next = outbox->parcels.items[outbox->taken++];
        outbox->held -= next.bytes.capacity;
        relay->held -= next.bytes.capacity;
    }
    if (news == RELAY_ERRAND_DONE) {
        VEC_FREE(outbox->parcels);
        relay->turn++;
    }
    pthread_cond_broadcast(&relay->has_room);
    pthread_mutex_unlock(&relay->lock);
    *parcel = next.spilled_at < 0 ? next.bytes
                                  : spill_take(&relay->spill, next.spilled_at, next.bytes.count);
    return news;
}

void relay_stop(struct relay *relay)
{
    pthread_mutex_lock(&relay->lock);
    relay->is_stopping = true;
    pthread_cond_broadcast(&relay->has_room);
    pthread_mutex_unlock(&relay->lock);
    VEC_EACH (thread, relay->threads)
        pthread_join(*thread, NULL);
    for (struct outbox *outbox = relay->outboxes; outbox < relay->outboxes + relay->begun;
         outbox++) {
        for (size_t i = outbox->taken; i < outbox->parcels.count; i++)
            free(outbox->parcels.items[i].bytes.items);
        free(outbox->parcels.items);
    }
    spill_close(&relay->spill);
    free(relay->threads.items);
    free(relay->outboxes);
    free(relay);
}

void requests_free(request_vec *requests)
{
    VEC_EACH (request, *requests)
        free(request->items);
    VEC_FREE(*requests);
}
