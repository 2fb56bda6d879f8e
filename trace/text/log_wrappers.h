/* Takes a job's output out of the JSON that log collectors and Jupyter keep it in. */
#pragma once

#include "base/text.h"

struct log_writer {
    int rank;         /* or -1 */
    struct text name; /* of its pod, log stream or host; may be absent */
};

#define NO_WRITER ((struct log_writer){.rank = -1})

enum record_status {
    RECORD_NONE,
    RECORD_READ,
    RECORD_SYNTAX, /* a bracket or another member of an indented record */
    RECORD_BROKEN, /* the line begins like one */
};

/* Appends the text of a record such as {"log": "..."}, with a line feed unless the next record goes
 * on with it. The writer's name points into the line. In an indented list of records, as clouds'
 * tools print them, each member has its own line. */
enum record_status log_record_read(struct text line, bool is_indented, byte_vec *out,
                                   struct log_writer *writer);

/* From NOTEBOOK_TEXT on, they hold output. */
enum notebook_key {
    NOTEBOOK_OTHER,
    NOTEBOOK_OUTPUTS,
    NOTEBOOK_TEXT,
    NOTEBOOK_RESULT,
    NOTEBOOK_TRACEBACK,
};

/* How far a notebook has been read. All zeroes is its start. */
struct notebook {
    size_t depth;
    size_t outputs_depth; /* inside a cell's list of outputs, or 0 */
    bool in_string, in_escape, in_list;
    enum notebook_key key;  /* whose value is being read */
    enum notebook_key word; /* what the last string is, if it turns out to be a key */
};

bool notebook_begins(struct text head);

/* Appends what the cells printed in this next piece of the file. */
void notebook_take(struct notebook *notebook, struct text piece, byte_vec *out);
