/* Turns the values of --format and --table into a view. */
#pragma once

#include "report/view_names.h"

/* Either value may be NULL, for the default. Explains a wrong value and returns NULL. */
const struct view *choose_view(const char *command, const struct view *views, const char *format,
                               const char *table);
