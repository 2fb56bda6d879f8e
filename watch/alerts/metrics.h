/* The state of `watch` in Prometheus's text format. docs/alerts.md lists the metrics. */
#pragma once

#include "watch/state.h"

/* Those that every series gets, with a comma after each. */
struct metric_labels {
    char list[1024];
};

/* `pair` is NAME=VALUE. */
bool metrics_add_label(struct metric_labels *labels, const char *pair, struct error *error);

byte_vec metrics_format(const struct watch_state *state, const struct metric_labels *labels);
