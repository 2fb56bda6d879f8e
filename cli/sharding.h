/* Whether this process is one of several that share a report or a merge, and joining them. */
#pragma once

#include "base/error.h"
#include "base/tasks/link.h"

enum sharding {
    SHARD_IF_LAUNCHED, /* only if the launcher started this very command */
    SHARD_NEVER,
    SHARD_ALWAYS,
};

/* Leaves the link's size at 0 if this process works alone. */
bool sharding_join(const char *command, enum sharding choice, struct link *link,
                   struct error *error);

/* Ends this process with a message if it is still running after sharding_timeout(). */
void sharding_expect_end(void);

/* How long a process may send nothing before the others give up on it. */
int64_t sharding_timeout(void);
