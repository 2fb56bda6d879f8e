/* Settles whose each operator table is. */
#pragma once

#include "trace/op_table.h"

/* The tables come file by file. They leave by rank, with a rank's printed tables before its rebuilt
 * one, whose windows are added up. */
void op_ranks_settle(op_table_vec *tables, string_vec *warnings);
