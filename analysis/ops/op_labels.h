/* The shapes and stacks that rows are grouped by, as PyTorch prints them. */
#pragma once

#include "analysis/ops/op_tree.h"

/* Rewrites each host event's shapes and stack. A stack then has its frames parted by ';'. */
void op_labels_settle(struct op_events *events, const struct op_tree *tree);
