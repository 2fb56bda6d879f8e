/* Whether a recorded process has ended, and how. */
#pragma once

#include "collector/recorder/recording.h"

/* Whether the process still has its ring. */
bool recording_is_attached(const struct recording *recording);

void recording_watch_for_death(struct recording *recording, int64_t now);

/* Whether the process has ended, replaced itself, or moved on to another ring. */
bool recording_process_is_gone(const struct recording *recording);

/* Whether it is gone, and nothing more will be learnt of how. */
bool recording_is_over(const struct recording *recording);

bool recording_has_failed(const struct recording *recording);
int64_t recording_dead_for(const struct recording *recording);

/* In these `wait_status` is NULL unless the supervisor has told it. */
bool recording_was_killed(const struct recording *recording, const int *wait_status);
struct record recording_end_record(const struct recording *recording, const int *wait_status);
