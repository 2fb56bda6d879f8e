/* Makes the operator tables of all the inputs. */
#pragma once

#include "analysis/ops/op_rows.h"
#include "trace/load/job.h"

struct op_request {
    struct op_grouping grouping;
    struct step_range steps;
};

/* By rank, and otherwise as they come. The windows of one rank's trace are added up. */
bool op_tables_load(op_table_vec *tables, struct scheduler *scheduler,
                    const struct job_request *inputs, const struct op_request *request,
                    string_vec *warnings, struct error *error);
