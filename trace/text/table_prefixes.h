/* Learns what a log puts before each line of its tables, and which parts of that tell the writer.
 *
 * A prefix is what stands before a header's "Name". It is made of fields, which are runs of letters
 * and digits, and of the marks between them. Its shape is that sequence, whatever the fields hold.
 * A field either changes within a table, as a time or a counter does, or is part of the label. */
#pragma once

#include "trace/text/log_prefix.h"

#define LONGEST_PREFIX 400

enum table_line_kind {
    LINE_HEADER,
    LINE_RULE,
    LINE_ROW,
    LINE_FOOTER,
};

struct table_label {
    char *name;           /* for people; empty unless the log has other names too */
    int rank, task, node; /* each may be -1; nodes count in the order of their names */
    bool is_blank;        /* all of the prefix changes */
    bool repeats;         /* on a line that is no header */
};

struct table_prefixes { /* all zeroes is empty */
    byte_vec noted;     /* a kind, the start of a line, and a line feed */
    struct names shapes, label_keys;
    index_vec first_tokens; /* by shape, in `evidence` */
    byte_vec evidence;      /* by token of each shape */
    bool has_length[LONGEST_PREFIX + 1];
    size_t longest;
    VEC(struct table_label) labels;
};

/* Of a header, it takes only the prefix. */
void table_prefixes_note(struct table_prefixes *prefixes, enum table_line_kind kind,
                         struct text line);

/* Call it once, after all lines are noted. False if they hold too many different fields. */
bool table_prefixes_learn(struct table_prefixes *prefixes);

/* Takes the longest known prefix off the line. NULL if there is none. */
const struct table_label *table_prefixes_take(const struct table_prefixes *prefixes,
                                              struct text *line);

/* Takes off the line what has the shape of that prefix. False if it does not start with such. */
bool table_prefix_take_alike(struct text prefix, struct text *line);

void table_prefixes_free(struct table_prefixes *prefixes);
