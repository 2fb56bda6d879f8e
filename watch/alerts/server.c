#include "watch/alerts/server.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/numbers.h"

#define MOST_CLIENTS 64
#define LONGEST_REQUEST 8192
#define PATIENCE (30 * SECOND)
#define POLL_MS 1000
#define PAUSE_WITHOUT_FILES_US 100000

/* A whole response, which the clients that asked while it was the newest share. */
struct response {
    _Atomic int users;
    size_t head_size, size;
    char bytes[];
};

struct client {
    int socket;
    int64_t arrived;
    byte_vec request;
    struct response *response; /* NULL while the request is read */
    size_t sent, size;
};

struct server {
    int listener, stop;
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock;
    struct response *newest;    /* under the lock */
    VEC(struct client) clients; /* the thread's own; oldest first */
};

static struct response *response_of(const char *status, struct text body)
{
    char *head = xformat("HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                         "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
                         status, body.length);
    size_t head_size = strlen(head);
    struct response *response = xmalloc(sizeof *response + head_size + body.length);
    atomic_init(&response->users, 1);
    response->head_size = head_size;
    response->size = head_size + body.length;
    memcpy(mempcpy(response->bytes, head, head_size), body.bytes, body.length);
    free(head);
    return response;
}

static void release(struct response *response)
{
    if (response && --response->users == 0)
        free(response);
}

/* NULL for a request of the metrics. */
static const char *refusal_of(struct text request)
{
    const char *space = memchr(request.bytes, ' ', request.length);
    if (request.length > LONGEST_REQUEST)
        return "431 Request Header Fields Too Large";
    if (!space)
        return "400 Bad Request";
    struct text target = text_after(request, (size_t)(space + 1 - request.bytes));
    if (!text_starts(target, "/metrics ") && !text_starts(target, "/metrics?"))
        return "404 Not Found";
    return text_starts(request, "GET ") || text_starts(request, "HEAD ") ? NULL
                                                                         : "405 Method Not Allowed";
}

static void answer(struct server *server, struct client *client)
{
    struct text request = text_in(&client->request);
    const char *refusal = refusal_of(request);
    if (refusal) {
        client->response = response_of(refusal, text_of("Only GET /metrics is served here.\n"));
    } else {
        pthread_mutex_lock(&server->lock);
        client->response = server->newest;
        client->response->users++;
        pthread_mutex_unlock(&server->lock);
    }
    client->size =
        text_starts(request, "HEAD ") ? client->response->head_size : client->response->size;
}

static bool is_sending(const struct client *client)
{
    return client->sent < client->size;
}

/* False when it is done. It is read until it closes, since unread bytes would reset the connection
 * and cost it the answer. */
static bool advance(struct server *server, struct client *client)
{
    if (is_sending(client)) {
        ssize_t sent = send(client->socket, client->response->bytes + client->sent,
                            client->size - client->sent, MSG_NOSIGNAL);
        client->sent += (size_t)max64(sent, 0);
        if (!is_sending(client))
            shutdown(client->socket, SHUT_WR);
        return sent >= 0 || errno == EAGAIN;
    }
    char bytes[LONGEST_REQUEST];
    ssize_t length = recv(client->socket, bytes, sizeof bytes, 0);
    if (length <= 0 || client->response)
        return length > 0 || (length < 0 && errno == EAGAIN);
    bytes_add(&client->request, (struct text){bytes, (size_t)length});
    struct text request = text_in(&client->request);
    if (request.length > LONGEST_REQUEST || text_has(request, "\n\r\n") ||
        text_has(request, "\n\n"))
        answer(server, client);
    return true;
}

static void drop(struct server *server, struct client *client)
{
    close(client->socket);
    release(client->response);
    VEC_FREE(client->request);
    size_t later = (size_t)(&VEC_LAST(server->clients) - client);
    memmove(client, client + 1, later * sizeof *client);
    server->clients.count--;
}

/* With no room, the oldest goes that is not being answered, so idle ones cannot lock others out. */
static void admit(struct server *server)
{
    int link = accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    bool lacks_files = link < 0 && (errno == EMFILE || errno == ENFILE);
    if (server->clients.count == MOST_CLIENTS || (lacks_files && server->clients.count)) {
        struct client *oldest = server->clients.items;
        for (size_t i = server->clients.count; i--;)
            oldest = is_sending(&server->clients.items[i]) ? oldest : &server->clients.items[i];
        drop(server, oldest);
    } else if (lacks_files) {
        usleep(PAUSE_WITHOUT_FILES_US);
    }
    if (link >= 0)
        VEC_PUSH(server->clients, (struct client){link, .arrived = monotonic_ns()});
}

