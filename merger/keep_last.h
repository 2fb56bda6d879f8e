/* --last: cuts an aligned job at one moment, so that no collective loses some of its members. */
#pragma once

#include "merger/alignment.h"

/* Each rank's window then starts at the cut. The matches must be indexed anew afterwards. */
void keep_last(struct alignment *alignment);
