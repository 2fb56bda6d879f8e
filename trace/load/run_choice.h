/* Finds the runs in the inputs, and has the right one read. */
#pragma once

#include "trace/load/runs.h"

/* What a file, once read, says of one rank. */
struct run_part {
    struct file_origin file;
    size_t amount; /* such as its events; the fuller of two copies has more */
};
typedef VEC(struct run_part) run_part_vec;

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

/* A kind of file of which none is usable gives way to the next. It is no failure if the last has
 * none either. `read` must add its warnings to the same list. */
bool run_choice_read(struct run_choice *choice, struct scheduler *scheduler, string_vec *warnings,
                     struct error *error);

/* The run that would be read first, among `runs`, which the caller frees; or NULL. */
struct run *run_choice_first(struct run_choice *choice, struct scheduler *scheduler, run_vec *runs,
                             string_vec *warnings, struct error *error);
