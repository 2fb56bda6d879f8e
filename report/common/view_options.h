/* What the user can ask of a view, besides its format. A view ignores what does not apply to it. */
#pragma once

#include <stdbool.h>

struct view_options {
    bool shows_all; /* every rank and row, and not only the worst */
};
