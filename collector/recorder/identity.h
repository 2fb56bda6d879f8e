/* The first record of a rank file: which rank of which job, and where it runs. */
#pragma once

#include "collector/recorder/recording.h"

/* As JSON. The caller frees it. */
char *identity_describe(const struct recording_setup *setup);

/* The same, for a starting process that goes on with the launcher's rank. */
char *identity_assume_rank(const struct record *identity, const struct job_key *key);
