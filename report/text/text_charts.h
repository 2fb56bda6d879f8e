/* Bars and a heat map in plain characters, which colour only adds to. */
#pragma once

#include <stdio.h>

#include "analysis/analysis.h"

/* A line for each of those slots. */
void print_pictures(FILE *out, const struct analysis *analysis, const size_t *rank_count,
                    size_t count);
