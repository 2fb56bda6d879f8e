/* Messages between the processes of a sharded run. mpi/shard/ provides one over MPI. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LINK_LONGEST_MESSAGE (64 << 20)
#define LINK_FOREVER INT64_MAX

struct link {
    int self, size;
    /* False if it is not done within `timeout` nanoseconds. After that the link can only be
     * aborted. A message is received with the length that it was sent with. */
    bool (*send)(int to, const void *bytes, size_t length, int64_t timeout);
    bool (*receive)(int from, void *bytes, size_t length, int64_t timeout);
    void (*close)(void);       /* every process must call it */
    void (*abort)(int status); /* ends all processes */
};

#define LINK_OPENER "ddptrace_link_open"
typedef bool link_opener(struct link *link);
