/* The report's `history`: the steps of which only a summary is left. */
#pragma once

#include "analysis/earlier_steps.h"
#include "report/json/json_fields.h"

void json_history_add(cJSON *root, const struct earlier_steps *earlier);
