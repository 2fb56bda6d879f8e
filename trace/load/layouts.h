/* The layouts of the structs of trace/ that go between threads and processes. */
#pragma once

#include "base/tasks/pack.h"
#include "trace/reader.h"

DECLARE_LAYOUT(interval);
DECLARE_LAYOUT(file_identity);
DECLARE_LAYOUT(trace_source);
DECLARE_LAYOUT(summary_needs);
DECLARE_LAYOUT(rank_summary); /* for one that is finished */

void trace_source_pack(struct pack *pack, struct trace_source *source);
void op_tables_pack(struct pack *pack, op_table_vec *tables);
