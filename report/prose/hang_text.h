/* A hang in plain words. */
#pragma once

#include <stdio.h>

#include "analysis/hang/hang.h"

/* One sentence to a line. */
void hang_text_write(FILE *out, const struct hang *hang);

/* One line, for a wait that is not yet a hang. */
void hang_text_write_wait(FILE *out, const struct hang *hang);

/* What a member with a file did last, as a few sentences. The caller frees it. */
char *hang_text_last_activity(const struct hang_member *member);
