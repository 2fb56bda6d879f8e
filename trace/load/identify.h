/* A first look at each file: its format, and for a rank file, whose it is and from when. */
#pragma once

#include "trace/ddpt/rank_identity.h"
#include "trace/load/inputs.h"

struct identified_file {
    const char *path; /* borrowed */
    int64_t size;     /* with that of its earlier parts */
    size_t locality;
    bool is_rank_file; /* if not, the rest is empty */
    struct rank_identity identity;
    int64_t part, created; /* the parts of one recording were created at one time */
    int64_t hub;           /* 0 when there was no probe */
    int64_t start, end;    /* on the hub's clock, where there is one */
    /* Set by runs_find. */
    string_vec earlier_parts;
    bool is_aside;
};
typedef VEC(struct identified_file) identified_file_vec;

extern const struct task_kind identify_task;

/* A rank file that cannot be identified gets a warning, and is left out. */
bool identify_files(struct scheduler *scheduler, const input_file_vec *files,
                    identified_file_vec *candidates, string_vec *warnings, struct error *error);

void identified_files_free(identified_file_vec *candidates);
