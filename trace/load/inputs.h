/* Turns the files and folders on a command line into a list of trace files. */
#pragma once

#include "base/tasks/scheduler.h"

#define TABLES_HAVE_NO_TIMES                                                                       \
    "operator tables hold no timestamps, so they cannot show who waits; 'ddptrace ops' reads them"

#define LOG_TELLS_OF_NO_FAILURE                                                                    \
    "no line of the log tells of a timeout or a failed rank, which does not show that the job "    \
    "was well; 'ddptrace record' shows why a job is slow or stuck"

#define NO_USABLE_FILE "none of the input files can be used"

struct input_file {
    char *path;
    int64_t size;
    size_t locality; /* the processes that see it */
    bool is_named;   /* by the user, and not just found */
    bool is_archive, is_pipe;
};
typedef VEC(struct input_file) input_file_vec;

struct input_request {
    string_vec names;    /* borrowed */
    const char *purpose; /* the command, output and run; all processes must agree on it */
    bool wants_tables;   /* for `ops`, which finds them in logs too */
    const char *output;  /* which must not replace an input; may be NULL */
};

/* Its context is the process's own input_request. */
extern const struct task_kind inputs_task;

/* Folders are searched to any depth, in name order, by every process on its own disks. A file
 * reached twice is listed once. An archive or a pipe is given to the first process that sees it. */
bool inputs_expand(struct scheduler *scheduler, const struct input_request *request,
                   input_file_vec *files, string_vec *warnings, struct error *error);

/* Says what was looked for. Always false. */
bool inputs_fail_as_empty(const struct input_request *request, bool has_logs, struct error *error);

/* One warning, if there are any files: "Left out 9 files WHY: a, b, c, d, e and 4 more." */
void warn_of_left_out(string_vec *warnings, const string_vec *files, const char *why);

void input_files_free(input_file_vec *files);

/* Fails if writing to `output`, which may be NULL, would replace that file. */
bool inputs_check_not_output(const char *output, const char *path, struct error *error);
