/* The fields of RECORD_HOST. The rules of rank_format.h hold. */
#pragma once

#include "trace/format/rank_format.h"

/* Each only rises, and is -1 where the host does not tell. Times are microseconds. */
enum host_counter {
    HOST_RUNNING,      /* the main thread was on a processor */
    HOST_RUN_DELAY,    /* it was ready, and had none */
    HOST_THROTTLED,    /* its cgroup had used up its quota */
    HOST_IO_WAIT,      /* it slept uninterruptibly, as for a disk or a file server; sampled */
    HOST_MAJOR_FAULTS, /* of the main thread */
    HOST_IO_BYTES,     /* that all its threads read and wrote, in files, pipes and some sockets */
    /* These are the whole host's. */
    HOST_TCP_SEGMENTS,
    HOST_TCP_RETRANSMITS,
    HOST_LINK_ERRORS, /* of all InfiniBand and RoCE ports */
    HOST_FIELDS
};
