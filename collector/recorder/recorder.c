#include "collector/recorder/recorder.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/output.h"
#include "base/text.h"
#include "collector/channel.h"
#include "collector/clock/master.h"
#include "collector/recorder/recording.h"

#define IDLE_PAUSE_MS 1000
#define HUB_LINGER (2 * SECOND)
#define SAMPLES_KEPT 8 /* for ranks that join later */
#define MAX_CLIENTS 256

/* A process of the job that has connected. */
struct client {
    int socket;
    pid_t pid;
    struct recording *recording;
};

struct recorder {
    const struct launch *launch;
    const struct placement *placement;
    int supervisor, listener;
    char id[17];
    int64_t epoch;
    struct job_key launch_key, followed_key;
    int own_port;
    struct clock_sync *sync;
    clock_sample_vec samples;
    struct command_status command;
    struct window window;
    unsigned window_signals_seen;
    VEC(struct client) clients;
    VEC(struct recording *) recordings;
    int seen_libraries;
    bool any_joined;
};

static int listen_on(const char *name)
{
    struct sockaddr_un address;
    socklen_t length = channel_address(name, &address);
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener >= 0 && bind(listener, (struct sockaddr *)&address, length) == 0 &&
        listen(listener, SOMAXCONN) == 0)
        return listener;
    close(listener);
    return -1;
}

static void spread_samples(struct recorder *recorder)
{
    clock_sample_vec *samples = &recorder->samples;
    size_t known = samples->count;
    clock_sync_take(recorder->sync, samples);
    for (size_t i = known; i < samples->count; i++)
        VEC_EACH (recording, recorder->recordings)
            recording_add_sample(*recording, &samples->items[i]);
    if (samples->count > SAMPLES_KEPT) {
        memmove(samples->items, samples->items + samples->count - SAMPLES_KEPT,
                SAMPLES_KEPT * sizeof *samples->items);
        samples->count = SAMPLES_KEPT;
    }
}

/* Around torchrun, only the workers know which job they are. */
static void follow_job(struct recorder *recorder, const struct recording_setup *setup)
{
    bool as_launched =
        recorder->placement->world_size > 1 && setup->key.number == recorder->launch_key.number;
    if (as_launched || setup->world_size == 1)
        return;
    if (setup->key.number != recorder->followed_key.number)
        recorder->samples.count = 0;
    recorder->followed_key = setup->key;
    clock_sync_follow(recorder->sync, &setup->key, setup->rank == 0);
}

static struct recording_setup setup_for(const struct recorder *recorder, int rank, int world_size,
                                        char *const *environment)
{
    return (struct recording_setup){.folder = recorder->launch->folder,
                                    .config = &recorder->launch->config,
                                    .window = &recorder->window,
                                    .launcher_id = recorder->id,
                                    .key =
                                        job_key_find(environment, world_size, recorder->own_port),
                                    .rank = rank,
                                    .world_size = world_size,
                                    .environment = environment,
                                    .launcher_epoch = recorder->epoch,
                                    .epoch = recorder->epoch};
}

static struct recording *start_recording(struct recorder *recorder,
                                         const struct recording_setup *setup, bool with_ring)
{
    recorder->any_joined = true;
    struct recording *recording = recording_open(setup, with_ring);
    if (!recording)
        return NULL;
    VEC_EACH (sample, recorder->samples)
        if (sample->hub == VEC_LAST(recorder->samples).hub)
            recording_add_sample(recording, sample);
    VEC_PUSH(recorder->recordings, recording);
    return recording;
}

/* A helper process that a rank starts inherits its variables, but is not that rank. */
static bool is_taken(const struct recorder *recorder, const struct placement *placement)
{
    VEC_EACH (recording, recorder->recordings)
        if (!recording_process_is_gone(*recording) &&
            ((*recording)->rank == placement->rank ||
             (*recording)->world_size != placement->world_size))
            return true;
    return false;
}

/* CUDA or NCCL often start before the process has a process group, and so tells its rank. */
static bool confirm_assumed(const struct recorder *recorder, const struct recording_setup *setup)
{
    VEC_EACH (recording, recorder->recordings)
        if ((*recording)->pid == setup->pid && (*recording)->is_assumed &&
            !recording_process_is_gone(*recording))
            return recording_confirm(*recording, setup);
    return false;
}

static struct channel_reply join(struct recorder *recorder, struct client *client,
                                 struct channel_request *request, size_t environment_size)
{
    string_vec environment = {0};
    for (size_t at = 0; at < environment_size; at += strlen(request->environment + at) + 1)
        VEC_PUSH(environment, request->environment + at);
    VEC_PUSH(environment, NULL);
    struct placement placement = {.rank = request->rank, .world_size = request->world_size};
    if (request->rank < 0)
        placement = placement_find(environment.items);
    struct channel_reply reply = {-1, placement.rank, placement.world_size};

