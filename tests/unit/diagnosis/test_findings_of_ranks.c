/* The detectors that compare ranks, each on jobs that it must report and on jobs that it must not.
 */
#include "tests/unit/diagnosis/findings.h"
#include "tests/unit/diagnosis/random.h"

TEST(a_slow_rank_is_named_with_its_cause_and_gain)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 100, 130, 100), MS);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_ranks(finding, 2);
    assert_gain(sim, finding, 30);
    assert_int_equal(finding->gain.basis, GAIN_BY_REPLAY);
    assert_int_equal(finding->cause, CAUSE_COMPUTE);
    assert_ms(finding->own, 130);
    assert_ms(finding->usual, 100);
    assert_evidence(finding, "gemm", 130, 100);
    assert_int_equal(finding->onset, 0);

    assert_int_equal(sim->analysis.verdict, VERDICT_STRAGGLER);
    assert_ms(sim->analysis.gain, (double)finding->gain.value / MS);
    assert_int_equal(sim->analysis.stragglers.count, 1);
    const struct straggler *straggler = sim->analysis.stragglers.items;
    assert_ms(analysis_per_step(&sim->analysis, straggler->cost), 30);
    assert_int_equal(straggler->candidate.timing.pattern, PATTERN_THROUGHOUT);
    step_job_free(sim);
}

TEST(a_rank_is_named_only_if_it_costs_two_percent)
{
    expect_none(data_parallel(EVEN, MS));
    expect_none(data_parallel(BY_RANK(200, 200, 203, 200), MS));
    struct step_job *sim = data_parallel(BY_RANK(200, 200, 205, 200), MS);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_gain(sim, finding, 5);
    step_job_free(sim);
}

TEST(ranks_that_hide_each_other_form_one_finding)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 120, 100, 130), MS);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_ranks(finding, 1, 3);
    assert_gain(sim, finding, 30);
    assert_int_equal(finding->stragglers.items[0]->summary->rank, 3);
    assert_ms(analysis_per_step(&sim->analysis, finding->stragglers.items[1]->gain), 20);
    step_job_free(sim);
}

TEST(a_rank_with_larger_kernels_has_more_work_and_no_slower_gpu)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < STEPS; i++) {
        for (int rank = 0; rank < 4; rank++)
            step_job_sized_kernel(sim, rank, "gemm", rank ? 100 * MS : 150 * MS, rank ? 64 : 96);
        step_job_allreduce(sim, WORLD, MS);
        step_job_end_step(sim);
    }
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_ranks(finding, 0);
    assert_gain(sim, finding, 50);
    assert_int_equal(finding->cause, CAUSE_WORKLOAD);
    assert_close(evidence_size_ratio(finding->evidence.items), 1.5, 1e-6);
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
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_ranks(finding, 1);
    assert_gain(sim, finding, 20);
    assert_int_equal(finding->cause, CAUSE_INPUT);
    assert_evidence(finding, "loader", 41, 1);
    assert_int_equal(onset_step(sim, finding), 12);
    assert_ms(finding->gain_since_onset, 40);
    step_job_free(sim);
}

TEST(a_rank_that_saves_every_fifth_step_stalls_the_job)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 22; i++) {
        if (i % 5 == 4)
            step_job_host(sim, 0, TOTAL_SPAN, "save_checkpoint", 200 * MS);
        step_job_steps(sim, 1, EVEN, MS);
    }
    const struct finding *finding = expect_findings(sim, "stall");
    assert_ranks(finding, 0);
    assert_gain(sim, finding, 200.0 / 5);
    assert_int_equal(finding->cause, CAUSE_CHECKPOINT);
    assert_close(finding->count, 4, 0);
    assert_evidence(finding, "save_checkpoint", 200, 0);
    assert_int_equal(finding->stragglers.items[0]->candidate.timing.every, 5);
    step_job_free(sim);
}

