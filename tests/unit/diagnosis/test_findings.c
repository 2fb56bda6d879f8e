/* The list of findings: several at once, their gains without a replay, and their withdrawal. */
#include "analysis/verdict.h"
#include "tests/unit/diagnosis/findings.h"

/* A step is 15 ms in the loader, 5 of Python, 100 of kernels (130 on rank 0) and a transfer of 60.
 */
static struct step_job *with_four_faults(int steps)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < steps; i++) {
        on_all_hosts(sim, TOTAL_INPUT, "loader", 15 * MS);
        on_all_hosts(sim, TOTAL_SPAN, "forward", 5 * MS);
        step_job_steps(sim, 1, BY_RANK(130, 100, 100, 100), 60 * MS);
    }
    return sim;
}

TEST(findings_come_by_gain_and_each_has_only_its_own_time)
{
    struct step_job *sim = with_four_faults(STEPS);
    const struct finding *list = expect_findings(sim, "exposed_transfer slow_rank input launch");
    assert_gain(sim, &list[0], 60);
    assert_gain(sim, &list[1], 30);
    assert_gain(sim, &list[2], 15);
    assert_gain(sim, &list[3], 5);
    assert_int_equal(sim->analysis.verdict, VERDICT_STRAGGLER);
    assert_ms(analysis_per_step(&sim->analysis, sim->analysis.gain), 30);
    step_job_free(sim);
}

TEST(one_slower_loader_among_slow_ones_has_only_its_excess)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < STEPS; i++) {
        for (int rank = 0; rank < 4; rank++)
            step_job_load(sim, rank, rank == 3 ? 70 * MS : 20 * MS);
        step_job_steps(sim, 1, EVEN, MS);
    }
    const struct finding *list = expect_findings(sim, "slow_rank input");
    assert_ranks(&list[0], 3);
    assert_gain(sim, &list[0], 50);
    assert_gain(sim, &list[1], 20);
    step_job_free(sim);
}

TEST(a_slow_link_and_exposed_transfers_share_the_transfer)
{
    struct step_job *sim = step_job_make(6);
    for (int rank = 0; rank < 6; rank += 2)
        step_job_pair(sim, rank, rank + 1);
    for (int i = 0; i < STEPS; i++) {
        for (int pair = 1; pair <= 3; pair++)
            step_job_allreduce(sim, pair, pair == 1 ? 35 * MS : 10 * MS);
        step_job_steps(sim, 1, EVEN, MS);
    }
    const struct finding *list = expect_findings(sim, "slow_link exposed_transfer");
    assert_gain(sim, &list[0], 25);
    assert_gain(sim, &list[1], 10 + 1);
    step_job_free(sim);
}

TEST(a_slow_rank_and_another_that_stalls_are_two_findings)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 22; i++) {
        if (i % 5 == 4)
            step_job_host(sim, 0, TOTAL_SPAN, "evaluate", 330 * MS);
        step_job_steps(sim, 1, BY_RANK(100, 100, 130, 100), MS);
    }
    const struct finding *list = expect_findings(sim, "stall slow_rank");
    /* In one step of five, the pause hides the slow rank's 30 ms, and is shorter by them. */
    assert_ranks(&list[0], 0);
    assert_gain(sim, &list[0], (330 - 30) / 5.0);
    assert_int_equal(list[0].cause, CAUSE_HOST);
    assert_ranks(&list[1], 2);
    assert_ms(analysis_per_step(&sim->analysis, list[1].gain.value), 30 * 4 / 5.0);
    step_job_free(sim);
}

TEST(a_collection_inside_the_loader_counts_once)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < 14; i++) {
        int64_t start = sim->ranks[i % 4].host;
        for (int rank = 0; rank < 4; rank++)
            step_job_load(sim, rank, rank == i % 4 ? 60 * MS : 10 * MS);
        intervals_add(&sim->job.ranks.items[i % 4].activity.garbage_collection, start + MS,
                      start + 51 * MS);
        step_job_steps(sim, 1, EVEN, MS);
    }
    const struct finding *list = expect_findings(sim, "gc input");
    assert_gain(sim, &list[0], 50);
    assert_gain(sim, &list[1], 10);
    step_job_free(sim);
}

/* The gain per step if each rank saves so many milliseconds in each. */
static struct gain by_waits(const struct measures *measures, const int *saved_ms)
{
    double *savings = savings_make(measures);
    for (size_t i = 0; i < measures->ranks * measures->steps; i++) {
        size_t rank = i / measures->steps;
        savings[i] = (double)(saved_ms[rank] * MS);
    }
    struct gain gain = gain_by_waits(measures, savings);
    free(gain.by_step);
    gain.by_step = NULL;
    return gain;
}

