/* How a process of the job talks to its recorder. It greets the recorder's socket when it starts,
 * and connects again to say which rank it is and to get a ring in shared memory. From then on it
 * only writes to the ring: it holds no file and runs no thread, and what it wrote outlives it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/numbers.h"

#define CHANNEL_VARIABLE "DDPTRACE_CHANNEL"
/* Settings that the job needs before it is a rank and has a ring. */
#define CHANNEL_TIMING_VARIABLE "DDPTRACE_CHANNEL_TIMING"
#define HOOKS_ONLY_VARIABLE "DDPTRACE_NCCL_HOOKS_ONLY"
#define CUPTI_LIBRARY_VARIABLE "DDPTRACE_CUPTI_LIBRARY"
#define STALL_FLUSH_VARIABLE "DDPTRACE_STALL_FLUSH_S"
#define LET_READ_VARIABLE "DDPTRACE_SAMPLE_STACKS"
#define LIBRARY_NAME "libddptrace.so"
#define CHANNEL_VERSION 5
#define CHANNEL_CLOCK_EXCHANGES 5
#define CHANNEL_RECORD_FIELDS 4

enum channel_kind {
    CHANNEL_LIBRARIES, /* `flags` tell what the process has loaded; no reply */
    CHANNEL_HELLO,     /* likewise, from one that may become a rank */
    CHANNEL_RECORD,    /* from one that has no ring; no reply */
    CHANNEL_CLOCK,     /* the reply has the recorder's monotonic time */
    CHANNEL_JOIN,      /* the reply has the ring's id, KEEP_RING, or -1 */
};

/* The process had joined with an assumed rank, and goes on in that ring under its true one. */
#define KEEP_RING (-2)

enum seen_library {
    SAW_LIBRARY = 1,
    SAW_TORCH = 2,
    SAW_PYTHON_HOOK = 4,
    SAW_MPI = 8,
    SAW_OTHER_MPI = 16,
    SAW_PYTHON = 32,
    SAW_JOINING = 64 /* it is entering init_process_group or MPI_Init */
};

struct channel_request {
    int32_t version, kind, flags;
    int32_t rank, world_size; /* -1: take them from the environment */
    int64_t clock_offset;     /* the process's monotonic clock minus the recorder's ... */
    int64_t clock_error;      /* ... to within this */
    int64_t epoch;
    struct {
        int64_t time, fields[CHANNEL_RECORD_FIELDS];
        int32_t kind;
    } record;
    char text[32768]; /* the record's, or chosen NAME=VALUE strings; the message ends after it */
};

struct channel_reply {
    int64_t value;
    int32_t rank, world_size;
};

/* An abstract address, which leaves nothing behind in the file system. */
static inline socklen_t channel_address(const char *name, struct sockaddr_un *address)
{
    size_t length = (size_t)min64((int64_t)strlen(name), sizeof address->sun_path - 1);
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(address->sun_path + 1, name, length);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
}

/* The wall clock minus the monotonic one. Events are timed on the monotonic clock, which nobody
 * steps, and this turns them into dates. The coarse clocks give the difference exactly. */
static inline int64_t wall_clock_epoch(void)
{
    int64_t epoch = 0;
    for (int attempt = 0; attempt < 4; attempt++) {
        int64_t before = clock_now_ns(CLOCK_MONOTONIC_COARSE);
        epoch = clock_now_ns(CLOCK_REALTIME_COARSE) - before;
        if (clock_now_ns(CLOCK_MONOTONIC_COARSE) == before)
            break;
    }
    return epoch;
}
