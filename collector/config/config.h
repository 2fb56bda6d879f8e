/* The settings of `ddptrace record`. configs/README.md documents the keys. */
#pragma once

#include "base/error.h"
#include "collector/ring.h"
#include "trace/format/rank_format_comm.h"

#define LONGEST_CONFIG_PATH 1024

struct record_config {
    struct detail_plan plan;
    int64_t window_start_s, window_duration_s; /* -1 and 0 when not given */
    int window_signal;                         /* or 0 */
    int64_t stack_hz;                          /* 0 for no stacks */
    int64_t buffer_kb, max_file_mb;
    int64_t probe_interval_s, rendezvous_timeout_s;
    bool drop_oldest, probe_clocks, set_environment;
    bool cupti, nccl_plugin, channel_timing;
    int64_t stall_flush_s;
    char cupti_library[LONGEST_CONFIG_PATH];
    struct comm_patterns comm_kernels;
};

struct record_config config_defaults(void);

/* Overrides what the JSON text sets. `name` is for messages. */
bool config_parse(struct record_config *config, const char *text, const char *name,
                  struct error *error);
/* Takes a file, or the name of an installed preset. */
bool config_load(struct record_config *config, const char *name, struct error *error);
