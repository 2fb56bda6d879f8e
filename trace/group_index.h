/* For adding many groups to a summary: summary_add_group compares with every known one. */
#pragma once

#include "trace/summary.h"

struct group_index { /* all zeroes is empty */
    struct names keys;
    index_vec groups; /* by key */
    size_t seen;      /* how many of the summary's it has */
};

/* As summary_add_group. */
size_t group_index_add(struct group_index *index, struct rank_summary *summary, struct group group);
void group_index_free(struct group_index *index);

bool groups_are_equal(const struct group *a, const struct group *b);
void group_free(struct group *group);
