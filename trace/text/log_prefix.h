/* What launchers put before each line of a log, to tell their processes apart. */
#pragma once

#include "base/names.h"

/* Who wrote a line. Each number is -1 if no label gives it. */
struct log_prefix {
    int rank;  /* "[rank3]:" */
    int local; /* on its node: "[default3]:" */
    int task;  /* "[1,3]<stdout>:", srun's "3:", MPICH's "[3]": the rank, or else a torchrun */
};

#define NO_PREFIX ((struct log_prefix){-1, -1, -1})

/* Takes the labels off the line, and also a progress bar that had not ended its line. */
struct log_prefix log_labels_take(struct text *line);

/* Reads the labels in a text that is all prefix. Returns what stands before the first. */
struct text log_prefix_read(struct text labels, struct log_prefix *prefix);

/* The number of srun's "3:" or MPICH's "[3]", if the text starts with one; or -1. */
int log_prefix_task(struct text labels);

/* As in " 50%|##  | 5/10 [00:01<00:01, 4.9it/s, loss=2]". */
bool take_progress_bar(struct text *line);
