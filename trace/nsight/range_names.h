/* What the text of an NVTX range says. */
#pragma once

#include "base/text.h"

/* PyTorch's emit_nvtx writes "aten::add, seq = 5, op_id = 9, sizes = [[2], []]". */
struct range_name {
    struct text name;
    struct text sequence, id, sizes; /* each may be empty */
};

struct range_name range_name_split(struct text text);

/* The number in "step 7", "Iteration_7" or "ProfilerStep#7"; otherwise UNKNOWN. */
int64_t range_name_step(struct text text);
