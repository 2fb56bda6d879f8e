/* From a place in a code object's bytecode to its line. */
#pragma once

#include "base/text.h"

/* `table` is the code's co_lnotab or co_linetable, in the form of Python 3.`minor`, and may hold
 * anything. `offset` is in bytes, and negative before the first instruction. 0 for no line. */
int python_line_at(int minor, struct text table, int first_line, int64_t offset);
