/* Keeps measuring this launcher's clock against the hub's, or is the hub. It never fails: with no
 * shared folder or no connection there are just no samples. */
#pragma once

#include "collector/clock/probe.h"
#include "collector/config/config.h"

struct clock_sample {
    int64_t time;          /* monotonic */
    int64_t offset, error; /* as in RECORD_PROBE, for the launcher's clock */
    int hub;
};
typedef VEC(struct clock_sample) clock_sample_vec;

struct clock_sync;

/* The launcher's clock is the monotonic one plus `epoch`. */
struct clock_sync *clock_sync_new(const char *folder, const struct record_config *config,
                                  int64_t epoch);

/* Becomes the job's hub at once, and returns what was published, or would have been. */
struct rendezvous clock_sync_lead(struct clock_sync *sync, const struct job_key *key,
                                  int master_port);

/* Looks for the job's hub from now on. With `may_lead`, becomes it if there is none. */
void clock_sync_follow(struct clock_sync *sync, const struct job_key *key, bool may_lead);

/* Measures now, if the hub is known, and returns within half a second. */
void clock_sync_measure(struct clock_sync *sync, enum probe_purpose purpose);

/* Appends the samples that are new since the last call. */
void clock_sync_take(struct clock_sync *sync, clock_sample_vec *samples);

/* A hub stays up to `linger` ns for the last probes of `expected` other launchers. */
void clock_sync_free(struct clock_sync *sync, int expected, int64_t linger);

/* What this launcher knows of the hub; `address` is empty unless it has answered. */
bool clock_sync_look(struct clock_sync *sync, struct probe_target *target);
