/* Samples the threads of one Python process. */
#pragma once

#include "collector/stacks/python_code.h"

/* What the samples of one moment share, in all processes. */
struct pass {
    struct stack_log log;
    struct frame_reader reader;
    named_stack named;
    int64_t now;
};

struct python_thread {
    struct thread_trail trail;
    uint64_t pthread;
    int64_t tid;
    uint32_t frame;               /* of its last sample */
    int64_t since, seen, written; /* when it came there, was last read, and last written */
};

typedef VEC(struct python_thread) thread_vec;

struct python_threads {
    struct python_runtime runtime;
    unsigned flags;  /* of all its samples */
    int64_t own_pid; /* as the process itself sees it */
    struct code_cache codes;
    thread_vec list; /* by the address of their states */
    address_vec route;
    uint64_t main, gil;   /* the main thread's state, and the GIL */
    uint64_t oldest;      /* the state that ended the last listing */
    int64_t training_tid; /* set by the caller; 0 if unknown */
    uint64_t lead;        /* the state whose samples are STACK_IS_MAIN: that thread's, or `main` */
    bool pthreads_tell_tid;
    size_t passes_to_listing, turn;
    int64_t main_reads, main_failures;
};

void python_threads_init(struct python_threads *threads, const struct python_runtime *runtime,
                         unsigned flags);

/* Samples the main thread and the GIL's holder, for the time since `start`. False if the main
 * thread is in no Python code. */
bool python_threads_sample(struct python_threads *threads, struct pass *pass, int64_t start);

/* Samples the next of the other threads. False if all have been sampled at this moment. */
bool python_threads_sample_next(struct python_threads *threads, struct pass *pass, int64_t start);

/* Writes what was held back. */
void python_threads_free(struct python_threads *threads, struct pass *pass);
