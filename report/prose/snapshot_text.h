/* What a Flight Recorder dump cannot tell, and what to set so that the next one can. */
#pragma once

#include "analysis/hang/hang.h"

void snapshot_text_advise_on_hang(FILE *out, const struct job *job, const struct hang *hang);
void snapshot_text_advise_on_times(FILE *out, const struct job *job);
/* For dumps in which no call is stuck. */
void snapshot_text_note_blind_spots(FILE *out, const struct job *job);
