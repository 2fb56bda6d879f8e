#include "collector/clock/clock_sync.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/numbers.h"

/* Pauses start here and double, so that short jobs are probed too and long searches cost little. */
#define FIRST_SEARCH_PAUSE (10 * MILLISECOND)
#define FIRST_PROBE_PAUSE (250 * MILLISECOND)
#define RECENT (100 * MILLISECOND)

struct state {
    struct job_key key;
    unsigned generation; /* counts the changes of key */
    bool may_lead, leads, has_target, stopping;
    struct probe_target target;
    int64_t last_measured;
};

struct clock_sync {
    const char *folder;
    const struct record_config *config;
    int64_t epoch;
    struct rendezvous own;
    pthread_t thread;
    bool has_thread;
    int wake_event;

    pthread_mutex_t lock; /* for the rest; never held across a wait for the network */
    struct state state;
    struct probe_hub *hub;
    VEC(struct job_key) published;
    clock_sample_vec fresh;
};

struct clock_sync *clock_sync_new(const char *folder, const struct record_config *config,
                                  int64_t epoch)
{
    struct clock_sync *sync = xcalloc(1, sizeof *sync);
    *sync = (struct clock_sync){.folder = folder,
                                .config = config,
                                .epoch = epoch,
                                .own = rendezvous_here(),
                                .wake_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                                .lock = PTHREAD_MUTEX_INITIALIZER,
                                .state.target.client = random_bits()};
    return sync;
}

static struct state snapshot(struct clock_sync *sync)
{
    pthread_mutex_lock(&sync->lock);
    struct state state = sync->state;
    pthread_mutex_unlock(&sync->lock);
    return state;
}

struct rendezvous clock_sync_lead(struct clock_sync *sync, const struct job_key *key,
                                  int master_port)
{
    pthread_mutex_lock(&sync->lock);
    if (!sync->hub && sync->config->probe_clocks)
        sync->hub = probe_hub_start(sync->own.token, sync->epoch);
    sync->own.probe_port = sync->hub ? probe_hub_port(sync->hub) : 0;
    sync->own.master_port = master_port;
    sync->state.key = *key;
    sync->state.generation++;
    sync->state.leads = true;
    sync->state.target.address[0] = 0;
    VEC_PUSH(sync->published, *key);
    VEC_PUSH(sync->fresh, (struct clock_sample){.time = monotonic_ns(), .hub = sync->own.hub});
    struct rendezvous own = sync->own;
    pthread_mutex_unlock(&sync->lock);
    rendezvous_publish(sync->folder, key, &own);
    return own;
}

/* False if the hub did not answer. */
static bool measure(struct clock_sync *sync, const struct state *state, enum probe_purpose purpose)
{
    struct probe_result result;
    if (!probe_measure(&state->target, purpose, &result))
        return false;
    /* One kernel has one monotonic clock, unless a namespace or libfaketime shifts it. */
    if (same_kernel(&sync->own.where, &state->target.hub.where) &&
        abs64(result.offset) <= result.error)
        result.offset = result.error = 0;
    pthread_mutex_lock(&sync->lock);
    sync->state.last_measured = result.time;
    if (sync->state.generation == state->generation)
        VEC_PUSH(sync->fresh,
                 (struct clock_sample){result.time, result.offset + sync->epoch - result.hub_epoch,
                                       result.error, state->target.hub.hub});
    pthread_mutex_unlock(&sync->lock);
    return true;
}

/* A file that a killed run left behind names a hub that no longer answers. */
static void search_and_measure(struct clock_sync *sync, struct state *state)
{
    if (state->target.address[0] && measure(sync, state, PROBE_MEASURING))
        return;
    state->target.address[0] = 0;
    state->has_target = rendezvous_read(sync->folder, &state->key, &state->target.hub);
    if (state->has_target && sync->config->probe_clocks && probe_locate(&state->target))
        measure(sync, state, PROBE_MEASURING);

    pthread_mutex_lock(&sync->lock);
    bool current = sync->state.generation == state->generation;
    if (current) {
        sync->state.has_target = state->has_target;
        sync->state.target = state->target;
    }
    pthread_mutex_unlock(&sync->lock);
    if (current && state->may_lead && !state->target.address[0])
        clock_sync_lead(sync, &state->key, 0);
}

static void *keep_measuring(void *context)
{
    struct clock_sync *sync = context;
    int64_t pause = 0, longest = sync->config->probe_interval_s * SECOND;
    for (struct state state; !(state = snapshot(sync)).stopping;) {
        bool was_found = state.target.address[0];
        if (!state.leads)
            search_and_measure(sync, &state);
        bool found = state.target.address[0];
        if (found != was_found || pause == 0)
            pause = found ? FIRST_PROBE_PAUSE : FIRST_SEARCH_PAUSE;
        else
            pause = min64(found ? pause * 2 : pause + pause / 4, longest);
        /* At random, so that thousands of launchers do not ask at one moment. */
        int64_t wait = pause - (int64_t)(random_bits() % (uint64_t)(pause / 4));
        eventfd_t ignored;
        poll(&(struct pollfd){sync->wake_event, POLLIN, 0}, 1, (int)(wait / MILLISECOND));
        if (eventfd_read(sync->wake_event, &ignored) == 0)
            pause = 0;
    }
    return NULL;
}

void clock_sync_follow(struct clock_sync *sync, const struct job_key *key, bool may_lead)
{
    pthread_mutex_lock(&sync->lock);
    struct state *state = &sync->state;
    if (state->generation == 0 || state->key.number != key->number) {
        *state = (struct state){*key, state->generation + 1, .target.client = state->target.client};
        sync->fresh.count = 0;
    }
    state->may_lead |= may_lead;
    pthread_mutex_unlock(&sync->lock);
    if (sync->has_thread)
        eventfd_write(sync->wake_event, 1);
    else
        sync->has_thread = pthread_create(&sync->thread, NULL, keep_measuring, sync) == 0;
}

bool clock_sync_look(struct clock_sync *sync, struct probe_target *target)
{
    struct state state = snapshot(sync);
    *target = state.target;
    return state.has_target;
}

void clock_sync_measure(struct clock_sync *sync, enum probe_purpose purpose)
{
    struct state state = snapshot(sync);
    if (state.target.address[0] &&
        (purpose == PROBE_LEAVING || monotonic_ns() - state.last_measured > RECENT))
        measure(sync, &state, purpose);
}

void clock_sync_take(struct clock_sync *sync, clock_sample_vec *samples)
{
    pthread_mutex_lock(&sync->lock);
    VEC_EACH (sample, sync->fresh)
        VEC_PUSH(*samples, *sample);
    sync->fresh.count = 0;
    pthread_mutex_unlock(&sync->lock);
}

void clock_sync_free(struct clock_sync *sync, int expected, int64_t linger)
{
    pthread_mutex_lock(&sync->lock);
    sync->state.stopping = true;
    pthread_mutex_unlock(&sync->lock);
    eventfd_write(sync->wake_event, 1);
    if (sync->has_thread)
        pthread_join(sync->thread, NULL);
    if (sync->hub)
        probe_hub_stop(sync->hub, expected, linger);
    VEC_EACH (key, sync->published)
        rendezvous_withdraw(sync->folder, key, &sync->own);
    close(sync->wake_event);
    VEC_FREE(sync->published);
    VEC_FREE(sync->fresh);
    free(sync);
}