TEST(by_the_waits_a_fix_gains_until_the_next_slowest_rank)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 120, 100, 130), MS);
    const struct analysis *analysis = step_job_analyse(sim);
    struct measures measures = measures_make(&sim->set, NULL);
    const struct {
        const int *saved_ms;
        double gain_ms;
    } cases[] = {{BY_RANK(0, 0, 0, 4), 4},    {BY_RANK(0, 0, 0, 30), 10},
                 {BY_RANK(0, 20, 0, 30), 30}, {BY_RANK(0, 20, 0, 0), 0},
                 {BY_RANK(7, 7, 7, 7), 7},    {BY_RANK(-15, -5, -15, 15), 5},
                 {BY_RANK(0, 0, 0, -10), 0}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct gain gain = by_waits(&measures, cases[i].saved_ms);
        assert_ms(analysis_per_step(analysis, gain.value), cases[i].gain_ms);
        assert_int_equal(gain.basis, GAIN_BY_WAITS);
        assert_true(0 <= gain.low && gain.low <= gain.value && gain.value < gain.high);
    }
    assert_true(by_waits(&measures, BY_RANK(900, 900, 900, 900)).high < analysis->judged.time);
    step_job_free(sim);
}

TEST(a_replay_that_gains_far_less_than_the_waits_disagrees)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 100, 100, 150), MS);
    step_job_analyse(sim);
    struct measures measures = measures_make(&sim->set, NULL);
    struct gain large = by_waits(&measures, BY_RANK(0, 0, 0, 50)),
                small = by_waits(&measures, BY_RANK(0, 0, 0, 2));
    double all = (double)large.value;
    assert_true(gain_disagrees(&measures, &large, &(struct prediction){0, .host_limit = all}));
    assert_false(
        gain_disagrees(&measures, &large, &(struct prediction){0.9 * all, .host_limit = all}));
    /* Hosts that could not go faster explain it, and a small difference needs no explaining. */
    assert_false(gain_disagrees(&measures, &large,
                                &(struct prediction){0.1 * all, .host_limit = 0.1 * all}));
    assert_false(gain_disagrees(&measures, &small, &(struct prediction){0, .host_limit = all}));
    step_job_free(sim);
}

TEST(an_unusable_file_of_the_slow_rank_withdraws_all)
{
    struct step_job *sim = with_four_faults(STEPS);
    sim->job.ranks.items[0].integrity = FILE_UNUSABLE;
    expect_findings(sim, "");
    assert_int_equal(sim->analysis.verdict, VERDICT_INCONCLUSIVE);
    assert_int_equal(sim->analysis.reason, REASON_DAMAGE);
    assert_int_equal(sim->analysis.stragglers.count, 0);
    assert_int_equal(sim->analysis.gain, UNKNOWN);
    step_job_free(sim);
}

TEST(an_unusable_file_of_another_rank_leaves_the_slow_one_named)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 100, 130, 100), MS);
    sim->job.ranks.items[0].integrity = FILE_UNUSABLE;
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_ranks(finding, 2);
    step_job_free(sim);
}

TEST(with_a_rank_missing_no_time_is_called_transfer)
{
    struct step_job *sim = with_four_faults(STEPS);
    VEC_PUSH(sim->job.missing_ranks, sim->job.world_size++);
    VEC_EACH (summary, sim->job.ranks)
        summary->world_size = summary->groups.items[WORLD].size = sim->job.world_size;
    const finding_vec *list = &step_job_analyse(sim)->findings.list;
    assert_null(findings_first(list, FINDING_EXPOSED_TRANSFER));
    assert_non_null(findings_first(list, FINDING_INPUT));
    step_job_free(sim);
}

TEST(ranks_are_not_compared_over_too_few_collectives)
{
    for (int steps = 1; steps <= 2; steps++) {
        struct step_job *sim = with_four_faults(steps);
        const struct finding *list = expect_findings(sim, "input launch");
        assert_int_equal(sim->analysis.reason, REASON_FEW_COLLECTIVES);
        assert_gain(sim, &list[0], 15);
        step_job_free(sim);
    }
}

TEST(a_hang_withdraws_all)
{
    struct step_job *sim = with_four_faults(STEPS);
    assert_int_equal(step_job_analyse(sim)->findings.list.count, 4);
    verdict_set_hang(&sim->analysis);
    assert_int_equal(sim->analysis.verdict, VERDICT_HANG);
    assert_int_equal(sim->analysis.findings.list.count + sim->analysis.stragglers.count, 0);
    assert_int_equal(sim->analysis.gain, UNKNOWN);
    step_job_free(sim);
}

RUN_TESTS(cmocka_unit_test(findings_come_by_gain_and_each_has_only_its_own_time),
          cmocka_unit_test(one_slower_loader_among_slow_ones_has_only_its_excess),
          cmocka_unit_test(a_slow_link_and_exposed_transfers_share_the_transfer),
          cmocka_unit_test(a_slow_rank_and_another_that_stalls_are_two_findings),
          cmocka_unit_test(a_collection_inside_the_loader_counts_once),
          cmocka_unit_test(by_the_waits_a_fix_gains_until_the_next_slowest_rank),
          cmocka_unit_test(a_replay_that_gains_far_less_than_the_waits_disagrees),
          cmocka_unit_test(an_unusable_file_of_the_slow_rank_withdraws_all),
          cmocka_unit_test(an_unusable_file_of_another_rank_leaves_the_slow_one_named),
          cmocka_unit_test(with_a_rank_missing_no_time_is_called_transfer),
          cmocka_unit_test(ranks_are_not_compared_over_too_few_collectives),
          cmocka_unit_test(a_hang_withdraws_all))
