/* The table of input formats. */
#pragma once

#include "trace/reader.h"

int reader_count(void);
const struct reader *reader_at(int row);
