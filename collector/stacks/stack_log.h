/* Turns stacks into records, with a bounded table of their frames, and queues them for the
 * recorder's main thread. Only stack_log_collect may be called on that one. */
#pragma once

#include <pthread.h>

#include "base/names.h"
#include "trace/format/rank_format_stacks.h"

struct named_frame {
    struct text function; /* as in RECORD_FUNCTION; see function_text */
    int line;
};
typedef VEC(struct named_frame) named_stack; /* outermost first */

enum stack_note {
    NOTE_FORBIDDEN,
    NOTE_UNKNOWN_VERSION,
    NOTE_TORN,
    NOTE_TOO_MANY_TASKS,
    NOTE_TABLE_FULL,
    NOTE_QUEUE_FULL,
    NOTE_NO_NATIVE_STACK,
};

typedef VEC(struct record) record_vec;

struct stack_log {
    size_t most_frames;
    struct names functions, frames;
    uint32_t refused[4096]; /* hashes of stacks that were cut short */
    unsigned notes;
    pthread_mutex_t lock;
    record_vec queue; /* owns the texts */
};

void stack_log_init(struct stack_log *log, size_t most_frames);

/* The caller frees it. */
char *function_text(const char *name, const char *file);

/* Defines what is new, and returns the id of the innermost frame. As the table fills, it keeps its
 * room for stacks that recur, and then for those that `stand_still`. Others are cut short to the
 * callers that it has, which may leave 0. */
uint32_t stack_log_define(struct stack_log *log, const named_stack *stack, bool is_native,
                          bool stands_still, int64_t now);

void stack_log_sample(struct stack_log *log, uint32_t frame, int64_t thread, unsigned flags,
                      int64_t start, int64_t end);

/* Only the first of each kind is kept. Takes the sentence, and frees it. */
void stack_log_note(struct stack_log *log, enum stack_note kind, char *sentence);

void stack_log_collect(struct stack_log *log, void (*accept)(void *context, struct record *record),
                       void *context);

void stack_log_free(struct stack_log *log);