/* Rank 1 pauses once, in step `at`. */
static struct step_job *with_pause(int steps, int kernel_ms, int at, int64_t pause)
{
    struct step_job *sim = step_job_make(2);
    step_job_steps(sim, at, BY_RANK(kernel_ms, kernel_ms), BRIEF);
    step_job_load(sim, 1, pause);
    step_job_steps(sim, steps - at, BY_RANK(kernel_ms, kernel_ms), BRIEF);
    return sim;
}

TEST(one_long_pause_is_a_stall_and_names_no_slow_rank)
{
    struct step_job *sim = with_pause(202, 100, 50, 1200 * MS);
    const struct finding *finding = expect_findings(sim, "stall");
    assert_ranks(finding, 1);
    assert_gain(sim, finding, 1200.0 / 200);
    assert_int_equal(finding->cause, CAUSE_INPUT);
    assert_int_equal(sim->analysis.verdict, VERDICT_ROTATING);
    assert_int_equal(sim->analysis.stragglers.count, 0);
    assert_ms(sim->analysis.stall.wait, 1200);
    assert_int_equal(sim->analysis.stall.arrival.collective->step, 50);
    step_job_free(sim);
}

TEST(a_pause_that_costs_little_or_comes_in_warm_up_is_no_finding)
{
    expect_none(with_pause(202, 100, 50, 300 * MS));
    expect_none(with_pause(STEPS, 100, 1, 5 * SECOND));
}

TEST(the_stall_field_agrees_with_the_findings)
{
    struct step_job *const sims[] = {
        with_pause(200, 10, 50, 900 * MS),   /* under a second */
        with_pause(50, 200, 20, 1200 * MS),  /* under ten steps */
        with_pause(400, 100, 50, 1200 * MS), /* under a twentieth of the run */
        with_pause(3, 100, 0, 5 * SECOND),   /* in the first step, though that is judged */
    };
    for (size_t i = 0; i < COUNT_OF(sims); i++) {
        const struct analysis *analysis = step_job_analyse(sims[i]);
        bool is_start_up = i + 1 == COUNT_OF(sims);
        assert_int_equal(analysis->stall.arrival.collective == NULL, is_start_up);
        assert_int_equal(findings_first(&analysis->findings.list, FINDING_STALL) == NULL,
                         is_start_up);
        step_job_free(sims[i]);
    }
}

/* In each step one rank's kernel takes longer. Its grid is larger too, or is not. */
static struct step_job *late_by_turns(int excess_ms, bool is_larger)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 14; i++) {
        for (int rank = 0; rank < 4; rank++) {
            int ms = 100 + (rank == "\0\1\2\0\3\1\1\3\0\2\3\2\1\0"[i] ? excess_ms : 0);
            step_job_sized_kernel(sim, rank, "attention", ms * MS, is_larger ? ms : 100);
        }
        step_job_allreduce(sim, WORLD, MS);
        step_job_end_step(sim);
    }
    return sim;
}

TEST(work_that_follows_its_size_is_imbalance)
{
    struct step_job *sim = late_by_turns(40, true);
    const struct finding *finding = expect_findings(sim, "imbalance");
    assert_int_equal(finding->ranks.count, 0);
    assert_gain(sim, finding, 140 - 110);
    assert_int_equal(finding->cause, CAUSE_WORKLOAD);
    assert_ms(finding->own, 140);
    assert_ms(finding->usual, 110);
    assert_close(finding->sizes.correlation, 1, 0.01);
    assert_int_equal(sim->analysis.verdict, VERDICT_ROTATING);
    step_job_free(sim);
    expect_none(late_by_turns(2, true));
}

TEST(sizes_that_change_on_all_ranks_alike_are_no_imbalance)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < STEPS; i++) {
        for (int rank = 0; rank < 4; rank++)
            step_job_sized_kernel(sim, rank, "attention", (100 + i % 3 * 20) * MS, 5 + i % 3);
        step_job_allreduce(sim, WORLD, MS);
        step_job_end_step(sim);
    }
    expect_none(sim);
}

