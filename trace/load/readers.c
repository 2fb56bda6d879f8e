#include "trace/load/readers.h"

#include "base/tasks/layout.h"

/* One row for each `const struct reader`. A file goes to the first that claims it. The last gets
 * all that are left, so a new row goes above it. */
#define READERS(X)                                                                                 \
    X(rank_file_reader) /* trace/ddpt/rank_reader.c */                                             \
    X(nsight_reader)    /* trace/nsight/nsight_reader.c */                                         \
    X(flight_reader)    /* trace/flight/flight_reader.c */                                         \
    X(inspector_reader) /* trace/inspector/inspector_reader.c */                                   \
    X(watchdog_reader)  /* trace/watchdog/watchdog_reader.c */                                     \
    X(profiler_reader)  /* trace/kineto/profiler_reader.c */

#define DECLARE(name) extern const struct reader name;
READERS(DECLARE)

#define AS_ROW(name) &(name),
static const struct reader *const readers[] = {READERS(AS_ROW)};

/* Rows go between processes by their numbers. */
#define AS_TEXT(name) #name " "
__attribute__((constructor)) static void register_rows(void)
{
    layout_register_text(READERS(AS_TEXT));
}

int reader_count(void)
{
    return COUNT_OF(readers);
}

const struct reader *reader_at(int row)
{
    return readers[row];
}
