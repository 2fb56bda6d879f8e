/* Finds the warnings that a hang or a crash is bound to bring, and that so tell nothing more. */
#pragma once

#include "trace/load/job.h"

void restatements_drop(struct job *job);
