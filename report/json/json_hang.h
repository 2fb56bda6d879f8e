/* The JSON report's `hang`, `waiting` and `crash`. docs/hangs.md lists their fields. */
#pragma once

#include "report/json/json_fields.h"

void json_hang_add(cJSON *root, const struct analysis *analysis);
