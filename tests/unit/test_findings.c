/* Each detector, on a job that it must report and on jobs that it must not; and the verdict. */
#include "tests/unit/step_job.h"

#define JUDGED 10 /* of 12 steps */

static const int EVEN[JOB_MAX_RANKS] = {100, 100, 100, 100};

/* Asserts that the job has that verdict and exactly one finding, which it returns. */
static const struct finding *only_finding(struct step_job *sim, enum finding_kind kind,
                                          enum verdict verdict)
{
    const struct analysis *analysis = step_job_analyse(sim);
    assert_int_equal(analysis->verdict, verdict);
    assert_int_equal(analysis->findings.count, 1);
    assert_int_equal(analysis->findings.items->kind, kind);
    return analysis->findings.items;
}

/* Frees the job. */
static void assert_balanced(struct step_job *sim)
{
    const struct analysis *analysis = step_job_analyse(sim);
    assert_int_equal(analysis->verdict, VERDICT_BALANCED);
    assert_int_equal(analysis->findings.count, 0);
    assert_int_equal(analysis->gain, 0);
    step_job_free(sim);
}

#define assert_ranks(finding, ...)                                                                 \
    do {                                                                                           \
        const int expected[] = {__VA_ARGS__};                                                      \
        assert_int_equal((finding)->ranks.count, COUNT_OF(expected));                              \
        assert_memory_equal((finding)->ranks.items, expected, sizeof expected);                    \
    } while (0)

static struct step_job *data_parallel(const int *kernel_ms, int64_t transfer)
{
    struct step_job *sim = step_job_make(4);
    step_job_steps(sim, 12, kernel_ms, transfer);
    return sim;
}

TEST(a_slow_rank_is_named_with_its_cause_and_gain)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 100, 130, 100), MS);
    const struct finding *finding = only_finding(sim, FINDING_SLOW_RANK, VERDICT_STRAGGLER);
    assert_ranks(finding, 2);
    assert_int_equal(finding->gain, JUDGED * 30 * MS);
    assert_int_equal(sim->analysis.gain, finding->gain);
    assert_int_equal(sim->analysis.stragglers.count, 1);
    const struct straggler *straggler = sim->analysis.stragglers.items;
    assert_int_equal(straggler->cost_per_step, 30 * MS);
    assert_int_equal(straggler->diagnosis.cause, CAUSE_COMPUTE);
    assert_int_equal(straggler->diagnosis.own, 130 * MS);
    assert_int_equal(straggler->timing.pattern, PATTERN_THROUGHOUT);
    step_job_free(sim);
}

TEST(a_rank_is_named_only_if_it_costs_two_percent)
{
    assert_balanced(data_parallel(EVEN, MS));
    assert_balanced(data_parallel(BY_RANK(200, 200, 203, 200), MS));
    struct step_job *sim = data_parallel(BY_RANK(200, 200, 205, 200), MS);
    only_finding(sim, FINDING_SLOW_RANK, VERDICT_STRAGGLER);
    step_job_free(sim);
}

TEST(ranks_that_hide_each_other_form_one_finding)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 120, 100, 130), MS);
    const struct finding *finding = only_finding(sim, FINDING_SLOW_RANK, VERDICT_STRAGGLER);
    assert_ranks(finding, 3, 1);
    assert_int_equal(finding->gain, JUDGED * 30 * MS);
    assert_int_equal(finding->stragglers.items[1].gain, JUDGED * 20 * MS);
    step_job_free(sim);
}

TEST(a_slow_loader_is_dated_from_its_first_step)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 22; i++) {
        for (int rank = 0; rank < 4; rank++)
            step_job_load(sim, rank, rank == 1 && i >= 12 ? 41 * MS : MS);
        step_job_steps(sim, 1, EVEN, MS);
    }
    const struct finding *finding = only_finding(sim, FINDING_SLOW_RANK, VERDICT_STRAGGLER);
    const struct straggler *straggler = finding->stragglers.items;
    assert_ranks(finding, 1);
    assert_near(finding->gain, 10 * 40 * MS, MS);
    assert_int_equal(straggler->diagnosis.cause, CAUSE_INPUT);
    assert_int_equal(straggler->timing.pattern, PATTERN_FROM);
    assert_int_equal(analysis_judged_step(&sim->analysis, straggler->timing.first), 12);
    step_job_free(sim);
}

