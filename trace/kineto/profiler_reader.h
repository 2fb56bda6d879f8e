/* Summarizes events that have the names, categories and arguments of a profiler trace's. */
#pragma once

#include "trace/kineto/chrome_stream.h"
#include "trace/summary.h"

/* Gives one rank's events to the visitor, as chrome_stream does. It may be called several times. */
struct event_producer {
    bool (*run)(const void *context, const char *path, const struct chrome_visitor *visitor,
                string_vec *warnings, struct error *error);
    const void *context;
};

extern const struct event_producer chrome_file_producer;

/* As a reader's `summarize` and `stream`. */
bool profiler_summarize(const struct event_producer *producer, const struct trace_source *source,
                        const struct summary_needs *needs, summary_vec *ranks, string_vec *warnings,
                        struct error *error);
bool profiler_stream(const struct event_producer *producer, const struct trace_source *source,
                     const struct event_sink *sink, struct error *error);
