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
#include "collector/recorder/rank_table.h"

#define IDLE_PAUSE_MS 1000
#define HUB_LINGER (2 * SECOND)
#define LAST_RANKS_PATIENCE (5 * SECOND)
#define LAST_RANKS_PAUSE_MS 20
#define LONGEST_DELAY SECOND
#define MAX_CLIENTS 256

/* A process of the job that has connected. */
struct client {
    int socket;
    pid_t pid;
    bool was_offered_ring;
};

struct recorder {
    const struct placement *placement;
    int supervisor, listener;
    char id[17];
    struct command_status command;
    struct window window;
    unsigned window_signals_seen;
    VEC(struct client) clients;
    struct rank_table table;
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

static string_vec variables_in(struct channel_request *request, size_t size)
{
    string_vec variables = {0};
    for (size_t at = 0; at < size; at += strlen(request->text + at) + 1)
        VEC_PUSH(variables, request->text + at);
    VEC_PUSH(variables, NULL);
    return variables;
}

static void take_record(struct recorder *recorder, const struct client *client,
                        const struct channel_request *request, size_t text_length)
{
    struct record record = {request->record.kind, monotonic_ns(), CHANNEL_RECORD_FIELDS,
                            .text = request->text, .text_length = text_length};
    memcpy(record.fields, request->record.fields, sizeof request->record.fields);
    /* Its own time is better, as we may have been busy; unless it has a clock of its own. */
    if (request->record.time <= record.time && request->record.time > record.time - LONGEST_DELAY)
        record.time = request->record.time;
    if (record.kind > RECORD_IDENTITY && record.kind < RECORD_KIND_LIMIT)
        rank_table_take(&recorder->table, client->pid, &record);
}

/* False when the client is done. */
static bool serve(struct recorder *recorder, struct client *client)
{
    static struct channel_request request;
    const ssize_t head_size = offsetof(struct channel_request, text);
    ssize_t size = recv(client->socket, &request, sizeof request - 1, 0);
    if (size < head_size || request.version != CHANNEL_VERSION || client->was_offered_ring)
        return size < 0 && errno == EAGAIN;
    size_t text_length = (size_t)(size - head_size);
    request.text[text_length] = 0;
    recorder->table.seen_libraries |= request.flags;
    string_vec variables = variables_in(&request, text_length);
    struct channel_reply reply = {.value = monotonic_ns()};
    if (request.kind == CHANNEL_HELLO)
        rank_table_greet(&recorder->table, client->pid, &request, variables.items);
    else if (request.kind == CHANNEL_RECORD)
        take_record(recorder, client, &request, text_length);
    else if (request.kind == CHANNEL_JOIN)
        reply = rank_table_join(&recorder->table, client->pid, &request, variables.items);
    client->was_offered_ring = request.kind == CHANNEL_JOIN && reply.value >= 0;
    VEC_FREE(variables);
    return (request.kind == CHANNEL_CLOCK || request.kind == CHANNEL_JOIN) &&
           send(client->socket, &reply, sizeof reply, MSG_NOSIGNAL) == sizeof reply;
}

static void accept_clients(struct recorder *recorder)
{
    int link;
    while (recorder->clients.count < MAX_CLIENTS &&
           (link = accept4(recorder->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0) {
        struct ucred peer;
        socklen_t size = sizeof peer;
        if (getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid())
            VEC_PUSH(recorder->clients, (struct client){link, peer.pid, false});
        else
            close(link);
    }
}

static void close_client(const struct recorder *recorder, const struct client *client)
{
    VEC_EACH (recording, recorder->table.recordings)
        (*recording)->joined |= client->was_offered_ring && (*recording)->reader.ring &&
                                (*recording)->pid == client->pid;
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
            close_client(recorder, client);
    }
    recorder->clients.count = kept;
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

static void read_news(struct recorder *recorder)
{
    if (recv(recorder->supervisor, &recorder->command, sizeof recorder->command, 0) ==
        sizeof recorder->command)
        return;
    /* The supervisor closes its socket unannounced only on SIGKILL, which ends the command too. */
    recorder->command.ended = true;
    recorder->command.wait_status = W_EXITCODE(0, SIGKILL);
}

/* Returns whether the supervisor has news. */
static bool await_work(const struct recorder *recorder, int pause)
{
    VEC(struct pollfd) watched = {0};
    VEC_PUSH(watched, (struct pollfd){recorder->supervisor, POLLIN, 0});
    if (recorder->clients.count < MAX_CLIENTS)
        VEC_PUSH(watched, (struct pollfd){recorder->listener, POLLIN, 0});
    VEC_EACH (client, recorder->clients)
        VEC_PUSH(watched, (struct pollfd){client->socket, POLLIN, 0});
    /* On older kernels, how a rank ended can be read only until its parent has reaped it. */
    VEC_EACH (recording, recorder->table.recordings)
        VEC_PUSH(watched, (struct pollfd){(*recording)->end.pidfd, POLLIN, 0});
    poll(watched.items, watched.count, pause);
    bool has_news = watched.items[0].revents;
    VEC_FREE(watched);
    return has_news;
}

/* Runs until the command has ended, or the supervisor is gone. */
static void record(struct recorder *recorder)
{
    read_news(recorder);
    if (recorder->command.pid && recorder->listener >= 0)
        rank_table_start(&recorder->table);
    for (int pause = 0; !recorder->command.ended;) {
        if (await_work(recorder, pause))
            read_news(recorder);
        advance_window(recorder);
        serve_clients(recorder);
        pause = (int)min64(rank_table_advance(&recorder->table), IDLE_PAUSE_MS);
    }
}

/* Lightning's rank 0 starts the other ranks, and may end a moment before them. */
static void await_last_ranks(struct recorder *recorder)
{
    int64_t deadline = monotonic_ns() + LAST_RANKS_PATIENCE;
    while (recorder->command.wait_status == 0 && rank_table_has_other_ranks(&recorder->table) &&
           monotonic_ns() < deadline) {
        serve_clients(recorder);
        poll(NULL, 0, (int)min64(rank_table_advance(&recorder->table), LAST_RANKS_PAUSE_MS));
    }
}

static void finish(struct recorder *recorder)
{
    const struct placement *placement = recorder->placement;
    serve_clients(recorder);
    VEC_EACH (client, recorder->clients)
        close_client(recorder, client);
    rank_table_finish(&recorder->table, recorder->listener >= 0 && recorder->command.pid);
    /* A failed rank must not keep its peers running. */
    bool succeeded = recorder->command.wait_status == 0 && recorder->listener >= 0;
    clock_sync_free(recorder->table.sync, placement->rank == 0 ? placement->world_size - 1 : 0,
                    succeeded ? HUB_LINGER : 0);
    VEC_FREE(recorder->clients);
}

void recorder_run(const struct launch *launch, const struct placement *placement, int supervisor)
{
    struct recorder recorder = {.placement = placement, .supervisor = supervisor, .listener = -1};
    struct recorder_ready ready = {0};
    int64_t epoch = wall_clock_epoch();
    snprintf(recorder.id, sizeof recorder.id, "%016" PRIx64, random_bits());
    snprintf(ready.channel, sizeof ready.channel, "ddptrace-%s", recorder.id);
    if (!make_folder(launch->folder) || (recorder.listener = listen_on(ready.channel)) < 0) {
        say("rank %d runs unrecorded: %s: %s", placement->rank, launch->folder, strerror(errno));
        ready.channel[0] = 0;
    }
    struct clock_sync *sync = clock_sync_new(launch->folder, &launch->config, epoch);
    ready.master = master_agree(launch, placement, sync);
    int own_port = environment_get(environ, "MASTER_PORT") ? 0 : ready.master.port;
    recorder.table = (struct rank_table){launch,
                                         placement,
                                         &recorder.window,
                                         recorder.id,
                                         epoch,
                                         own_port,
                                         sync,
                                         .command = &recorder.command};
    send(supervisor, &ready, sizeof ready, MSG_NOSIGNAL);
    recorder.window = (struct window){&launch->config, .launched = monotonic_ns()};
    window_advance(&recorder.window, recorder.window.launched);
    record(&recorder);
    await_last_ranks(&recorder);
    finish(&recorder);
}
