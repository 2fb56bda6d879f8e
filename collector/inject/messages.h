/* Records a send or receive on the host, from its posting through any wait to its end. A program
 * may make millions a second, so only a share of a flood is kept. Times are monotonic_ns's. */
#pragma once

#include "base/intervals.h"
#include "collector/inject/emit.h"
#include "trace/format/rank_format_p2p.h"

#define ANY (-1)

struct message { /* set the first five; the rest starts as zeroes */
    struct group_handle group;
    int peer, tag;  /* the peer is an index in the group; either may be ANY */
    int64_t bytes;  /* -1 if unknown */
    unsigned flags; /* its direction, and CALL_BLOCKS_HOST or CALL_NONBLOCKING */
    bool has_waited, is_awaited;
    int64_t sequence, posted;
    int64_t call; /* 0 while it has no entry */
    struct parked_call *parked;
    int64_t parked_id;
};

void message_post(struct message *message, int64_t now);

/* Around each time that a thread blocks on a message with CALL_NONBLOCKING. message_end also stops
 * the wait. */
void message_wait(struct message *message, int64_t now);
void message_stop_waiting(struct message *message);

struct message_end {
    struct interval wait; /* it ends when the message does, and is empty if nobody was blocked */
    bool failed;
    unsigned flags; /* enum exit_flag */
    int index;      /* among those that the same wait ends */
};

/* First give a receive the peer, tag and size that it turned out to have. */
void message_end(struct message *message, struct message_end end);

/* For one that takes its course unseen. After such a receive, its route is no longer counted. */
void message_abandon(struct message *message);
