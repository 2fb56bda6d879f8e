/* A first look at each file: which reader it is for and, if that can tell, which run and rank. */
#pragma once

#include "trace/load/file_kind.h"
#include "trace/load/inputs.h"

struct identified_file {
    const char *path; /* borrowed */
    int64_t size;     /* with that of its earlier parts */
    size_t locality;
    struct file_kind kind;
    struct file_identity identity; /* empty if the reader has no `identify` */
    /* Set by runs_find. */
    string_vec earlier_parts;
    bool is_helper;
};
typedef VEC(struct identified_file) identified_file_vec;

extern const struct task_kind identify_task;

/* A file that its reader fails to identify gets a warning, and is left out. So are unrelated files,
 * with one warning in all. Fails if none is left. */
bool identify_files(struct scheduler *scheduler, const struct input_request *request,
                    const input_file_vec *files, identified_file_vec *identified,
                    string_vec *warnings, struct error *error);

void identified_file_free(struct identified_file *file);
void identified_files_free(identified_file_vec *files);
