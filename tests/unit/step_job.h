/* Simulates a GPU job in memory, step by step, and analyses it. Each rank has one stream, and all
 * share one clock, so the right answers can be worked out by hand. */
#pragma once

#include <assert.h>

#include "analysis/analysis.h"
#include "tests/unit/call_job.h"
#include "tests/unit/unit.h"

#define MS MILLISECOND
#define JOB_MAX_RANKS 8
#define JOB_MAX_GROUPS 5
#define LAUNCH MICROSECOND         /* what a launch takes on the host */
#define LATENCY (10 * MICROSECOND) /* from the start of a launch to an idle device */

struct step_job {
    struct job job;
    int64_t step;
    struct rank_progress {
        int64_t host, device, step_start; /* how far each has come */
    } ranks[JOB_MAX_RANKS];
    struct sim_group {
        int size, members[JOB_MAX_RANKS];
        unsigned index[JOB_MAX_RANKS]; /* by member: in its summary */
        int64_t sequence;
    } groups[JOB_MAX_GROUPS];
    int group_count;

    /* Set by step_job_analyse. */
    struct alignment alignment;
    struct analysis analysis;
    arrival_vec arrivals;
    struct step_set set;
};

static inline struct step_job *step_job_make(int size)
{
    struct step_job *sim = xcalloc(1, sizeof *sim);
    sim->job = call_job_make(size, size, HAS_EXACT_SEQUENCE | HAS_EXACT_P2P_ORDER);
    sim->groups[sim->group_count++].size = size;
    for (int rank = 0; rank < size; rank++) {
        sim->groups[WORLD].members[rank] = rank;
        sim->ranks[rank] = (struct rank_progress){SECOND, SECOND, SECOND};
        sim->job.ranks.items[rank].activity.granularity = GRANULARITY_KERNELS;
        sim->job.ranks.items[rank].window.start = SECOND;
    }
    return sim;
}

/* A group of two ranks, the lower first. Returns its number, for step_job_allreduce. */
static inline int step_job_pair(struct step_job *sim, int low, int high)
{
    struct sim_group *group = &sim->groups[sim->group_count];
    *group = (struct sim_group){2, .members = {low, high}};
    char *name = xformat("pair%d", sim->group_count);
    for (int m = 0; m < 2; m++)
        group->index[m] = call_job_add_group(&sim->job, group->members[m], name, 2, group->members);
    free(name);
    return sim->group_count++;
}

/* The times of the rank's next task, as if it took no time. */
static inline struct work step_job_launch(struct step_job *sim, int rank)
{
    assert(sim->job.ranks.items && rank < sim->job.world_size);
    struct rank_progress *progress = &sim->ranks[rank];
    int64_t issued = progress->host, start = max64(progress->device, issued + LATENCY);
    progress->host += LAUNCH;
    return (struct work){start, start, .issued = issued};
}

/* Adds an event to the total that its name has in this step. A size of 0 is none. */
static inline void step_job_count(struct step_job *sim, int rank, enum total_kind kind,
                                  const char *name, int64_t duration, double size)
{
    assert(sim->job.ranks.items && rank < sim->job.world_size);
    struct activity *activity = &sim->job.ranks.items[rank].activity;
    struct name_total fresh = {sim->ranks[rank].host,
                               .name = activity_intern(activity, kind, text_of(name))};
    size_t i = VEC_PARTITION(each, activity->totals, each->time < sim->ranks[rank].step_start);
    while (i < activity->totals.count && activity->totals.items[i].name != fresh.name)
        i++;
    if (i == activity->totals.count)
        VEC_PUSH(activity->totals, fresh);
    struct name_total *total = &activity->totals.items[i];
    total->duration += duration;
    total->count++;
    total->log_size += size > 0 ? log(size) : 0;
    total->sized += size > 0;
}

static inline void step_job_sized_kernel(struct step_job *sim, int rank, const char *name,
                                         int64_t duration, double grid)
{
    step_job_count(sim, rank, TOTAL_KERNEL, name, duration, grid);
    struct rank_summary *summary = &sim->job.ranks.items[rank];
    struct work work = step_job_launch(sim, rank);
    sim->ranks[rank].device = work.end = work.start + duration;
    VEC_PUSH(summary->activity.work, work);
    intervals_add(&summary->compute, work.start, work.end);
}

static inline void step_job_kernel(struct step_job *sim, int rank, int64_t duration)
{
    step_job_sized_kernel(sim, rank, "gemm", duration, 0);
}

