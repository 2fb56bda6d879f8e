/* How long a pause must be to count as a stall. */
#pragma once

#include "base/numbers.h"

#define SHORTEST_STALL SECOND
#define STALL_STEPS 10   /* usual steps */
#define STALL_SHARE 0.05 /* of the judged time */
