/* A rank file's sends and receives on the host, where it names their peers. */
#pragma once

#include "trace/ddpt/rank_events.h"

/* A group as the file defines it. */
struct recorded_group {
    size_t index; /* in the summary */
    int64_t id, backend;
    int64_t source; /* enum nccl_source */
    int_vec order;  /* the members by index; empty if the summary's sorted list serves */
};

struct open_message {
    int64_t id, thread;
    int64_t awaited; /* since when a thread is blocked on it, or UNKNOWN */
    struct call call;
    const char *backend;
    const int *members; /* by index; NULL if an index is a rank */
    size_t member_count;
    bool has_ended;
};

struct rank_messages {             /* all zeroes is empty */
    VEC(struct open_message) open; /* by id */
    size_t ended, failed;
    struct interval last_wait;
    int64_t last_end;
    interval_set gaps;          /* in which some were left out */
    size_t earlier_collectives; /* that have left the summary in pieces */
};

void rank_messages_enter(struct rank_messages *messages, const struct rank_summary *summary,
                         const struct record *entry, const struct recorded_group *recorded,
                         const char *backend);
void rank_messages_wait(struct rank_messages *messages, const struct record *wait);

/* False if the exit is not that of an open message. */
bool rank_messages_exit(struct rank_messages *messages, struct rank_events *events,
                        const struct record *exit);

/* Adds `gaps` to the summary's `untraced`, if they matter. */
void rank_messages_add_gaps(const struct rank_messages *messages, struct rank_summary *summary);

/* Adds those, and the open messages, to the summary. */
void rank_messages_finish(const struct rank_messages *messages, struct rank_events *events,
                          string_vec *warnings);
void rank_messages_free(struct rank_messages *messages);
