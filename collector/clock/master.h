/* Chooses MASTER_ADDR and MASTER_PORT so that all ranks agree on them. */
#pragma once

#include "collector/clock/clock_sync.h"
#include "collector/config/launch.h"

/* What flags, the environment and the launcher tell, without asking rank 0. */
struct master master_from_launcher(const struct launch *launch, const struct placement *placement);

/* Starts the clock probes, and on ranks other than 0 waits for what rank 0 chose. */
struct master master_agree(const struct launch *launch, const struct placement *placement,
                           struct clock_sync *sync);
