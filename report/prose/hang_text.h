/* A hang in plain words. */
#pragma once

#include <stdio.h>

#include "analysis/hang/hang.h"

/* A sentence a line. */
void hang_describe(FILE *out, const struct hang *hang);

/* One line, for a wait that is not yet a hang. */
void hang_describe_wait(FILE *out, const struct hang *hang);

/* What a member with a file did last, as a few sentences. The caller frees it. */
char *hang_describe_last(const struct hang_member *member);
