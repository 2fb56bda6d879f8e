/* A hang, or a wait that may become one, in plain words. */
#pragma once

#include <stdio.h>

#include "analysis/hang/hang.h"

/* One sentence to a line. `stack_groups` is as for stack_text_groups. */
void hang_text_write(FILE *out, const struct job *job, const struct hang *hang,
                     size_t stack_groups);

/* "Ranks 0, 2 waited 3.00 s in allreduce 8 of gloo group 0 (80 B), for rank 1." */
void hang_text_write_wait(FILE *out, const struct stuck_call *call, bool still_runs);

/* What the members of a mismatched collective entered it with. */
void hang_text_write_mismatch(FILE *out, const struct stuck_call *call);

/* "allreduce 8 of gloo group 0 (80 B)" */
void hang_text_put_call(FILE *out, const struct stuck_call *call);
