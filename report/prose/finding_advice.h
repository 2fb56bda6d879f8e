/* What to try, chosen by the evidence. Each is one sentence. */
#pragma once

#include "analysis/analysis.h"

const char *finding_advice(const struct analysis *analysis, const struct finding *finding);
const char *straggler_advice(const struct analysis *analysis, const struct straggler *straggler);