TEST(a_slow_rank_with_an_unusable_file_is_withdrawn)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 100, 130, 100), MS);
    sim->job.ranks.items[2].integrity = FILE_UNUSABLE;
    const struct analysis *analysis = step_job_analyse(sim);
    assert_int_equal(analysis->verdict, VERDICT_INCONCLUSIVE);
    assert_int_equal(analysis->reason, REASON_DAMAGE);
    assert_int_equal(analysis->findings.count + analysis->stragglers.count, 0);
    assert_int_equal(analysis->gain, UNKNOWN);
    step_job_free(sim);
}

TEST(ranks_are_not_compared_over_too_few_collectives)
{
    struct step_job *sim = step_job_make(4);
    step_job_steps(sim, 2, BY_RANK(100, 100, 130, 100), MS);
    const struct analysis *analysis = step_job_analyse(sim);
    assert_int_equal(analysis->reason, REASON_FEW_COLLECTIVES);
    assert_int_equal(analysis->findings.count, 0);
    step_job_free(sim);
}

/* Ranks 0 and 1 are the first stage, of ten layers. Ranks 2 and 3 are the second. */
static struct step_job *pipeline(int second_layers)
{
    struct step_job *sim = step_job_make(4);
    const int stages[] = {step_job_pair(sim, 0, 1), step_job_pair(sim, 2, 3)};
    for (int i = 0; i < 12; i++) {
        for (int first = 0; first < 2; first++) {
            for (int layer = 0; layer < 10; layer++)
                step_job_kernel(sim, first, 10 * MS);
            step_job_send(sim, first, first + 2, MS);
            for (int layer = 0; layer < second_layers; layer++)
                step_job_kernel(sim, first + 2, 10 * MS);
            step_job_send(sim, first + 2, first, MS);
        }
        step_job_allreduce(sim, stages[0], MS);
        step_job_allreduce(sim, stages[1], MS);
        step_job_allreduce(sim, WORLD, MS);
        step_job_end_step(sim);
    }
    return sim;
}

TEST(a_stage_with_more_work_is_no_ranks_fault)
{
    struct step_job *sim = pipeline(15);
    const struct finding *finding = only_finding(sim, FINDING_PIPELINE_STAGE, VERDICT_BALANCED);
    assert_ranks(finding, 2, 3);
    assert_int_equal(finding->cost, JUDGED * 50 * MS);
    assert_int_equal(finding->gain, UNKNOWN);
    step_job_free(sim);
}

TEST(the_bubble_of_even_stages_is_no_finding)
{
    assert_balanced(pipeline(10));
}

/* Rank 1 pauses once, in step `at`. */
static struct step_job *with_pause(int steps, int kernel_ms, int at, int64_t pause)
{
    struct step_job *sim = step_job_make(2);
    step_job_steps(sim, at, BY_RANK(kernel_ms, kernel_ms), MS);
    step_job_load(sim, 1, pause);
    step_job_steps(sim, steps - at, BY_RANK(kernel_ms, kernel_ms), MS);
    return sim;
}

TEST(one_long_pause_is_a_stall_and_names_no_slow_rank)
{
    struct step_job *sim = with_pause(200, 100, 50, 1200 * MS);
    const struct finding *finding = only_finding(sim, FINDING_STALL, VERDICT_ROTATING);
    assert_ranks(finding, 1);
    assert_int_equal(finding->cost, 1200 * MS);
    assert_int_equal(finding->arrival.collective->step, 50);
    step_job_free(sim);
}

TEST(a_short_pause_or_a_late_start_is_no_stall)
{
    struct step_job *const sims[] = {
        with_pause(200, 10, 50, 900 * MS),   /* under a second */
        with_pause(50, 200, 20, 1200 * MS),  /* under ten steps */
        with_pause(400, 100, 50, 1200 * MS), /* under a twentieth of the run */
        with_pause(3, 100, 0, 5 * SECOND),   /* in the first step, though that is judged */
    };
    for (size_t i = 0; i < COUNT_OF(sims); i++) {
        assert_null(findings_first(&step_job_analyse(sims[i])->findings, FINDING_STALL));
        step_job_free(sims[i]);
    }
}

