/* Finds the runs in the inputs, and has the right one read. */
#pragma once

#include "trace/load/reruns.h"

struct run_choice {
    const struct input_request *inputs;
    const char *wanted; /* NULL for the newest of the preferred kind */
    bool wants_timeline;
    /* Reads a run, and lists what was usable. The list may borrow from what was read. */
    bool (*read)(void *context, struct run *run, run_part_vec *parts, struct error *error);
    /* Frees what was read, since that was not the run after all. */
    void (*forget)(void *context);
    void *context;

    /* The result. */
    char *name; /* the caller frees it */
    const struct reader *reader;
    bool has_others;
};

/* A kind of file that cannot be read gives way to the next. It is no failure if the last merely
 * has no usable file. `read` must add its warnings to the same list. */
bool run_choice_read(struct run_choice *choice, struct scheduler *scheduler, string_vec *warnings,
                     struct error *error);
