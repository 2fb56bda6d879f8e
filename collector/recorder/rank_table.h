/* The recordings of one launcher, and which process each is of.
 *
 * A rank must have a file before any process has said that it is one. So each rank that a launcher
 * started has a *slot*, which the likeliest of the processes under it holds: a wrapper script, then
 * the Python that it starts. That one's recording is *starting* until it joins. If another takes
 * the slot first, the file is deleted. */
#pragma once

#include "collector/channel.h"
#include "collector/config/launch.h"
#include "collector/recorder/recording.h"

struct rank_table { /* set all up to `command`; the rest starts as zeroes */
    const struct launch *launch;
    const struct placement *placement;
    const struct window *window;
    const char *launcher_id;
    int64_t epoch;
    int own_port;
    struct clock_sync *sync;
    const struct command_status *command;

    VEC(struct recording *) recordings;
    VEC(struct slot *) slots; /* the command's is the first */
    struct job_key followed_key;
    clock_sample_vec samples;
    int seen_libraries;
    bool any_joined, any_kept;
};

/* Call once the command has started, before all of the following. */
void rank_table_start(struct rank_table *table);

/* These take a process's request of that kind, and the variables in it. */
void rank_table_greet(struct rank_table *table, pid_t pid, const struct channel_request *request,
                      char *const *environment);
struct channel_reply rank_table_join(struct rank_table *table, pid_t pid,
                                     const struct channel_request *request,
                                     char *const *environment);

/* For a record from a process with no ring. It is dropped unless the process holds a slot. */
void rank_table_take(struct rank_table *table, pid_t pid, struct record *record);

/* Returns the milliseconds until it is due again. */
int rank_table_advance(struct rank_table *table);

/* Whether a process other than the command is a rank, and has not ended. */
bool rank_table_has_other_ranks(const struct rank_table *table);

/* Closes all files. With `explains`, leaves one that says why, if there would be none. */
void rank_table_finish(struct rank_table *table, bool explains);
