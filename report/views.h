/* The output formats of each command. To add a format or a CSV table, write its function and add
 * a row in views.c. The accepted values, the help and the error messages follow from the rows. */
#pragma once

#include <stdio.h>

#include "analysis/comparison.h"
#include "report/common/view_options.h"
#include "report/ops/ops.h"

struct view {
    const char *format; /* the value of --format */
    const char *table;  /* the value of --table; NULL for a format that has no tables */
    union {             /* the writer, for the result that the view's list is of */
        void (*write_report)(FILE *, const struct analysis *, const struct view_options *);
        void (*write_comparison)(FILE *, const struct comparison *);
        void (*write_ops)(FILE *, const struct ops_result *);
    };
    const char *table_hint; /* says in the help what the table is for; may be NULL */
};

/* Each list ends with a row of zeroes. Its first row is the default format. The rows of one format
 * are adjacent, and the first of them is its default table. */
extern const struct view report_views[], comparison_views[], ops_views[];

/* A NULL format or table selects the default. Returns NULL if there is no such view. */
const struct view *views_find(const struct view *views, const char *format, const char *table);
