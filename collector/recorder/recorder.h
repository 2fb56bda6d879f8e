/* The recorder process: serves the ranks that the command starts, until the command has ended. */
#pragma once

#include "collector/config/launch.h"

/* `supervisor` is its end of the socket pair. */
void recorder_run(const struct launch *launch, const struct placement *placement, int supervisor);