    if (placement.rank < placement.world_size && placement.world_size <= MAX_RANKS &&
        (request->rank >= 0 || !is_taken(recorder, &placement))) {
        struct recording_setup setup =
            setup_for(recorder, placement.rank, placement.world_size, environment.items);
        setup.pid = client->pid;
        setup.epoch = request->epoch;
        setup.clock_offset = request->clock_offset;
        setup.clock_error = request->clock_error;
        /* It may be a mere helper, so it must not mix with ranks that said who they are. */
        setup.assumed = request->rank < 0;
        if (setup.assumed)
            setup.key = job_key_with(setup.key, "assumed");
        else
            follow_job(recorder, &setup);
        bool goes_on = !setup.assumed && confirm_assumed(recorder, &setup);
        client->recording = goes_on ? NULL : start_recording(recorder, &setup, true);
        reply.value = goes_on ? KEEP_RING : client->recording ? client->recording->memory_id : -1;
    }
    VEC_FREE(environment);
    return reply;
}

/* False when the client is done. */
static bool serve(struct recorder *recorder, struct client *client)
{
    static struct channel_request request;
    const ssize_t head_size = offsetof(struct channel_request, environment);
    ssize_t size = recv(client->socket, &request, sizeof request - 1, 0);
    if (size < (ssize_t)offsetof(struct channel_request, rank) ||
        request.version != CHANNEL_VERSION)
        return size < 0 && errno == EAGAIN;
    if (request.kind == CHANNEL_LIBRARIES)
        recorder->seen_libraries |= request.flags;
    if (request.kind == CHANNEL_LIBRARIES || size < head_size || client->recording)
        return false;
    request.environment[size - head_size] = 0;
    struct channel_reply reply = request.kind == CHANNEL_JOIN
                                     ? join(recorder, client, &request, size - head_size)
                                     : (struct channel_reply){.value = monotonic_ns()};
    return send(client->socket, &reply, sizeof reply, MSG_NOSIGNAL) == sizeof reply;
}

