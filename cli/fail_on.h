/* The value of report's --fail-on, and whether a result meets it. */
#pragma once

#include "analysis/analysis.h"

struct fail_on {       /* all zeroes fails on nothing */
    unsigned findings; /* a bit for each enum finding_kind */
    bool hang, crash, inconclusive;
};

/* Adds the words of a list. Explains a wrong one, and returns false. */
bool fail_on_parse(struct fail_on *fail_on, const char *list);

/* If the input cannot answer for something that is listed, says so on standard error. */
bool fail_on_applies(const struct fail_on *fail_on, const struct analysis *analysis);
