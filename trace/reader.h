/* What a reader of an input format gives to the rest of the program. */
#pragma once

/* What the files of a format hold. Later code asks for these, and never for the format. */
enum capability {
    /* All members of a communicator give a collective the same sequence number. */
    HAS_EXACT_SEQUENCE = 1 << 0,
    /* Every send and receive is there, in the order in which it was issued. */
    HAS_EXACT_P2P_ORDER = 1 << 1,
    /* The clock is never stepped, as a wall clock can be. */
    HAS_MONOTONIC_CLOCK = 1 << 2,
    /* A file begins when the job does. Without this, it is a window that opens in mid-run. */
    HAS_JOB_START = 1 << 3,
    /* A file goes on until the job ends, or until now. */
    HAS_JOB_END = 1 << 4,
    /* A summary's `final` is filled in: the open calls, and where the rank stood. */
    HAS_OPEN_CALLS = 1 << 5,
    /* A summary's `event_count` is the number of events in its timeline. */
    HAS_TIMELINE_EVENT_COUNT = 1 << 6,
    /* NCCL communicators list no members, but give the rank's `own_index`. Peers are indices too.
     */
    HAS_COMM_INDICES = 1 << 7,
};
