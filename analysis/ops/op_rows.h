/* Sums a file's events up into its operator table. */
#pragma once

#include "merger/alignment.h"
#include "trace/op_events.h"

/* The rows come in the order of their first events. It has no title and no path. */
struct op_table op_rows_make(struct op_events *events, const struct step_range *steps);
