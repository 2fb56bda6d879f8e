/* The table of input formats. */
#pragma once

#include "trace/reader.h"

int reader_count(void);
const struct reader *reader_at(int row);

/* Of several kinds of file, that with the highest is read. */
int reader_preference(int row);

static inline bool reader_has_tables(const struct reader *reader)
{
    return reader->read_ops || reader->stream;
}
