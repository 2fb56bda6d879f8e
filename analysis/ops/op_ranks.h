/* Works out which rank each operator table belongs to. */
#pragma once

#include "trace/op_table.h"

/* Takes the tables in file order and sorts them by rank. A rank's printed tables come before the
 * one rebuilt from its traces. The windows of its traces are added up. */
void op_ranks_assign(op_table_vec *tables, string_vec *warnings);
