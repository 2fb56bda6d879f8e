/* The ranks of a finding in words: who, why and when. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

#define EVIDENCE_NAME_WIDTH 44

/* "Rank 3 (node0, GPU 3)", and one sentence on it. The caller frees each. */
char *straggler_text_name(const struct rank_summary *summary);
char *straggler_text_summary(const struct analysis *analysis, const struct straggler *straggler);

/* Indented lines that describe at most `most` of them in full. Returns whether they hold the
 * advice, which then differs from rank to rank. */
bool straggler_text_write(FILE *out, const struct analysis *analysis, const struct finding *finding,
                          size_t most);

void straggler_text_write_evidence(FILE *out, const struct evidence *item);
