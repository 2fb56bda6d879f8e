/* Settles the ranks of all exports of a run, and their places in NCCL's communicators. */
#pragma once

#include "base/error.h"
#include "trace/summary.h"

/* The summaries are in the order of their files, and have the ranks that those claim. */
void rank_numbers_settle(summary_vec *ranks, string_vec *warnings);
