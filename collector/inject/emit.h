/* What the hooks record. All of it is thread-safe, and does nothing outside a session. */
#pragma once

#include "collector/inject/session.h"

struct group_handle {
    int64_t id;
    int64_t session; /* 0 for a group that is not recorded */
};

/* How much is to be recorded now. `ring` may be NULL. */
enum detail emit_detail(const struct ring *ring);

int64_t emit_current_step(void);

/* Light detail records forward, backward and the other phases only while CUPTI is on. */
void emit_set_sampled(bool is_sampled);

int64_t emit_new_group_id(void);
int64_t emit_new_call_id(void);

/* How often this process has asked for that key before, or -1 if it has asked for too many. */
int64_t emit_next_ordinal(uint64_t key);

/* Call when the group is created: members and order of creation identify it across ranks.
 * `members` are ranks of the whole job, or NULL if unknown. */
struct group_handle emit_group(enum backend backend, const int *members, int size);

struct call_details {
    enum collective_op op;
    int64_t sequence, bytes, root; /* -1 when unknown */
    unsigned flags;
};

/* Returns what emit_exit needs, which is 0 if the call is not recorded. */
int64_t emit_enter(struct group_handle group, const struct call_details *call);
void emit_exit(int64_t call, bool failed);

/* Returns the time. Until the span is emitted, the rank's heartbeat says that it is inside. */
int64_t emit_span_start(enum span_kind kind);
void emit_span(enum span_kind kind, int64_t start, int64_t end, int64_t value);

struct phase_details {
    int64_t off_cpu, input_size; /* 0 when unknown */
    bool is_inferred;
};
void emit_phase(enum span_kind kind, int64_t start, int64_t end, struct phase_details details);

/* Ends the current step, and so may open or close the config's window of steps. */
void emit_step(int64_t start, int64_t end);

/* A sentence for the report's warnings. */
void emit_note(const char *sentence);

/* Counts a call that a hook saw but could not record. */
void emit_loss(void);
