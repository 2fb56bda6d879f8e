/* One rank being recorded: its ring, and the file that the ring drains into. */
#pragma once

#include "collector/clock/clock_sync.h"
#include "collector/recorder/device_log.h"
#include "collector/recorder/gpu_watch.h"
#include "collector/recorder/host_counters.h"
#include "collector/stacks/sampler.h"

struct recording_setup {
    const char *folder;
    const struct record_config *config;
    const struct window *window;
    const char *launcher_id;
    struct job_key key;
    int rank, world_size;
    bool assumed; /* the rank is the launcher's, not one that the process gave */
    pid_t pid;
    char *const *environment;
    int64_t launcher_epoch;
    int64_t epoch;                     /* the process's own */
    int64_t clock_offset, clock_error; /* as in struct channel_request */
};

struct recording {
    int rank, world_size;
    pid_t pid;
    bool joined;   /* the process has had its chance to attach the ring */
    int memory_id; /* -1 when there is no ring */
    struct ring_reader reader;
    struct rank_writer writer;
    int64_t to_file_time;  /* add to the process's monotonic time */
    int64_t from_launcher; /* add to the launcher's monotonic time */
    int64_t launcher_epoch, clock_error;
    int64_t last_flush, last_heartbeat;
    int64_t died;             /* or 0 */
    struct record last_probe; /* of kind 0 if there was none */
    int64_t last_probe_part;
    size_t collectives;
    bool is_assumed, was_ever_on;

    const struct window *window;
    bool window_was_open;
    rank_history history;
    struct device_log device_log;
    VEC(struct gpu_watch *) gpus;
    struct host_counters counters;
    struct sampler *sampler; /* or NULL */
    int64_t last_progress;   /* when the ring last held anything, by the launcher's clock */
};

/* Creates the file, and with `with_ring` the ring. Says why, if it returns NULL. */
struct recording *recording_open(const struct recording_setup *setup, bool with_ring);

/* For one with an assumed rank, whose process has now told its own. False if the recording cannot
 * go on under that. */
bool recording_confirm(struct recording *recording, const struct recording_setup *setup);

/* Drains the ring, and writes when it is time. Returns the milliseconds until it is due again. */
int recording_advance(struct recording *recording);

void recording_add_sample(struct recording *recording, const struct clock_sample *sample);

/* Also says the sentence on standard error. */
void recording_add_note(struct recording *recording, const char *sentence);

/* Whether the process has ended, replaced itself, or moved on to another ring. */
bool recording_process_is_gone(const struct recording *recording);

/* `wait_status` is NULL unless the process was the launcher's own child. Frees the recording. */
void recording_close(struct recording *recording, const int *wait_status);