static void *serve(void *context)
{
    struct server *server = context;
    for (;;) {
        struct pollfd all[2 + MOST_CLIENTS] = {{server->stop, POLLIN, 0},
                                               {server->listener, POLLIN, 0}};
        struct pollfd *polled = all + 2;
        VEC_EACH (client, server->clients)
            polled[client - server->clients.items] =
                (struct pollfd){client->socket, is_sending(client) ? POLLOUT : POLLIN, 0};
        poll(all, 2 + server->clients.count, server->clients.count ? POLL_MS : -1);
        if (all[0].revents)
            return NULL;
        for (size_t i = server->clients.count; i--;) {
            struct client *client = &server->clients.items[i];
            if ((polled[i].revents && !advance(server, client)) ||
                monotonic_ns() - client->arrived > PATIENCE)
                drop(server, client);
        }
        if (all[1].revents)
            admit(server);
    }
}

/* Sets errno on failure. */
static int listen_at(const struct addrinfo *place)
{
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0)
        return -1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(listener, place->ai_addr, place->ai_addrlen) == 0 && listen(listener, SOMAXCONN) == 0)
        return listener;
    int cause = errno;
    close(listener);
    errno = cause;
    return -1;
}

/* Returns the host, which the caller frees; or NULL. */
static char *split_address(const char *address, const char **port)
{
    const char *colon = strrchr(address, ':');
    struct text host = {address, colon ? (size_t)(colon - address) : 0};
    *port = colon ? colon + 1 : address;
    int64_t number = text_to_int(text_of(*port));
    bool has_brackets = host.length > 2 && address[0] == '[' && colon[-1] == ']';
    if (number < 0 || number > UINT16_MAX || (!has_brackets && text_has(host, ":")))
        return NULL;
    return has_brackets  ? xstrndup(address + 1, host.length - 2)
           : host.length ? xstrndup(address, host.length)
                         : xstrdup("127.0.0.1");
}

static void tell_port(int listener)
{
    struct sockaddr_storage own;
    socklen_t size = sizeof own;
    char port[NI_MAXSERV];
    if (getsockname(listener, (struct sockaddr *)&own, &size) == 0 &&
        getnameinfo((struct sockaddr *)&own, size, NULL, 0, port, sizeof port, NI_NUMERICSERV) == 0)
        say("serving /metrics on port %s", port);
}

struct server *server_open(const char *address, struct error *error)
{
    const char *port;
    char *host = split_address(address, &port);
    if (!host) {
        error_set(error, "--listen takes PORT, HOST:PORT or [IPV6]:PORT, not \"%s\"", address);
        return NULL;
    }
    struct addrinfo *places = NULL, hints = {AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int unresolved = getaddrinfo(host, port, &hints, &places), listener = -1;
    for (const struct addrinfo *place = places; place && listener < 0; place = place->ai_next)
        listener = listen_at(place);
    int stop = listener < 0 ? -1 : eventfd(0, EFD_CLOEXEC);
    if (stop < 0)
        error_set(error, "cannot listen on %s: %s", address,
                  unresolved ? gai_strerror(unresolved) : strerror(errno));
    if (places)
        freeaddrinfo(places);
    free(host);
    if (stop < 0) {
        if (listener >= 0)
            close(listener);
        return NULL;
    }
    if (text_to_int(text_of(port)) == 0)
        tell_port(listener);
    struct server *server = xmalloc(sizeof *server);
    *server = (struct server){listener, stop, .lock = PTHREAD_MUTEX_INITIALIZER};
    return server;
}

void server_publish(struct server *server, struct text metrics, string_vec *warnings)
{
    struct response *fresh = response_of("200 OK", metrics);
    pthread_mutex_lock(&server->lock);
    struct response *old = server->newest;
    server->newest = fresh;
    pthread_mutex_unlock(&server->lock);
    bool is_first = !old;
    release(old);
    if (server->has_thread)
        return;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int cause = pthread_create(&server->thread, NULL, serve, server);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    server->has_thread = cause == 0;
    if (cause && is_first)
        WARN(warnings, "--listen cannot serve yet, as no thread starts: %s.", strerror(cause));
}

void server_close(struct server *server)
{
    if (server->has_thread) {
        eventfd_write(server->stop, 1);
        pthread_join(server->thread, NULL);
    }
    while (server->clients.count)
        drop(server, &VEC_LAST(server->clients));
    VEC_FREE(server->clients);
    release(server->newest);
    close(server->listener);
    close(server->stop);
    free(server);
}
