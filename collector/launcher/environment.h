/* Prepares this process's environment for the command. */
#pragma once

#include "collector/config/launch.h"

/* RANK, WORLD_SIZE, LOCAL_RANK, MASTER_ADDR and MASTER_PORT, where they are not set. */
void environment_add_ranks(const struct launch *launch, const struct placement *placement,
                           const struct master *master);

/* What loads the collector. Says so if its files are not where they belong. */
void environment_add_collector(const struct record_config *config, const char *channel);
