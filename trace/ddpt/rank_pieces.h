/* Sends the start of what a reading holds as a piece of its summary, so that memory stays flat. */
#pragma once

#include "trace/ddpt/rank_reading.h"

/* Does nothing until the reading holds enough. */
void rank_pieces_send_if_due(struct rank_reading *reading);

/* Puts the steps that have left, and are still needed, before the summary's own. */
void rank_pieces_recall_steps(const struct rank_reading *reading);

/* Sums up the events that the summary has been given, from the last cut until `end`, and takes
 * those steps out again. */
void rank_pieces_sum_up(const struct rank_reading *reading, int64_t end, string_vec *warnings);
