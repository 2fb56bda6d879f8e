/* The first record of a rank file: which rank of which job, and where it runs. */
#pragma once

#include "collector/recorder/recording.h"

/* As JSON. The caller frees it. */
char *identity_describe(const struct recording_setup *setup);