static void accept_clients(struct recorder *recorder)
{
    int link;
    while (recorder->clients.count < MAX_CLIENTS &&
           (link = accept4(recorder->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0) {
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
            VEC_PUSH(recorder->clients, (struct client){link, peer.pid, NULL});
        else
            close(link);
    }
}

static void close_client(const struct client *client)
{
    if (client->recording)
        client->recording->joined = true;
    close(client->socket);
}

static void serve_clients(struct recorder *recorder)
{
    accept_clients(recorder);
    size_t kept = 0;
    VEC_EACH (client, recorder->clients) {
        if (serve(recorder, client))
            recorder->clients.items[kept++] = *client;
        else
            close_client(client);
    }
    recorder->clients.count = kept;
}

/* Returns the milliseconds until one is due again. */
static int advance_recordings(struct recorder *recorder)
{
    int64_t pause = IDLE_PAUSE_MS;
    spread_samples(recorder);
    for (size_t i = recorder->recordings.count; i--;) {
        struct recording *recording = recorder->recordings.items[i];
        pause = min64(pause, recording_advance(recording));
        /* How our own child ended, the supervisor will tell. */
        bool awaits_news = recording->pid == recorder->command.pid &&
                           !(recording->reader.ring && recording->reader.ring->abandoned);
        if (awaits_news || !recording_process_is_gone(recording))
            continue;
        clock_sync_measure(recorder->sync, PROBE_MEASURING);
        spread_samples(recorder);
        recorder->recordings.items[i] = VEC_LAST(recorder->recordings);
        recorder->recordings.count--;
        recording_close(recording, NULL);
    }
    return (int)pause;
}

static void advance_window(struct recorder *recorder)
{
    for (; recorder->window_signals_seen != recorder->command.window_signals;
         recorder->window_signals_seen++) {
        window_toggle(&recorder->window, monotonic_ns());
        if (recorder->placement->rank == 0)
            say("the window is now %s", recorder->window.is_open ? "open" : "closed");
    }
    window_advance(&recorder->window, monotonic_ns());
}

/* Runs until the command has ended, or the supervisor is gone. */
static void record(struct recorder *recorder)
{
    for (int pause = IDLE_PAUSE_MS; !recorder->command.ended;) {
        struct pollfd watched[2 + MAX_CLIENTS] = {
            {recorder->supervisor, POLLIN, 0},
            {recorder->clients.count < MAX_CLIENTS ? recorder->listener : -1, POLLIN, 0}};
        for (size_t i = 0; i < recorder->clients.count; i++)
            watched[2 + i] = (struct pollfd){recorder->clients.items[i].socket, POLLIN, 0};
        poll(watched, 2 + recorder->clients.count, pause);
        if (watched[0].revents && recv(recorder->supervisor, &recorder->command,
                                       sizeof recorder->command, 0) != sizeof recorder->command) {
            /* The supervisor closes its socket unannounced only on SIGKILL, which ends the command
             * too. */
            recorder->command.ended = true;
            recorder->command.wait_status = W_EXITCODE(0, SIGKILL);
        }
        advance_window(recorder);
        serve_clients(recorder);
        pause = advance_recordings(recorder);
    }
}

static const char *why_nothing_was_captured(int seen)
{
    if (!(seen & SAW_LIBRARY))
        return "nothing was captured: the collector never ran in the command. It may be linked "
               "statically or setuid, or run in a container of its own; put ddptrace record "
               "inside.";
    if (seen & SAW_OTHER_MPI)
        return "nothing was captured: the program's MPI is neither Open MPI nor of the MPICH "
               "family.";
    if (seen & SAW_PYTHON_HOOK)
        return "nothing was captured: PyTorch was imported, but made no process group and did not "
               "train.";
    if (seen & SAW_TORCH)
        return "nothing was captured: PyTorch was loaded, but made no gloo collective, and its "
               "Python "
               "hooks did not run (python -I, -E or -S, or a replaced PYTHONPATH).";
    if (seen & SAW_MPI)
        return "nothing was captured: MPI was loaded, but no MPI_Init or collective was seen.";
    return "nothing was captured: no process was seen to use PyTorch, CUDA, or a shared MPI or "
           "NCCL library. "
           "One that clears LD_PRELOAD hides its children.";
}

static void finish(struct recorder *recorder)
{
    const struct placement *placement = recorder->placement;
    serve_clients(recorder);
    VEC_EACH (client, recorder->clients)
        close_client(client);
    if (!recorder->any_joined && recorder->listener >= 0 && recorder->command.pid) {
        struct recording_setup setup =
            setup_for(recorder, placement->rank, placement->world_size, environ);
        setup.pid = recorder->command.pid;
        struct recording *empty = start_recording(recorder, &setup, false);
        if (empty)
            recording_add_note(empty, why_nothing_was_captured(recorder->seen_libraries));
    }
    /* The events first: mpirun may kill us during the last probe. */
    VEC_EACH (recording, recorder->recordings) {
        (*recording)->last_flush = 0;
        recording_advance(*recording);
    }
    clock_sync_measure(recorder->sync, PROBE_LEAVING);
    spread_samples(recorder);
    VEC_EACH (recording, recorder->recordings)
        recording_close(*recording, (*recording)->pid == recorder->command.pid
                                        ? &recorder->command.wait_status
                                        : NULL);
    /* A failed rank must not keep its peers running. */
    bool succeeded = recorder->command.wait_status == 0 && recorder->listener >= 0;
    clock_sync_free(recorder->sync, placement->rank == 0 ? placement->world_size - 1 : 0,
                    succeeded ? HUB_LINGER : 0);
    VEC_FREE(recorder->clients);
    VEC_FREE(recorder->recordings);
    VEC_FREE(recorder->samples);
}

void recorder_run(const struct launch *launch, const struct placement *placement, int supervisor)
{
    struct recorder recorder = {.launch = launch,
                                .placement = placement,
                                .supervisor = supervisor,
                                .listener = -1,
                                .epoch = wall_clock_epoch(),
                                .launch_key = job_key_find(environ, placement->world_size, 0)};
    struct recorder_ready ready = {0};
    snprintf(recorder.id, sizeof recorder.id, "%016" PRIx64, random_bits());
    snprintf(ready.channel, sizeof ready.channel, "ddptrace-%s", recorder.id);
    if (!make_folder(launch->folder) || (recorder.listener = listen_on(ready.channel)) < 0) {
        say("rank %d runs unrecorded: %s: %s", placement->rank, launch->folder, strerror(errno));
        ready.channel[0] = 0;
    }
    recorder.sync = clock_sync_new(launch->folder, &launch->config, recorder.epoch);
    ready.master = master_agree(launch, placement, recorder.sync);
    recorder.own_port = environment_get(environ, "MASTER_PORT") ? 0 : ready.master.port;
    send(supervisor, &ready, sizeof ready, MSG_NOSIGNAL);
    recorder.window = (struct window){&launch->config, .launched = monotonic_ns()};
    window_advance(&recorder.window, recorder.window.launched);
    record(&recorder);
    finish(&recorder);
}
