/* Bars and a heat map in plain characters, readable without colour. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* Prints a line for each of these ranks. */
void text_charts_print(FILE *out, const struct analysis *analysis, const size_t *rank_indices,
                       size_t count);

/* On a terminal, unless NO_COLOR is set. */
bool text_charts_want_colour(FILE *out);
