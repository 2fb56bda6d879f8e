/* The side of a clock probe that answers: the launcher of rank 0. */
#include <endian.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/names.h"
#include "base/numbers.h"
#include "collector/clock/probe.h"

struct probe_hub {
    char token[TOKEN_SIZE];
    int64_t epoch;
    int socket, port, stop_event;
    pthread_t thread;
    struct names came, left;
    _Atomic size_t came_count, left_count;
};

static void count_client(struct probe_hub *hub, const struct probe_request *request)
{
    struct text client = {(const char *)&request->client, sizeof request->client};
    if (hub->came_count >= MAX_RANKS)
        return;
    names_intern(&hub->came, client);
    if (le64toh(request->purpose) == PROBE_LEAVING)
        names_intern(&hub->left, client);
    hub->came_count = names_count(&hub->came);
    hub->left_count = names_count(&hub->left);
}

static void reply_to_one(struct probe_hub *hub)
{
    struct probe_request request;
    struct sockaddr_storage sender;
    socklen_t sender_size = sizeof sender;
    char packet[sizeof request + 1];
    ssize_t size = recvfrom(hub->socket, packet, sizeof packet, MSG_DONTWAIT,
                            (struct sockaddr *)&sender, &sender_size);
    if (size <= 0 || !probe_request_read((struct text){packet, size}, hub->token, &request))
        return;
    struct probe_reply reply = {request.sent, (int64_t)htole64(monotonic_ns()),
                                (int64_t)htole64(hub->epoch)};
    sendto(hub->socket, &reply, sizeof reply, MSG_DONTWAIT, (struct sockaddr *)&sender,
           sender_size);
    count_client(hub, &request);
}

static void *serve(void *context)
{
    struct probe_hub *hub = context;
    struct pollfd watched[] = {{hub->socket, POLLIN, 0}, {hub->stop_event, POLLIN, 0}};
    while (!watched[1].revents)
        if (poll(watched, COUNT_OF(watched), -1) > 0 && watched[0].revents)
            reply_to_one(hub);
    return NULL;
}

/* One IPv6 socket serves both families, where the host has IPv6 at all. */
static int open_port(int family, int *port)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {.v6 = {.sin6_family = family}};
    socklen_t size = family == AF_INET ? sizeof address.v4 : sizeof address.v6;
    int udp = socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0), off = 0;
    if (udp < 0)
        return -1;
    if ((family == AF_INET || setsockopt(udp, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0) &&
        bind(udp, &address.any, size) == 0 && getsockname(udp, &address.any, &size) == 0) {
        *port = ntohs(family == AF_INET ? address.v4.sin_port : address.v6.sin6_port);
        return udp;
    }
    close(udp);
    return -1;
}

static void release(struct probe_hub *hub)
{
    close(hub->socket);
    close(hub->stop_event);
    names_free(&hub->came);
    names_free(&hub->left);
    free(hub);
}

struct probe_hub *probe_hub_start(const char *token, int64_t epoch)
{
    struct probe_hub *hub = xcalloc(1, sizeof *hub);
    memcpy(hub->token, token, TOKEN_SIZE);
    hub->epoch = epoch;
    hub->stop_event = eventfd(0, EFD_CLOEXEC);
    hub->socket = open_port(AF_INET6, &hub->port);
    if (hub->socket < 0)
        hub->socket = open_port(AF_INET, &hub->port);
    if (hub->socket >= 0 && hub->stop_event >= 0 &&
        pthread_create(&hub->thread, NULL, serve, hub) == 0)
        return hub;
    release(hub);
    return NULL;
}

int probe_hub_port(const struct probe_hub *hub)
{
    return hub->port;
}

void probe_hub_stop(struct probe_hub *hub, int expected, int64_t timeout)
{
    int64_t deadline = monotonic_ns() + timeout;
    while ((hub->left_count < hub->came_count || (int)hub->came_count < expected) &&
           monotonic_ns() < deadline)
        poll(NULL, 0, 5);
    eventfd_write(hub->stop_event, 1);
    pthread_join(hub->thread, NULL);
    release(hub);
}
