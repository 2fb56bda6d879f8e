/* Writes the ranks' events as one trace on the common clock. */
#pragma once

#include "base/output.h"
#include "merger/alignment.h"

struct timeline_selection {
    struct step_range steps;
    int_vec ranks; /* sorted; empty selects all */
};

/* Reads each file a second time. Repairs are added to the job's warnings. With `gzip`, the result
 * is one gzip member. */
bool timeline_write(struct output *output, bool gzip, const struct alignment *alignment,
                    const struct timeline_selection *selection, struct error *error);
