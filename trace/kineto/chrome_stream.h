/* Streams the events of a Chrome JSON trace, plain or gzip, in constant memory. */
#pragma once

#include "base/error.h"
#include "trace/event.h"
#include "trace/integrity.h"

#define NO_TRACE_AT_ALL "neither a rank file nor a JSON trace with traceEvents"

struct chrome_visitor {
    /* `memo` is as in event_scanner.h, or NULL. */
    void (*event)(void *context, struct trace_event *event, void *memo);
    /* Every top-level member other than traceEvents. The value is JSON. */
    void (*property)(void *context, struct text key, struct text value);
    void *context;
    /* Called at each refill, if set. Returns the limit that the file has passed, or NULL. */
    const char *(*exceeded_limit)(void *context);
    struct time_bounds times;
    struct losses *losses; /* if set, its gaps are filled in */
    bool is_known_sound;   /* an earlier reading found no wrong checksum */
};

/* Whether a file that starts so is a Chrome trace, and not one that `ddptrace merge` wrote. */
bool chrome_stream_recognizes(struct text head);

/* Fails if the file is no trace at all, is a merged one, or passes a limit. Damage is passed over,
 * with a warning. A begin event and its end come as one slice. */
bool chrome_stream(const char *path, const struct chrome_visitor *visitor, string_vec *warnings,
                   struct error *error);
