/* A call in which ranks wait, and where each rank that it needs stands. The finders of each kind
 * know nothing of each other: wait_graph.h joins what they find. */
#pragma once

#include "analysis/hang/stillness.h"
#include "merger/alignment.h"

#define STUCK_KINDS(X)                                                                             \
    X(STUCK_COLLECTIVE, "collective")                                                              \
    X(STUCK_MESSAGE, "send_recv")                                                                  \
    X(STUCK_JOIN, "start_up")                                                                      \
    X(STUCK_GROUP, "making_group")                                                                 \
    X(STUCK_OUTSIDE, "outside_calls") /* no call at all, so it has no members */

enum stuck_kind {
    STUCK_KINDS(AS_ENUMERATOR)
};

#define MEMBER_STATES(X)                                                                           \
    X(MEMBER_ABSENT, "absent")                                                                     \
    X(MEMBER_QUEUED, "queued")     /* its host enqueued it, but its GPU never started it */        \
    X(MEMBER_ENQUEUED, "enqueued") /* its host enqueued it, and nothing more is known */           \
    X(MEMBER_INSIDE, "inside")                                                                     \
    X(MEMBER_FINISHED, "finished")                                                                 \
    X(MEMBER_NO_FILE, "no file")                                                                   \
    X(MEMBER_FILE_STOPS, "file stops")                                                             \
    X(MEMBER_RECORDS_LOST, "records lost")                                                         \
    X(MEMBER_SILENT, "silent") /* a log does not say where it stood */

enum member_state {
    MEMBER_STATES(AS_ENUMERATOR)
};

struct hang_member {
    int rank;
    const struct rank_summary *summary; /* NULL with no file */
    enum member_state state;
    const struct open_call *call; /* of a collective or message that it entered and has not left */
    int64_t entered, failed_at;   /* or UNKNOWN */
    bool only_posted;             /* it made a request, and is not blocked on it */
    enum collective_op op;        /* what it entered with, as far as is known */
    int64_t bytes, root;
    int signature;   /* equal for members with the same op, size and root; -1 if unknown */
    bool mismatched; /* its signature is not the single commonest one */
};

struct stuck_call {
    enum stuck_kind kind;
    const struct group *group; /* of a collective or message */
    int64_t sequence, bytes;   /* the operation and size are those of most members */
    enum collective_op op;
    int64_t entered, waited;
    bool needs_any;                  /* not all of the absent, but some whom we cannot tell */
    VEC(struct hang_member) members; /* by rank */
    int unidentified;                /* how many members' ranks are not known */
};

typedef VEC(struct stuck_call) stuck_call_vec;

struct stray_send {
    int sender;
    const struct group *group; /* NULL if it is that of the receive */
    int64_t tag, bytes;
};

struct stuck_search {
    const struct job *job; /* with its times on one clock */
    bool still_runs;
    int64_t least_wait; /* a call is stuck once ranks have waited longer */
    stuck_call_vec found;
    bool shows_starts; /* of a snapshot; see snapshot.h */
};

/* Each adds to `found`. Of a group's collectives, only the first that is stuck. */
void stuck_collectives_find(struct stuck_search *search);
void stuck_messages_find(struct stuck_search *search);
void stuck_setups_find(struct stuck_search *search);

/* For a receive whose sender is absent: the first of that rank's last sends to the waiter that have
 * another tag or group, and no receive. False if there is none. */
bool stuck_message_find_stray(const struct stuck_call *stuck, struct stray_send *stray);

/* Takes over the call's members, and keeps it if its `waited` is long enough. */
void stuck_search_offer(struct stuck_search *search, struct stuck_call *call);

struct stuck_call stuck_call_empty(enum stuck_kind kind);

/* Sets `entered` and `waited` from the members. A snapshot may leave `waited` UNKNOWN. */
void stuck_call_measure(struct stuck_call *call, bool still_runs);

/* From the first entry until the first member gave up, or else until INT64_MAX. */
struct interval stuck_call_span(const struct stuck_call *call);

size_t stuck_call_count(const struct stuck_call *call, bool (*belongs)(const struct hang_member *));

/* The lowest rank that is blocked in it, or else that waits at all; or NULL. */
const struct hang_member *stuck_call_waiter(const struct stuck_call *call);

/* A rank that is not in the call, and whose last known entry was at `last_entry`. It counts as
 * absent unless its file could have missed the entry. `peers_until` is how long the files of those
 * that entered go on. */
struct hang_member member_outside(const struct job *job, int rank, int64_t last_entry,
                                  int64_t peers_until);
struct hang_member member_inside(const struct rank_summary *summary, const struct open_call *call);

/* Whether the rank went on after a call of its failed at that time. */
bool rank_got_over(const struct rank_summary *summary, int64_t failed_at);

/* Whether its file ends well before that time, with no word of why. */
bool rank_file_stops(const struct rank_summary *summary, int64_t peers_until);

/* A member that entered after a peer had timed out counts as absent. */
void stuck_call_mark_too_late(struct stuck_call *call);

const char *stuck_kind_name(enum stuck_kind kind);
const char *member_state_name(enum member_state state);

static inline bool rank_is_snapshot(const struct rank_summary *summary)
{
    return summary->provides & IS_SNAPSHOT;
}

/* 0 if unknown. */
static inline int64_t member_elements(const struct hang_member *member)
{
    return member->call ? member->call->elements : 0;
}

static inline bool member_is_absent(const struct hang_member *member)
{
    return member->state <= MEMBER_QUEUED;
}

static inline bool member_is_unknown(const struct hang_member *member)
{
    return member->state >= MEMBER_NO_FILE;
}

static inline bool member_has_entered(const struct hang_member *member)
{
    return !member_is_absent(member) && !member_is_unknown(member);
}

static inline bool member_is_waiting(const struct hang_member *member)
{
    return member->state == MEMBER_ENQUEUED || member->state == MEMBER_INSIDE;
}

static inline bool member_is_inside(const struct hang_member *member)
{
    return member->state == MEMBER_INSIDE;
}

static inline bool member_has_finished(const struct hang_member *member)
{
    return member->state == MEMBER_FINISHED;
}

static inline bool member_is_mismatched(const struct hang_member *member)
{
    return member->mismatched;
}
