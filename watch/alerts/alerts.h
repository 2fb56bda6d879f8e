/* Tells other programs what `watch` knows: as metrics in a file or over HTTP, and by a command. */
#pragma once

#include "watch/state.h"

struct alert_options { /* each may be NULL or empty */
    const char *file, *address, *command;
    byte_vec labels; /* see metrics_add_label */
};

/* NULL if the file cannot be written, or the address not be used. The options must last. */
struct alerts *alerts_open(const struct alert_options *options, struct error *error);

/* Call after each refresh. It waits for no client and no command. */
void alerts_update(struct alerts *alerts, const struct watch_state *state, string_vec *warnings);

/* Gives the commands a few seconds to end. Those that take longer run on. */
void alerts_close(struct alerts *alerts, string_vec *warnings);