TEST(ranks_that_are_late_by_turns_on_the_same_input_are_jitter)
{
    struct step_job *sim = late_by_turns(20, false);
    const struct finding *finding = expect_findings(sim, "jitter");
    assert_int_equal(finding->ranks.count, 0);
    assert_gain(sim, finding, 20);
    assert_int_equal(finding->cause, CAUSE_COMPUTE);
    assert_ms(finding->own, 20);
    assert_int_equal(sim->analysis.verdict, VERDICT_ROTATING);
    step_job_free(sim);
    expect_none(late_by_turns(1, false));
}

TEST(hosts_that_are_late_by_turns_are_jitter_of_the_host)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 14; i++) {
        step_job_host(sim, i % 4, TOTAL_SPAN, "log", 15 * MS);
        step_job_steps(sim, 1, EVEN, MS);
    }
    const struct finding *finding = expect_findings(sim, "jitter");
    assert_gain(sim, finding, 15);
    assert_int_equal(finding->cause, CAUSE_HOST);
    step_job_free(sim);
}

TEST(in_noise_the_interval_mostly_holds_the_gain_of_a_second_run)
{
    const int jobs = 20, steps = 22;
    int held = 0;
    for (int seed = 0; seed < jobs; seed++) {
        struct step_job *sims[] = {step_job_make(4), step_job_make(4)};
        struct random random = {seed};
        for (int i = 0; i < steps; i++) {
            int kernel_ms[JOB_MAX_RANKS] = {0};
            for (int rank = 0; rank < 4; rank++)
                kernel_ms[rank] = (int)(1000 + 30 * random_normal(&random));
            step_job_steps(sims[0], 1, kernel_ms, MS);
            kernel_ms[2] += kernel_ms[2] / 4;
            step_job_steps(sims[1], 1, kernel_ms, MS);
        }
        const struct analysis *sound = step_job_analyse(sims[0]), *slow = step_job_analyse(sims[1]);
        const struct finding *first = slow->findings.list.items;
        int64_t truth = slow->judged.time - sound->judged.time;
        assert_true(slow->findings.list.count > 0);
        assert_int_equal(first->kind, FINDING_SLOW_RANK);
        assert_ranks(first, 2);
        assert_near(first->gain.value, truth, slow->judged.time / 50);
        held += first->gain.low <= truth && truth <= first->gain.high;
        step_job_free(sims[0]);
        step_job_free(sims[1]);
    }
    assert_true(held >= jobs * 8 / 10);
}

RUN_TESTS(cmocka_unit_test(a_slow_rank_is_named_with_its_cause_and_gain),
          cmocka_unit_test(a_rank_is_named_only_if_it_costs_two_percent),
          cmocka_unit_test(ranks_that_hide_each_other_form_one_finding),
          cmocka_unit_test(a_rank_with_larger_kernels_has_more_work_and_no_slower_gpu),
          cmocka_unit_test(a_slow_loader_is_dated_from_its_first_step),
          cmocka_unit_test(a_rank_that_saves_every_fifth_step_stalls_the_job),
          cmocka_unit_test(one_long_pause_is_a_stall_and_names_no_slow_rank),
          cmocka_unit_test(a_pause_that_costs_little_or_comes_in_warm_up_is_no_finding),
          cmocka_unit_test(the_stall_field_agrees_with_the_findings),
          cmocka_unit_test(work_that_follows_its_size_is_imbalance),
          cmocka_unit_test(sizes_that_change_on_all_ranks_alike_are_no_imbalance),
          cmocka_unit_test(ranks_that_are_late_by_turns_on_the_same_input_are_jitter),
          cmocka_unit_test(hosts_that_are_late_by_turns_are_jitter_of_the_host),
          cmocka_unit_test(in_noise_the_interval_mostly_holds_the_gain_of_a_second_run))
