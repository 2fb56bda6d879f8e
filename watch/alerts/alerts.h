/* Tells other programs what `watch` knows: as metrics in a file or over HTTP, and by a command. */
#pragma once

#include "watch/alerts/metrics.h"

struct alert_options { /* each may be NULL or empty */
    const char *file, *address, *command;
    struct metric_labels labels;
};

/* NULL if the file cannot be written, or the address not be used. The options must last. */
struct alerts *alerts_open(const struct alert_options *options, bool has_screen,
                           struct error *error);

/* Call after each refresh. It waits for no client or command, and adds warnings to the events. */
void alerts_update(struct alerts *alerts, struct watch_state *state);

/* Gives the commands a few seconds to end. Those that take longer run on. False if the file of
 * metrics lacks the last refresh. */
bool alerts_close(struct alerts *alerts);
