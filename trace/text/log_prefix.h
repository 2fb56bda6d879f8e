/* What launchers put before each line of a log, to tell their processes apart. */
#pragma once

#include "base/names.h"

/* Who wrote a line. Each number is -1 if no label gives it. */
struct speaker {
    int rank;  /* "[rank3]:" */
    int local; /* on its node: "[default3]:" */
    int task;  /* "[1,3]<stdout>:", srun's "3:", MPICH's "[3]": the rank, or else a torchrun */
    int name;  /* "node3:" from pdsh, "(Worker pid=33)" from Ray: a place among the loose labels */
};

#define NOBODY ((struct speaker){-1, -1, -1, -1})

/* Names and bare numbers look like line numbers or text. They count once they have been seen both
 * before a table's rule and before its header. */
struct loose_labels { /* all zeroes is empty */
    struct names of_rules, of_headers;
};

void loose_labels_note(struct loose_labels *labels, struct text line, bool is_header);
void loose_labels_free(struct loose_labels *labels);

/* Takes the labels off the line, and a progress bar that had not ended its own. */
struct speaker speaker_take(const struct loose_labels *labels, struct text *line);

static inline struct text speaker_name(const struct loose_labels *labels, struct speaker speaker)
{
    return speaker.name < 0 ? text_of("") : names_get(&labels->of_headers, speaker.name);
}
