/* Turns the values of --format, --table and --output into a view. */
#pragma once

#include "report/view_names.h"

/* Either value may be NULL, for the default. Explains a wrong value and returns NULL. */
const struct view *choose_view(const char *command, const struct view *views, const char *format,
                               const char *table);

/* The value of --format if there is one, or else the format that the output's suffix names, or else
 * NULL. `output` may be NULL. */
const char *choose_format(const struct view *views, const char *format, const char *output);
