/* Stacks in plain words. */
#pragma once

#include <stdio.h>

#include "analysis/hang/stack_groups.h"

/* "train.py:212 save_checkpoint, in torch.save" */
void stack_text_place(FILE *out, const struct stacks *stacks, uint32_t stack);

/* A line for each frame, innermost first: all of them, or the first few of the user's own. */
void stack_text_frames(FILE *out, const struct stacks *stacks, uint32_t stack, bool in_full);

/* A line for each of the first `most` groups. With SIZE_MAX, their whole stacks too. */
void stack_text_groups(FILE *out, const stack_group_vec *groups, bool still_runs, size_t most);
