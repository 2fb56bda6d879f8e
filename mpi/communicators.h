/* The communicators of the job, from MPI_Init on. */
#pragma once

#include "mpi/abi.h"

struct communicator {
    struct group_handle group;
    int rank, size;
    bool inter;
    int64_t next_sequence; /* MPI has all members make a communicator's collectives in one order */
};

/* NULL for a null handle, and when there is no room to follow it. */
struct communicator *communicator_of(word handle);
