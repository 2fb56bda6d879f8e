/* Builds a job in memory call by call, for tests that need exact control of the records. */
#pragma once

#include "trace/load/job.h"

#define RECORDED                                                                                   \
    (HAS_EXACT_SEQUENCE | HAS_EXACT_P2P_ORDER | HAS_MONOTONIC_CLOCK | HAS_JOB_START |              \
     HAS_JOB_END | HAS_OPEN_CALLS)
#define PROFILED 0

/* The index of the group of all ranks, which call_job_make adds. */
#define WORLD 0

/* Adds the group to a rank, and returns its index there. With no members it is a group of `size`
 * ranks that the trace does not list. */
static inline unsigned call_job_add_group(struct job *job, int rank, const char *name, int size,
                                          const int *members)
{
    struct group group = {
        xstrdup(name),     .size = size,          .named = members || size == job->world_size,
        .on_device = true, .last_order = UNKNOWN, .last_entry = UNKNOWN};
    for (int i = 0; members && i < size; i++)
        VEC_PUSH(group.members, members[i]);
    return (unsigned)summary_add_group(&job->ranks.items[rank], group);
}

/* Only the first `files` ranks have a file. Free it with job_free. */
static inline struct job call_job_make(int world_size, int files, unsigned provides)
{
    struct job job = {.threads = 1, .provides = provides, .world_size = world_size};
    for (int rank = 0; rank < files; rank++) {
        struct trace_source source = {.path = xformat("rank%d", rank)};
        struct rank_summary *summary =
            summary_begin(&job.ranks, &source, &(struct summary_needs){0});
        summary->rank = rank;
        summary->world_size = world_size;
        call_job_add_group(&job, rank, "world", world_size, NULL);
        free(source.path);
    }
    for (int rank = files; rank < world_size; rank++)
        VEC_PUSH(job.missing_ranks, rank);
    return job;
}

/* Adds a finished call of 1 KiB in the world group, with no sequence number and no step. Add
 * each rank's calls in the order of their starts. The result is valid until the next is added. */
static inline struct call *call_job_add(struct job *job, int rank, enum collective_op op,
                                        int64_t start, int64_t end)
{
    struct rank_summary *summary = &job->ranks.items[rank];
    call_vec *calls = op == OP_SEND_RECV ? &summary->p2p : &summary->calls;
    VEC_PUSH(*calls, (struct call){.start = start,
                                   .end = end,
                                   .issued = start,
                                   .bytes = 1024,
                                   .sequence = UNKNOWN,
                                   .step = UNKNOWN,
                                   .group = WORLD,
                                   .root = -1,
                                   .op = op,
                                   .flags = op_synchronises(op) ? CALL_SYNCHRONISES : 0});
    summary->window =
        (struct interval){min64(summary->window.start, start), max64(summary->window.end, end)};
    return &VEC_LAST(*calls);
}
