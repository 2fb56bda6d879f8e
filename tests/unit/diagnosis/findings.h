/* Jobs and assertions that the tests of findings share. */
#pragma once

#include <stdio.h>

#include "tests/unit/step_job.h"

#define STEPS 12 /* of which the first two are not judged */
#define EVEN BY_RANK(100, 100, 100, 100, 100, 100, 100, 100)
#define BRIEF (100 * MICROSECOND) /* a transfer that is not worth hiding */

#define assert_ranks(finding, ...)                                                                 \
    do {                                                                                           \
        const int expected[] = {__VA_ARGS__};                                                      \
        assert_int_equal((finding)->ranks.count, COUNT_OF(expected));                              \
        assert_memory_equal((finding)->ranks.items, expected, sizeof expected);                    \
    } while (0)

/* To within the launches' few microseconds. */
#define assert_ms(time, expected) assert_close((double)(time) / MS, expected, 0.1)

/* The gain per step, and an interval around it that is narrow enough to tell something. */
#define assert_gain(sim, finding, ms)                                                              \
    do {                                                                                           \
        const struct gain *gain_ = &(finding)->gain;                                               \
        assert_ms(analysis_per_step(&(sim)->analysis, gain_->value), ms);                          \
        assert_true(gain_->low > 0 && gain_->low < gain_->value && gain_->value < gain_->high);    \
        assert_true(gain_->high - gain_->low < (sim)->analysis.judged.time / 3);                   \
    } while (0)

#define assert_evidence(finding, expected_name, own_ms, other_ms)                                  \
    do {                                                                                           \
        assert_true((finding)->evidence.count > 0);                                                \
        assert_string_equal((finding)->evidence.items->name, expected_name);                       \
        assert_ms((finding)->evidence.items->own.time, own_ms);                                    \
        assert_ms((finding)->evidence.items->other.time, other_ms);                                \
    } while (0)

/* Analyses the job, asserts that its findings are of those kinds in that order ("gc input"), and
 * returns the first. */
static inline const struct finding *expect_findings(struct step_job *sim, const char *kinds)
{
    const finding_vec *list = &step_job_analyse(sim)->findings.list;
    char found[256] = "";
    VEC_EACH (finding, *list)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s", found[0] ? " " : "",
                 finding_kind_name(finding->kind));
    assert_string_equal(found, kinds);
    return list->items;
}

/* Frees the job. */
static inline void expect_none(struct step_job *sim)
{
    expect_findings(sim, "");
    assert_int_equal(sim->analysis.stragglers.count, 0);
    assert_int_equal(sim->analysis.gain, 0);
    step_job_free(sim);
}

static inline int64_t onset_step(const struct step_job *sim, const struct finding *finding)
{
    return analysis_judged_step(&sim->analysis, finding->onset);
}

static inline struct step_job *data_parallel(const int *kernel_ms, int64_t transfer)
{
    struct step_job *sim = step_job_make(4);
    step_job_steps(sim, STEPS, kernel_ms, transfer);
    return sim;
}

static inline void on_all_hosts(struct step_job *sim, enum total_kind kind, const char *name,
                                int64_t duration)
{
    for (int rank = 0; rank < sim->job.world_size; rank++)
        step_job_host(sim, rank, kind, name, duration);
}
