#include "trace/load/readers.h"

#include "base/tasks/layout.h"

/* One row for each `const struct reader`. A file goes to the first that claims it. The last gets
 * all that are left, so a new row goes above it. Of an input with several kinds of file, that with
 * the highest number is read. */
#define READERS(X)                                                                                 \
    X(rank_file_reader, 6) /* trace/ddpt/rank_reader.c */                                          \
    X(nsight_reader, 4)    /* trace/nsight/nsight_reader.c */                                      \
    X(flight_reader, 3)    /* trace/flight/flight_reader.c */                                      \
    X(inspector_reader, 2) /* trace/inspector/inspector_reader.c */                                \
    X(watchdog_reader, 1)  /* trace/watchdog/watchdog_reader.c */                                  \
    X(profiler_reader, 5)  /* trace/kineto/profiler_reader.c */

#define DECLARE(name, preference) extern const struct reader name;
READERS(DECLARE)

#define AS_ROW(name, preference) {&(name), preference},
static const struct {
    const struct reader *reader;
    int preference;
} readers[] = {READERS(AS_ROW)};

/* Rows go between processes by their numbers. */
#define AS_TEXT(name, preference) #name " "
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
    return readers[row].reader;
}

int reader_preference(int row)
{
    return readers[row].preference;
}
