/* From one dump to a rank's summary, which is provisional until the run's dumps are combined. */
#pragma once

#include "trace/flight/dump.h"

/* In the provisional summary:
 *
 * - A group of ranks 0 to N lists no members, and one with an empty name is only a status.
 * - A finished call that was timed on the GPU starts when the host made it, lasts as long as it
 * did, and has in `tag` the time by which it was seen to have ended.
 * - `open_calls` also has each group's last finished collectives: as PROGRESS_ENQUEUED where the
 * dump does not prove that they succeeded, and otherwise as PROGRESS_FINISHED.
 *
 * `written_by` is a time by which the dump had been taken, or UNKNOWN. */
void dump_summarize(struct dump *dump, int64_t written_by, struct rank_summary *summary);
