/* Writes the ranks' events as one Chrome JSON trace on the common clock. */
#pragma once

#include <stdio.h>

#include "merger/alignment.h"

struct timeline_selection {
    struct step_range steps;
    int_vec ranks; /* sorted; empty selects all */
};

/* Reads each file a second time. Repairs are added to the job's warnings. */
bool chrome_write(FILE *out, const struct alignment *alignment,
                  const struct timeline_selection *selection, struct error *error);
