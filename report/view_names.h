/* The formats and tables of a list of views, in words for the help and for error messages. */
#pragma once

#include "report/views.h"

enum list_style {
    LIST_IN_MESSAGE, /* "a, b or c" */
    LIST_IN_HELP     /* "a|b|c (default: a)", and then the hints */
};

/* Returned by value, so that it fits in a printf call. */
struct name_list {
    char text[256];
};

struct name_list view_names_formats(const struct view *views, enum list_style style);
struct name_list view_names_tables(const struct view *views, enum list_style style);

/* The formats that take --table. */
struct name_list view_names_formats_with_tables(const struct view *views);
