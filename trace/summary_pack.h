/* Summaries as bytes, on their way from the thread or process that read the file. */
#pragma once

#include "base/tasks/pack.h"
#include "trace/summary.h"

void trace_source_pack(struct pack *pack, struct trace_source *source);

/* Takes one that is finished. */
void summary_pack(struct pack *pack, struct rank_summary *summary);
