/* Finds the collective that a recorded job is stuck in. docs/hangs.md has the rules. */
#pragma once

#include "merger/alignment.h"

/* A member's state in that collective. */
#define MEMBER_STATES(X)                                                                           \
    X(MEMBER_ABSENT, "absent")                                                                     \
    X(MEMBER_QUEUED, "queued")     /* its host enqueued it, but its GPU never started it */        \
    X(MEMBER_ENQUEUED, "enqueued") /* its host enqueued it, and nothing more is known */           \
    X(MEMBER_INSIDE, "inside")                                                                     \
    X(MEMBER_FINISHED, "finished")                                                                 \
    X(MEMBER_NO_FILE, "no file")                                                                   \
    X(MEMBER_FILE_STOPS, "file stops")                                                             \
    X(MEMBER_RECORDS_LOST, "records lost")

enum member_state {
    MEMBER_STATES(AS_ENUMERATOR)
};

struct hang_member {
    int rank;
    const struct rank_summary *summary; /* NULL with no file */
    enum member_state state;
    const struct open_call *call; /* unless it has finished or never entered */
    enum collective_op op;        /* what it entered with, as far as is known */
    int64_t bytes, root;
    int signature;   /* equal for members with the same op, size and root; -1 if unknown */
    bool mismatched; /* its signature is not the single commonest one */
};

struct hang {
    const struct group *group;
    int64_t sequence, bytes; /* the operation and size are those of most members */
    enum collective_op op;
    int64_t entered, waited;
    bool still_runs;
    bool is_secondary;               /* every absent member waits in another collective */
    VEC(struct hang_member) members; /* by rank */
    int unidentified;                /* how many members' ranks are not known */
};

enum hang_status {
    HANG_NONE,
    HANG_NOT_YET, /* the job still runs, and has not waited `hang_after` */
    HANG_FOUND
};

/* Borrows from the job, whose times must be on one clock, and adds to its warnings. Free `members`
 * afterwards. */
enum hang_status hang_find(struct hang *hang, struct job *job, const struct step_range *steps,
                           int64_t hang_after);

/* The time from a job's last collective, step or kernel to its end. 0 if it exited cleanly. */
int64_t hang_final_silence(const struct job *job);

const char *member_state_name(enum member_state state);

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

static inline bool member_is_mismatched(const struct hang_member *member)
{
    return member->mismatched;
}
