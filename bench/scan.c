/* One thread's work on the files, for bench/speed.py.
 *
 *     scan inflate FILE...    zlib, and nothing else: the baseline
 *     scan events FILE...     our scanner; prints what bench/simdjson_scan.cpp does */
#include <inttypes.h>
#include <stdio.h>
#include <zlib.h>

#include "trace/kineto/chrome_stream.h"

struct sums {
    uint64_t slices, name_bytes, starts, durations;
};

static void add_event(void *context, struct trace_event *event, void *memo)
{
    (void)memo;
    struct sums *sums = context;
    sums->slices += event->phase == 'X';
    sums->name_bytes += event->name.length;
    sums->starts += max64(event->start, 0) / MICROSECOND;
    sums->durations += max64(event->duration, 0) / MICROSECOND;
}

static void skip_property(void *context, struct text key, struct text value)
{
    (void)context, (void)key, (void)value;
}

static bool inflate_file(const char *path)
{
    static char buffer[256 << 10];
    gzFile file = gzopen(path, "rb");
    int length = file ? gzbuffer(file, sizeof buffer / 2) + 1 : -1;
    while (length > 0)
        length = gzread(file, buffer, sizeof buffer);
    return gzclose(file) == Z_OK && length == 0;
}

int main(int argc, char **argv)
{
    struct sums sums = {0};
    string_vec warnings = {0};
    struct error error;
    for (int i = 2; i < argc; i++)
        if (strcmp(argv[1], "inflate") == 0
                ? !inflate_file(argv[i])
                : !chrome_stream(
                      argv[i], &(struct chrome_visitor){add_event, skip_property, .context = &sums},
                      &warnings, &error))
            return fprintf(stderr, "cannot read %s\n", argv[i]) > 0;
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", sums.slices, sums.name_bytes,
           sums.starts, sums.durations);
    return warnings.count > 0;
}
