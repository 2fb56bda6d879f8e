/* The views of one analysis, and of a comparison of two. */
#pragma once

#include <stdio.h>

#include "analysis/comparison.h"

void report_text(FILE *out, const struct analysis *analysis);
void report_text_in_full(FILE *out, const struct analysis *analysis);
void report_html(FILE *out, const struct analysis *analysis);
void report_json(FILE *out, const struct analysis *analysis);
void report_csv_ranks(FILE *out, const struct analysis *analysis);
void report_csv_steps(FILE *out, const struct analysis *analysis);
void report_csv_collectives(FILE *out, const struct analysis *analysis);

void comparison_text(FILE *out, const struct comparison *comparison);
void comparison_json(FILE *out, const struct comparison *comparison);

/* "0-3, 8", or "2 to 6" for sends. The caller frees it. */
char *report_members(const struct job *job, const struct communicator *comm);

/* The verdict in plain words, a sentence a line. The caller frees it. */
char *report_headline_of(const struct analysis *analysis, size_t stragglers_told);

#define USUAL_STRAGGLERS_TOLD 4
static inline char *report_headline(const struct analysis *analysis)
{
    return report_headline_of(analysis, USUAL_STRAGGLERS_TOLD);
}