/* The host spends time in a span, its loader, a collection, or a wait for its device. */
static inline void step_job_host(struct step_job *sim, int rank, enum total_kind kind,
                                 const char *name, int64_t duration)
{
    step_job_count(sim, rank, kind, name, duration, 0);
    struct activity *activity = &sim->job.ranks.items[rank].activity;
    interval_set *spans = kind == TOTAL_INPUT  ? &activity->input
                          : kind == TOTAL_GC   ? &activity->garbage_collection
                          : kind == TOTAL_SYNC ? &activity->device_waits
                                               : NULL;
    if (spans)
        intervals_add(spans, sim->ranks[rank].host, sim->ranks[rank].host + duration);
    sim->ranks[rank].host += duration;
}

static inline void step_job_load(struct step_job *sim, int rank, int64_t duration)
{
    step_job_host(sim, rank, TOTAL_INPUT, "loader", duration);
}

static inline void step_job_synchronise(struct step_job *sim, int rank)
{
    step_job_host(sim, rank, TOTAL_SYNC, "cudaStreamSynchronize",
                  max64(sim->ranks[rank].device - sim->ranks[rank].host, 0));
}

/* One call on each of those ranks. All end `transfer` after the last has started. */
static inline void step_job_call(struct step_job *sim, enum collective_op op, const int *ranks,
                                 int count, int64_t transfer, struct call **calls)
{
    int64_t last = 0;
    for (int m = 0; m < count; m++) {
        struct work work = step_job_launch(sim, ranks[m]);
        calls[m] = call_job_add(&sim->job, ranks[m], op, work.start, work.end);
        calls[m]->issued = work.issued;
        calls[m]->step = sim->step;
        last = max64(last, work.start);
    }
    for (int m = 0; m < count; m++)
        sim->job.ranks.items[ranks[m]].window.end = sim->ranks[ranks[m]].device = calls[m]->end =
            last + transfer;
}

static inline void step_job_allreduce(struct step_job *sim, int number, int64_t transfer)
{
    struct sim_group *group = &sim->groups[number];
    struct call *calls[JOB_MAX_RANKS];
    int size = group->size;
    step_job_call(sim, OP_ALLREDUCE, group->members, size, transfer, calls);
    for (int m = 0; m < size; m++) {
        calls[m]->group = group->index[m];
        calls[m]->sequence = group->sequence;
    }
    group->sequence++;
}

static inline void step_job_send(struct step_job *sim, int from, int to, int64_t transfer)
{
    struct call *calls[2];
    step_job_call(sim, OP_SEND_RECV, (const int[]){from, to}, 2, transfer, calls);
    calls[0]->flags = CALL_SENDS;
    calls[0]->peer = to;
    calls[1]->flags = CALL_RECEIVES;
    calls[1]->peer = from;
}

/* Each host waits for its device, and marks the step. */
static inline void step_job_end_step(struct step_job *sim)
{
    VEC_EACH (summary, sim->job.ranks) {
        struct rank_progress *progress = &sim->ranks[summary->rank];
        intervals_add(&summary->activity.device_waits, progress->host, progress->device);
        summary->window.end = progress->host = max64(progress->host, progress->device);
        VEC_PUSH(summary->steps, (struct step){sim->step, progress->step_start, progress->host});
        progress->step_start = progress->host;
    }
    sim->step++;
}

#define BY_RANK(...) ((const int[JOB_MAX_RANKS]){__VA_ARGS__})

/* Data-parallel steps: a kernel of so many milliseconds on each rank, then an all-reduce. */
static inline void step_job_steps(struct step_job *sim, int count, const int *kernel_ms,
                                  int64_t transfer)
{
    for (int i = 0; i < count; i++) {
        for (int rank = 0; rank < sim->job.world_size; rank++)
            step_job_kernel(sim, rank, kernel_ms[rank] * MS);
        step_job_allreduce(sim, WORLD, transfer);
        step_job_end_step(sim);
    }
}

static inline const struct analysis *step_job_analyse_range(struct step_job *sim,
                                                            struct step_range range)
{
    alignment_make(&sim->alignment, &sim->job);
    analysis_run(&sim->analysis, &sim->alignment, &range, DEFAULT_HANG_AFTER);
    sim->arrivals = arrivals_in(&sim->alignment, &range);
    step_set_prepare(&sim->set, &sim->alignment, &sim->analysis.table, sim->analysis.cells,
                     &sim->arrivals);
    return &sim->analysis;
}

static inline const struct analysis *step_job_analyse(struct step_job *sim)
{
    return step_job_analyse_range(sim, (struct step_range){0});
}

/* Call after the analysis. */
static inline void step_job_free(struct step_job *sim)
{
    step_set_free(&sim->set);
    VEC_FREE(sim->arrivals);
    analysis_free(&sim->analysis);
    alignment_free(&sim->alignment);
    job_free(&sim->job);
    free(sim);
}
