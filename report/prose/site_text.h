/* Where a finding's time goes, in words: the line of code, and what the machine did meanwhile. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* "train.py:212 save_checkpoint". The caller frees it. */
char *site_text_frame(struct location location);

/* "torch.save", for a frame in a library. The caller frees it. */
char *site_text_call(struct location at);

/* What a side of the comparison is: "on rank 0", "on its peers". The caller frees it. */
char *site_text_side(const struct analysis *analysis, const struct finding *finding, size_t index,
                     enum side_index side);

/* Indented lines, or none. `index` is as for finding_site. */
void site_text_write(FILE *out, const struct analysis *analysis, const struct finding *finding,
                     size_t index);

/* What to try, or NULL if the site adds nothing to what the cause says. */
const char *site_text_advice(const struct site *site, enum cause cause);
