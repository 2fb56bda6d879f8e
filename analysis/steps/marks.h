/* Turns each host's step marks into step spans, with numbers that all ranks share. */
#pragma once

#include "analysis/steps/step_table.h"

struct mark {
    int64_t key; /* equal on all ranks, and rising even where the numbers start again */
    struct step_span span;
};
typedef VEC(struct mark) mark_vec;

/* By rank index. The caller frees each, and the array. */
mark_vec *marks_find(const struct alignment *alignment);

/* The step's number on the lowest rank. */
int64_t mark_number(int64_t key);
