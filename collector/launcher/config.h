/* The settings of `ddptrace record`. configs/README.md documents the keys. */
#pragma once

#include "base/error.h"
#include "collector/ring.h"

struct record_config {
    struct detail_plan plan;
    int64_t buffer_kb, max_file_mb;
    int64_t probe_interval_s, rendezvous_timeout_s;
    bool probe_clocks, set_environment;
};

struct record_config config_defaults(void);

/* Overrides what the JSON text sets. `name` is for messages. */
bool config_parse(struct record_config *config, const char *text, const char *name,
                  struct error *error);
bool config_load(struct record_config *config, const char *path, struct error *error);
