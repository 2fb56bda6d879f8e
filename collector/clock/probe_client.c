/* The side of a clock probe that asks: every launcher but the hub. */
#include <endian.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/text.h"
#include "collector/clock/probe.h"

/* The shortest of many round trips is the one that met no queue and no scheduler. */
#define EXCHANGES 32
#define ANSWER_TIMEOUT (150 * MILLISECOND)
#define BURST_TIMEOUT (300 * MILLISECOND)

/* Not connected: a hub with several interfaces may answer from another address. */
struct link {
    int socket;
    struct addrinfo *peer;
};

static struct link link_open(const char *address, int port)
{
    struct link link = {.socket = -1};
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_DGRAM};
    char service[16];
    snprintf(service, sizeof service, "%d", port);
    if (getaddrinfo(address, service, &hints, &link.peer) == 0)
        link.socket = socket(link.peer->ai_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return link;
}

static void link_close(struct link *link)
{
    if (link->socket >= 0)
        close(link->socket);
    if (link->peer)
        freeaddrinfo(link->peer);
}

/* Returns when the request left, or UNKNOWN if it could not. */
static int64_t ask(const struct link *link, const struct probe_target *target,
                   enum probe_purpose purpose)
{
    struct probe_request request = {.client = target->client, .purpose = htole64(purpose)};
    memcpy(request.token, target->hub.token, sizeof request.token);
    int64_t sent = monotonic_ns();
    request.sent = (int64_t)htole64(sent);
    bool left = link->socket >= 0 && sendto(link->socket, &request, sizeof request, 0,
                                            link->peer->ai_addr, link->peer->ai_addrlen) > 0;
    return left ? sent : UNKNOWN;
}

static bool receive(const struct link *link, int64_t sent, struct probe_result *result)
{
    char packet[sizeof(struct probe_reply) + 1];
    ssize_t size = recv(link->socket, packet, sizeof packet, 0);
    return size > 0 && probe_reply_read((struct text){packet, size}, sent, monotonic_ns(), result);
}

/* Asks on all links at once, and returns the first that answers, or -1. */
static int race(const struct link *links, int count, const struct probe_target *target,
                struct probe_result *result)
{
    struct pollfd watched[MAX_ADDRESSES];
    int64_t sent[MAX_ADDRESSES], deadline = monotonic_ns() + ANSWER_TIMEOUT;
    bool any = false;
    for (int i = 0; i < count; i++) {
        sent[i] = ask(&links[i], target, PROBE_MEASURING);
        watched[i] = (struct pollfd){sent[i] == UNKNOWN ? -1 : links[i].socket, POLLIN, 0};
        any |= sent[i] != UNKNOWN;
    }
    while (any && monotonic_ns() < deadline &&
           poll(watched, count, ANSWER_TIMEOUT / MILLISECOND) > 0)
        for (int i = 0; i < count; i++)
            if (watched[i].revents && receive(&links[i], sent[i], result))
                return i;
    return -1;
}

bool probe_locate(struct probe_target *target)
{
    struct host_identity here = host_identity_here();
    bool local = same_network(&here, &target->hub.where);
    int count = target->hub.probe_port == 0 ? 0 : local ? 1 : target->hub.address_count;
    const char *addresses[MAX_ADDRESSES];
    struct link links[MAX_ADDRESSES] = {0};
    for (int i = 0; i < count; i++) {
        addresses[i] = local ? "127.0.0.1" : target->hub.addresses[i];
        links[i] = link_open(addresses[i], target->hub.probe_port);
    }
    struct probe_result ignored;
    int winner = race(links, count, target, &ignored);
    for (int i = 0; i < count; i++) {
        if (i == winner)
            snprintf(target->address, sizeof target->address, "%s", addresses[i]);
        link_close(&links[i]);
    }
    return winner >= 0;
}

bool probe_measure(const struct probe_target *target, enum probe_purpose purpose,
                   struct probe_result *best)
{
    struct link link = link_open(target->address, target->hub.probe_port);
    int64_t deadline = monotonic_ns() + BURST_TIMEOUT;
    best->error = INT64_MAX;
    for (int i = 0; i < EXCHANGES && monotonic_ns() < deadline; i++) {
        struct probe_result result;
        if (race(&link, 1, target, &result) == 0 && result.error < best->error)
            *best = result;
    }
    if (purpose == PROBE_LEAVING)
        ask(&link, target, PROBE_LEAVING);
    link_close(&link);
    return best->error != INT64_MAX;
}