/* Three pairs make the same all-reduce. It takes 4 ms, but for the second pair. */
static struct step_job *with_link(int64_t transfer)
{
    struct step_job *sim = step_job_make(6);
    for (int rank = 0; rank < 6; rank += 2)
        step_job_pair(sim, rank, rank + 1);
    for (int i = 0; i < 12; i++) {
        for (int pair = 1; pair <= 3; pair++)
            step_job_allreduce(sim, pair, pair == 2 ? transfer : 4 * MS);
        step_job_steps(sim, 1, BY_RANK(100, 100, 100, 100, 100, 100), MS);
    }
    return sim;
}

TEST(a_group_with_far_longer_transfers_than_its_siblings_is_a_slow_link)
{
    struct step_job *sim = with_link(8 * MS);
    const struct finding *finding = only_finding(sim, FINDING_SLOW_LINK, VERDICT_BALANCED);
    assert_ranks(finding, 2, 3);
    assert_int_equal(finding->link.transfer, 12 * 8 * MS);
    assert_int_equal(finding->link.usual_transfer, 12 * 4 * MS);
    assert_true(findings_has_slow_link(&sim->analysis.findings, finding->link.comm));
    step_job_free(sim);
    assert_balanced(with_link(5 * MS));
}

static struct step_job *late_by_turns(int excess_ms)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 14; i++) {
        int kernel_ms[JOB_MAX_RANKS] = {100, 100, 100, 100};
        kernel_ms[i % 4] += excess_ms;
        step_job_steps(sim, 1, kernel_ms, MS);
    }
    return sim;
}

TEST(ranks_that_are_late_by_turns_are_jitter)
{
    struct step_job *sim = late_by_turns(20);
    const struct finding *finding = only_finding(sim, FINDING_JITTER, VERDICT_ROTATING);
    assert_int_equal(finding->ranks.count, 0);
    /* Three ranks of four wait in each of twelve steps. */
    assert_near(finding->cost, 12 * 15 * MS, MICROSECOND);
    step_job_free(sim);
    assert_balanced(late_by_turns(6));
}

TEST(long_transfers_that_nothing_overlaps_are_exposed)
{
    struct step_job *sim = data_parallel(EVEN, 30 * MS);
    const struct finding *finding = only_finding(sim, FINDING_EXPOSED_TRANSFER, VERDICT_TRANSFER);
    assert_near(finding->cost, JUDGED * 30 * MS, MICROSECOND);
    step_job_free(sim);
    assert_balanced(data_parallel(EVEN, 20 * MS));
}

TEST(a_slow_rank_decides_the_verdict_before_transfers)
{
    struct step_job *sim = data_parallel(BY_RANK(130, 100, 100, 100), 60 * MS);
    const struct analysis *analysis = step_job_analyse(sim);
    assert_int_equal(analysis->verdict, VERDICT_STRAGGLER);
    assert_int_equal(analysis->findings.count, 2);
    assert_non_null(findings_first(&analysis->findings, FINDING_EXPOSED_TRANSFER));
    assert_null(findings_first(&analysis->findings, FINDING_JITTER));
    step_job_free(sim);
}

RUN_TESTS(cmocka_unit_test(a_slow_rank_is_named_with_its_cause_and_gain),
          cmocka_unit_test(a_rank_is_named_only_if_it_costs_two_percent),
          cmocka_unit_test(ranks_that_hide_each_other_form_one_finding),
          cmocka_unit_test(a_slow_loader_is_dated_from_its_first_step),
          cmocka_unit_test(a_slow_rank_with_an_unusable_file_is_withdrawn),
          cmocka_unit_test(ranks_are_not_compared_over_too_few_collectives),
          cmocka_unit_test(a_stage_with_more_work_is_no_ranks_fault),
          cmocka_unit_test(the_bubble_of_even_stages_is_no_finding),
          cmocka_unit_test(one_long_pause_is_a_stall_and_names_no_slow_rank),
          cmocka_unit_test(a_short_pause_or_a_late_start_is_no_stall),
          cmocka_unit_test(a_group_with_far_longer_transfers_than_its_siblings_is_a_slow_link),
          cmocka_unit_test(ranks_that_are_late_by_turns_are_jitter),
          cmocka_unit_test(long_transfers_that_nothing_overlaps_are_exposed),
          cmocka_unit_test(a_slow_rank_decides_the_verdict_before_transfers))
