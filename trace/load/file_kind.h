/* What a file is, by its name and its first bytes. The readers are asked. */
#pragma once

#include "trace/reader.h"

#define OPS_HEADING "ddptrace ops: "

/* How sure it is that a file is for its reader. */
enum file_match {
    FILE_IGNORED,   /* such as a log with nothing to read in it; it needs no mention */
    FILE_UNRELATED, /* no input, though its name suggests one */
    FILE_DOUBTFUL,  /* the last reader's, as no other wants it; perhaps a damaged trace */
    FILE_CLAIMED,
    FILE_RECOGNIZED,
};

struct file_kind {
    int reader; /* its row */
    enum file_match match;
    uint64_t start_hash; /* equal for a file and its copies, packed or cut short; or 0 */
};

/* Asks each reader's `claims` at most once. A file that the user named is at least doubtful. */
struct file_kind file_kind_of(const char *path, bool is_named, bool wants_tables);

/* The first reader that lists the path's suffix, or NULL. */
const struct reader *file_reader_by_suffix(const char *path);

/* Whether the search of a folder takes it, by its name, by its first bytes, or by either. */
bool file_name_is_wanted(const char *path);
bool file_head_is_wanted(struct text head);
bool file_is_wanted(const char *path);

/* Whether any reader recognizes it, plain or packed. None recognizes a merged trace. */
bool file_seems_a_trace(const char *path);

/* Whether it also shows that a job wrote it, through the collector or PyTorch. */
bool file_is_from_a_job(const char *path);

/* Whether it is the text that `ddptrace ops` writes. */
bool file_is_ops_result(const char *path);
