/* The shapes and stacks that rows are grouped by, as PyTorch prints them. */
#pragma once

#include "analysis/ops/op_tree.h"

/* Rewrites each host event's shapes and stack. A stack then has its frames separated by ';'. */
void op_labels_rewrite(struct op_events *events, const struct op_tree *tree);
