/* Follows requests to the wait or test that finds them done. */
#pragma once

#include "collector/inject/messages.h"
#include "mpi/abi.h"

struct mpi_message {
    struct message message;
    int first_peer; /* across two groups, the remote one is listed after the rank's own */
};

/* Ends a message whose call has returned. `status` may be NULL for a send. */
void mpi_message_end(struct mpi_message *ended, const int *status, struct message_end end);

/* `call` is what emit_enter returned. */
void request_follow_collective(word request, int64_t call);

/* For a message that has been posted. */
void request_follow_message(word request, struct mpi_message *message);

/* Keeps a message that is not yet posted under the handle of a persistent request, or of a matched
 * probe's MPI_Message. */
void request_keep(word handle, const struct mpi_message *message);
/* Takes it out again. False if there is none. */
bool request_take(word handle, struct mpi_message *message);

/* A thread that tests or probes in a tight loop waits just as one that blocks. Call these around
 * each attempt. poll_begin returns the time, less what the thread has spent on polling so far. */
int64_t poll_begin(void);
int64_t poll_end(bool has_succeeded);
