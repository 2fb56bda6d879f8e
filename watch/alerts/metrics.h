/* The state of `watch` in Prometheus's text format. docs/alerts.md lists the metrics. */
#pragma once

#include "watch/state.h"

/* Adds NAME=VALUE to the labels that every series gets. */
bool metrics_add_label(byte_vec *labels, const char *pair, struct error *error);

byte_vec metrics_format(const struct watch_state *state, struct text labels);
