/* Turns the files and folders on a command line into a list of trace files. */
#pragma once

#include "base/tasks/scheduler.h"

#define TABLES_HAVE_NO_TIMES                                                                       \
    "operator tables hold no timestamps, so they cannot show who waits; 'ddptrace ops' reads them"

struct input_file {
    char *path;
    int64_t size;
    size_t locality; /* the processes that see it */
};
typedef VEC(struct input_file) input_file_vec;

struct input_request {
    string_vec names;    /* borrowed */
    const char *purpose; /* the command, output and run; all processes must agree on it */
    bool wants_logs;     /* in folders too */
    const char *output;  /* which must not replace an input; may be NULL */
};

/* Its context is the process's own input_request. */
extern const struct task_kind inputs_task;

/* Folders are searched to any depth, in name order, by every process on its own disks. A file
 * reached twice is listed once. */
bool inputs_expand(struct scheduler *scheduler, const struct input_request *request,
                   input_file_vec *files, string_vec *warnings, struct error *error);

void input_files_free(input_file_vec *files);

/* Fails if writing to `output`, which may be NULL, would replace that file. */
bool inputs_check_not_output(const char *output, const char *path, struct error *error);
