/* The record that shows a rank to be alive, with what it is doing. */
#pragma once

#include "collector/recorder/recording.h"

void heartbeat_write(struct recording *recording, int64_t now);

/* Whether one is needed before the usual time, to show that the rank works. */
bool heartbeat_has_news(const struct recording *recording, int64_t now);
