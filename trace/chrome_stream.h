/* Streams the events of a Chrome JSON trace, plain or gzip, in constant memory. */
#pragma once

#include "base/error.h"
#include "trace/event.h"

struct chrome_visitor {
    void (*event)(void *context, struct trace_event *event);
    /* Every top-level member other than traceEvents. The value is JSON. */
    void (*property)(void *context, struct text key, struct text value);
    void *context;
};

/* Fails if the file is no trace at all. Damage is passed over, with a warning. */
bool chrome_stream(const char *path, const struct chrome_visitor *visitor, string_vec *warnings,
                   struct error *error);
