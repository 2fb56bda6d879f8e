/* The file in the output folder through which rank 0's launcher, the hub, tells the others where
 * it is. It holds the job's token, so only its owner may read it. */
#pragma once

#include <netinet/in.h>

#include "collector/config/placement.h"

#define TOKEN_SIZE 33 /* 128 random bits in hex */
#define MAX_ADDRESSES 12
#define ID_SIZE 64

/* Tells whether two processes share a kernel, and so a clock; and a network stack. */
struct host_identity {
    char boot[ID_SIZE], network[ID_SIZE];
};

struct rendezvous {
    char token[TOKEN_SIZE];
    int hub;                     /* a random number, never 0 */
    int probe_port, master_port; /* 0 when there is none */
    struct host_identity where;
    int address_count;
    char addresses[MAX_ADDRESSES][INET6_ADDRSTRLEN]; /* no loopback; IPv4 first */
};

struct host_identity host_identity_here(void);
bool same_kernel(const struct host_identity *a, const struct host_identity *b);
bool same_network(const struct host_identity *a, const struct host_identity *b);

uint64_t random_bits(void);

/* A fresh token and hub number, and this host's addresses. */
struct rendezvous rendezvous_here(void);

bool rendezvous_publish(const char *folder, const struct job_key *key,
                        const struct rendezvous *hub);
bool rendezvous_parse(const char *text, struct rendezvous *hub);
bool rendezvous_read(const char *folder, const struct job_key *key, struct rendezvous *hub);

/* Removes the file, unless another hub has replaced it. */
void rendezvous_withdraw(const char *folder, const struct job_key *key,
                         const struct rendezvous *hub);
