/* Sends and receives on the host, of gloo and MPI. Their entries have CALL_NAMES_PEER, and their
 * exits the fields that follow. */
#pragma once

#include "trace/format/rank_format.h"

enum {
    /* Counts the messages of one group, route and tag from 0, recorded or not; -1 if unknown.
     * Receives are counted as they end, so their entries have the count so far. */
    EXIT_SEQUENCE = RECEIVE_EXIT_FIELDS,
    EXIT_WAITED, /* for how long, up to the exit, a thread was blocked on it */
    EXIT_THREAD, /* that thread */
    EXIT_FLAGS,
    MESSAGE_EXIT_FIELDS
};

enum exit_flag {
    EXIT_NO_MESSAGE = 1,  /* a probe, or a request that was cancelled or given up */
    EXIT_SHARED_WAIT = 2, /* the wait was for others too, so it may have been done earlier */
    EXIT_FOLLOWS_GAP = 4, /* since the last such exit, some were left out of a flood */
};

/* RECORD_WAIT: a thread begins to wait for a call that has been entered, or stops with it undone.
 */
enum {
    WAIT_CALL,
    WAIT_BEGINS,
    WAIT_FIELDS
};
