/* A job in memory that ends badly, and what the analysis makes of it. */
#pragma once

#include <stdio.h>

#include "analysis/hang/hang.h"
#include "tests/unit/call_job.h"
#include "tests/unit/unit.h"

#define ENTERED (100 * SECOND)
#define END (130 * SECOND)
#define CLOCK_ERROR MILLISECOND
#define ORDER 7
#define HANG_AFTER (60 * SECOND)

static struct job job;
static struct hang hang;
static struct crash crash;

static inline void clear(void)
{
    hang_free(&hang);
    crash_free(&crash);
    job_free(&job);
}

static inline struct final_state *final_of(int rank)
{
    return &job.ranks.items[rank].final;
}

/* Every rank has made the collective before ORDER, and is killed at END. */
static inline void begin(int world_size, int files)
{
    job = call_job_make(world_size, files, RECORDED);
    hang = (struct hang){0};
    for (int rank = 0; rank < files; rank++) {
        group_note_entry(job.ranks.items[rank].groups.items, ORDER - 1, ENTERED - SECOND);
        final_of(rank)->time = END;
        final_of(rank)->has_end = true;
    }
}

static inline struct open_call *enter(int rank, unsigned group, int64_t time)
{
    group_note_entry(&job.ranks.items[rank].groups.items[group], ORDER, time);
    VEC_PUSH(final_of(rank)->open_calls, (struct open_call){.group = group,
                                                            .sequence = ORDER,
                                                            .bytes = 1024,
                                                            .order = ORDER,
                                                            .entered = time,
                                                            .failed_at = UNKNOWN,
                                                            .root = -1,
                                                            .op = OP_ALLREDUCE,
                                                            .progress = PROGRESS_STARTED});
    return &VEC_LAST(final_of(rank)->open_calls);
}

/* `indices` gets the group's index on each of the two ranks. */
static inline void add_pair(const char *name, int first, int second, unsigned indices[2])
{
    const int members[] = {first, second};
    for (int i = 0; i < 2; i++)
        indices[i] = call_job_add_group(&job, members[i], name, 2, members);
}

static inline enum hang_status find(void)
{
    hang_free(&hang);
    crash_free(&crash);
    struct rank_clock *clocks = xcalloc(job.ranks.count, sizeof *clocks);
    VEC_EACH (summary, job.ranks) {
        stacks_finish(&summary->stacks);
        clocks[summary - job.ranks.items].uncertainty = CLOCK_ERROR;
    }
    crash = crash_find(&job, clocks);
    hang = hang_find(&job, &(struct hang_request){.hang_after = HANG_AFTER, 5 * SECOND}, &crash);
    free(clocks);
    return hang.status;
}

static inline void assert_states(const char *expected)
{
    char states[256] = "";
    VEC_EACH (member, hang_root(&hang)->members)
        snprintf(states + strlen(states), sizeof states - strlen(states), "%s%d %s%s",
                 states[0] ? ", " : "", member->rank, member_state_name(member->state),
                 member->mismatched ? " mismatched" : "");
    assert_string_equal(states, expected);
}

static inline void assert_ranks(const int_vec *ranks, const char *expected)
{
    char *list = rank_list_format(ranks->items, ranks->count);
    assert_string_equal(list, expected);
    free(list);
}

/* The job still runs, at `now`. */
static inline void keep_running(int64_t now)
{
    VEC_EACH (summary, job.ranks) {
        summary->final.time = now;
        summary->final.is_running = true;
        summary->final.has_end = false;
    }
}

/* The rank blocks in a send or a receive on the host. */
static inline struct open_call *message(int rank, unsigned flag, int peer)
{
    job.ranks.items[rank].groups.items[WORLD].on_device = false;
    VEC_PUSH(final_of(rank)->open_calls, (struct open_call){.sequence = UNKNOWN,
                                                            .order = UNKNOWN,
                                                            .entered = ENTERED,
                                                            .failed_at = UNKNOWN,
                                                            .op = OP_SEND_RECV,
                                                            .progress = PROGRESS_STARTED,
                                                            .blocks = true,
                                                            .flags = flag | CALL_NAMES_PEER,
                                                            .peer = peer});
    return &VEC_LAST(final_of(rank)->open_calls);
}
