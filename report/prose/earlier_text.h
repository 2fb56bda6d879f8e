/* Sentences on the steps of which only a summary is left. */
#pragma once

#include <stdio.h>

#include "analysis/earlier_steps.h"

/* The caller frees it. */
char *earlier_text_of_event(const struct earlier_steps *earlier, const struct earlier_event *event);

/* For before the verdict: a slowdown that lasts, which the detail alone cannot show. */
void earlier_text_write_lead(FILE *out, const struct earlier_steps *earlier);

/* What the detail and the summary cover, and the other events. */
void earlier_text_write(FILE *out, const struct earlier_steps *earlier);
