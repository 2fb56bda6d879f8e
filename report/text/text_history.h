/* The step time over a long run, from the recorder's summary. */
#pragma once

#include <stdio.h>

#include "analysis/earlier_steps.h"

/* Prints nothing if no detail was deleted. */
void text_history_print(FILE *out, const struct earlier_steps *earlier);
