/* What the reader keeps of a profiler trace's events until it has seen them all, and how that
 * becomes a summary: at once, or for a long file by stretches. */
#pragma once

#include "trace/comm_kernels.h"
#include "trace/kineto/launch_owners.h"
#include "trace/kineto/profiler_calls.h"
#include "trace/kineto/python_calls.h"

struct profiler_events {
    struct rank_summary *summary;
    struct profiler_groups groups;
    struct profiler_calls *calls;
    struct comm_kernels other_kernels;
    struct python_calls python;
    struct launch_owners owners;
    bool keeps_owners; /* as launches are known to be lost */
    int64_t time_base;
    struct losses losses;
    struct time_check check;
    struct shelf shelf;
};

/* It must not move afterwards. */
void profiler_events_init(struct profiler_events *events, struct rank_summary *summary,
                          bool keeps_owners);

/* Call after the last event. It learns what takes the whole file to tell. False if so many launches
 * are lost that the file should be read again, keeping the owners. */
bool profiler_events_survey(struct profiler_events *events, string_vec *warnings);

/* Finishes the summary. A long file's series are sent in pieces. */
bool profiler_events_finish(struct profiler_events *events, string_vec *warnings,
                            struct error *error);

void profiler_events_free(struct profiler_events *events);
