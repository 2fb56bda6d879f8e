/* A process's link to its recorder. All of libddptrace.so runs inside the user's job: it never
 * exits, prints or blocks for long, keeps errno, and needs nothing but the C library. */
#pragma once

#include "collector/channel.h"
#include "collector/ring.h"

#define EXPORT __attribute__((visibility("default")))
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

/* NULL while this process is not a rank that is being recorded. */
extern struct ring *_Atomic session_ring;

/* Whether the process runs under `ddptrace record`. */
bool session_has_recorder(void);

/* Starts recording as that rank, unless already doing so. Returns whether it records. */
bool session_join(int rank, int world_size);

/* For a process that trains but has told no rank: takes the launcher's. Does nothing if the
 * process has joined, or was forked from one that has. */
bool session_join_as_launched(void);

/* Call on entering a call that ends in session_join. `rank` is -1 if it is not known yet. */
void session_will_join(int rank, int world_size);

/* For a rare record of CHANNEL_RECORD_FIELDS at most, which is wanted even before joining. */
void session_write(const struct record *record);

/* -1 before joining. */
int session_rank(void);
int session_world_size(void);

/* When this process joined. */
int64_t session_start_time(void);

/* Counts the joins of this process and its ancestors. What was defined in an earlier session
 * means nothing in this one. */
int64_t session_number(void);

int64_t session_thread_id(void);

/* Helps the recorder to say why nothing was captured, if it comes to that. */
void session_saw(enum seen_library seen_library);
