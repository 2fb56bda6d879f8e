/* One rank being recorded: its ring, and the file that the ring drains into. */
#pragma once

#include "base/numbers.h"
#include "collector/clock/clock_sync.h"
#include "collector/recorder/device_log.h"
#include "collector/recorder/end_watch.h"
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
    bool assumed;      /* the rank is the launcher's, not one that the process gave */
    bool is_starting;  /* then: it counts among the launcher's ranks, until it shows otherwise */
    bool follows_rank; /* a process before it was that rank */
    pid_t pid;
    char *const *environment;
    int64_t launcher_epoch;
    int64_t epoch;                     /* the process's own */
    int64_t clock_offset, clock_error; /* as in struct channel_request */
};

struct recording {
    int rank, world_size;
    pid_t pid;
    struct job_key key;
    const char *folder;
    time_t opened;
    bool is_starting;
    bool works; /* it has made a group, a collective or a step */
    bool has_exception;
    bool is_in_setup; /* it has entered MPI_Init or the like, and not come through */
    struct end_watch end;
    bool joined;   /* the process has had its chance to attach the ring */
    int memory_id; /* -1 when there is no ring */
    struct ring_reader reader;
    struct rank_writer writer;
    int64_t to_file_time;  /* add to the process's monotonic time */
    int64_t from_launcher; /* add to the launcher's monotonic time */
    int64_t launcher_epoch, clock_error;
    int64_t last_flush, last_heartbeat, last_look_at_file;
    int64_t told_work, work_told_at; /* the ring's `last_work` in the last heartbeat, and when */
    int64_t died;                    /* or 0 */
    size_t collectives;
    bool is_assumed, was_ever_on;
    bool was_deleted, lacks_file; /* its file: at any time; and with no new one yet */

    const struct window *window;
    bool window_was_open;
    rank_history history;
    struct device_log device_log;
    VEC(struct gpu_watch *) gpus;
    struct host_counters counters;
    struct sampler *sampler; /* or NULL */
    int64_t last_progress;   /* when the ring last held anything, by the launcher's clock */
};

static inline int64_t recording_now(const struct recording *recording)
{
    return monotonic_ns() + recording->from_launcher;
}

/* Creates the file. Says why, if it returns NULL. */
struct recording *recording_open(const struct recording_setup *setup);

/* Leaves `memory_id` at -1, with a note, if it cannot. */
void recording_add_ring(struct recording *recording);

/* For one with an assumed rank, whose process has now joined or told its own. False if the
 * recording cannot go on under that. */
bool recording_confirm(struct recording *recording, const struct recording_setup *setup);

/* For a starting one whose process goes on with the launcher's rank, in that job. */
void recording_assume_rank(struct recording *recording, struct job_key key);

/* For a record that did not come through the ring. Its time is the launcher's monotonic one. */
void recording_take(struct recording *recording, struct record *record);

/* Drains the ring, and writes when it is time. Returns the milliseconds until it is due again. */
int recording_advance(struct recording *recording);

void recording_add_sample(struct recording *recording, const struct clock_sample *sample);

/* Also says the sentence on standard error. */
void recording_add_note(struct recording *recording, const char *sentence);

/* `wait_status` is NULL unless the supervisor has told it. */
void recording_close(struct recording *recording, const int *wait_status);

/* Deletes the file. This and recording_close free the recording. */
void recording_discard(struct recording *recording);
