/* Clock probes over UDP. A launcher sends its time, and the hub answers with its own. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/text.h"
#include "collector/clock/rendezvous.h"

enum probe_purpose {
    PROBE_MEASURING,
    PROBE_LEAVING
};

/* Numbers are little-endian. */
struct probe_request {
    char token[TOKEN_SIZE - 1];
    uint64_t client, purpose;
    int64_t sent;
};

/* Smaller than the request, so that the port amplifies nothing. */
struct probe_reply {
    int64_t sent; /* as in the request */
    int64_t monotonic, epoch;
};

struct probe_hub;

/* Answers requests that carry `token`, from a thread of its own. NULL if no port is to be had. */
struct probe_hub *probe_hub_start(const char *token, int64_t epoch);
int probe_hub_port(const struct probe_hub *hub);

/* Waits at most `timeout` ns for `expected` clients to come, and for all that came to leave. */
void probe_hub_stop(struct probe_hub *hub, int expected, int64_t timeout);

struct probe_target {
    struct rendezvous hub;
    char address[INET6_ADDRSTRLEN]; /* the one that answers */
    uint64_t client;
};

struct probe_result {
    int64_t time;   /* monotonic */
    int64_t offset; /* our monotonic clock minus the hub's ... */
    int64_t error;  /* ... to within half the shortest round trip */
    int64_t hub_epoch;
};

/* These fail for a packet that is none of ours. The times are monotonic. */
bool probe_request_read(struct text packet, const char *token, struct probe_request *request);
bool probe_reply_read(struct text packet, int64_t sent, int64_t received,
                      struct probe_result *result);

/* Finds the address at which the target's hub answers. */
bool probe_locate(struct probe_target *target);
bool probe_measure(const struct probe_target *target, enum probe_purpose purpose,
                   struct probe_result *best);
