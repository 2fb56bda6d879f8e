/* What launchers put before each line of a log, to tell their processes apart. */
#pragma once

#include "base/names.h"

/* Who wrote a line. Each number is -1 if no label gives it. */
struct log_prefix {
    int rank;  /* "[rank3]:" */
    int local; /* on its node: "[default3]:" */
    int task;  /* "[1,3]<stdout>:", srun's "3:", MPICH's "[3]": the rank, or else a torchrun */
    int name;  /* "node3:" from pdsh, "(Worker pid=33)" from Ray: an index in `of_headers` */
};

#define NO_PREFIX ((struct log_prefix){-1, -1, -1, -1})

/* Names and bare numbers look like line numbers or text. They count once they have been seen both
 * before a table's rule and before its header. */
struct ambiguous_labels { /* all zeroes is empty */
    struct names of_rules, of_headers;
};

void ambiguous_labels_note(struct ambiguous_labels *labels, struct text line, bool is_header);
void ambiguous_labels_free(struct ambiguous_labels *labels);

/* Takes the labels off the line, and also a progress bar that had not ended its line. */
struct log_prefix log_prefix_take(const struct ambiguous_labels *labels, struct text *line);

/* Reads the labels in a text that is all prefix. Returns what stands before the first. */
struct text log_prefix_read(struct text labels, struct log_prefix *prefix);

/* The number of srun's "3:" or MPICH's "[3]", if the text starts with one; or -1. */
int log_prefix_task(struct text labels);

/* As in " 50%|##  | 5/10 [00:01<00:01, 4.9it/s, loss=2]". */
bool take_progress_bar(struct text *line);

static inline struct text log_prefix_name(const struct ambiguous_labels *labels,
                                          struct log_prefix prefix)
{
    return prefix.name < 0 ? text_of("") : names_get(&labels->of_headers, prefix.name);
}
