/* The detectors of what all ranks share, each on jobs that it must report and on jobs that it must
 * not. They need no peers, so each job runs on one rank and on four. */
#include "tests/unit/diagnosis/findings.h"

static void expect_nothing(struct step_job *sim)
{
    expect_findings(sim, "");
    step_job_free(sim);
}

/* The loaders take 1 ms, and from step `first` on, longer. */
static struct step_job *with_loaders(int size, int first, int64_t duration)
{
    struct step_job *sim = step_job_make(size);
    for (int i = 0; i < 22; i++) {
        on_all_hosts(sim, TOTAL_INPUT, "loader", i < first ? MS : duration);
        step_job_steps(sim, 1, EVEN, BRIEF);
    }
    return sim;
}

TEST(ranks_that_all_wait_for_data_are_input)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = with_loaders(size, 0, 60 * MS);
        const struct finding *finding = expect_findings(sim, "input");
        assert_int_equal(finding->ranks.count, 0);
        assert_gain(sim, finding, 60);
        assert_int_equal(finding->cause, CAUSE_INPUT);
        assert_evidence(finding, "loader", 60, 0);
        assert_int_equal(finding->onset, 0);
        step_job_free(sim);
        expect_nothing(with_loaders(size, 0, 3 * MS / 2));
    }
}

TEST(loaders_that_turn_slow_are_dated_and_are_no_slowdown)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = with_loaders(size, 12, 61 * MS);
        const struct finding *finding = expect_findings(sim, "input");
        assert_gain(sim, finding, (1 + 61) / 2.0);
        assert_int_equal(onset_step(sim, finding), 12);
        assert_ms(finding->gain_since_onset, 61);
        step_job_free(sim);
    }
}

TEST(host_time_that_passes_while_the_gpu_works_is_no_finding)
{
    const enum total_kind kinds[] = {TOTAL_INPUT, TOTAL_GC, TOTAL_SPAN};
    for (size_t k = 0; k < COUNT_OF(kinds); k++) {
        for (int size = 1; size <= 4; size += 3) {
            struct step_job *sim = step_job_make(size);
            for (int i = 0; i < STEPS; i++) {
                for (int rank = 0; rank < size; rank++)
                    step_job_kernel(sim, rank, 80 * MS);
                on_all_hosts(sim, kinds[k], "hidden", 60 * MS);
                step_job_steps(sim, 1, EVEN, BRIEF);
            }
            expect_nothing(sim);
        }
    }
}

/* In every other step, one rank collects. */
static struct step_job *with_collections(int size, int64_t duration)
{
    struct step_job *sim = step_job_make(size);
    for (int i = 0; i < 26; i++) {
        if (i % 2)
            step_job_host(sim, i / 2 % size, TOTAL_GC, "generation 2", duration);
        step_job_steps(sim, 1, EVEN, BRIEF);
    }
    return sim;
}

TEST(collections_that_hit_ranks_in_turn_are_gc)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = with_collections(size, 80 * MS);
        const struct finding *finding = expect_findings(sim, "gc");
        assert_int_equal(finding->ranks.count, 0);
        assert_gain(sim, finding, 80.0 / 2);
        assert_int_equal(finding->cause, CAUSE_GC);
        assert_close(finding->count, 12, 0);
        assert_ms(finding->usual, 80);
        step_job_free(sim);
        expect_nothing(with_collections(size, 3 * MS));
    }
}

/* Each of ten layers runs Python and then a kernel of 5 ms, and may wait for its result. */
static struct step_job *with_layers(int size, int64_t python, bool synchronises)
{
    struct step_job *sim = step_job_make(size);
    for (int i = 0; i < STEPS; i++) {
        for (int layer = 0; layer < 10 * size; layer++) {
            step_job_host(sim, layer % size, TOTAL_SPAN, "forward", python);
            step_job_kernel(sim, layer % size, 5 * MS);
            if (synchronises)
                step_job_synchronise(sim, layer % size);
        }
        step_job_allreduce(sim, WORLD, BRIEF);
        step_job_end_step(sim);
    }
    return sim;
}

TEST(gpus_that_idle_after_each_synchronisation_are_launch)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = with_layers(size, 3 * MS, true);
        const struct finding *finding = expect_findings(sim, "launch");
        assert_int_equal(finding->ranks.count, 0);
        assert_close((double)analysis_per_step(&sim->analysis, finding->gain.value) / MS, 30, 0.2);
        assert_int_equal(finding->cause, CAUSE_HOST);
        assert_evidence(finding, "cudaStreamSynchronize", 50.09, 0);
        assert_close(finding->evidence.items->own.count, 10, 1e-9);
        step_job_free(sim);
    }
}

TEST(hosts_that_launch_slower_than_their_gpus_work_are_launch)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = with_layers(size, 8 * MS, false);
        const struct finding *finding = expect_findings(sim, "launch");
        /* The last kernel ends 5 ms after its launch. */
        assert_gain(sim, finding, 10 * 8 + 5 - 10 * 5);
        assert_evidence(finding, "gemm", 50, 0);
        assert_close(finding->count, 10, 1e-9);
        step_job_free(sim);
        expect_nothing(with_layers(size, MS / 2, false));
    }
}

static struct step_job *with_change(int size, int before, int after)
{
    struct step_job *sim = step_job_make(size);
    step_job_steps(sim, 17, BY_RANK(before, before, before, before), BRIEF);
    step_job_steps(sim, 5, BY_RANK(after, after, after, after), BRIEF);
    return sim;
}

TEST(a_job_that_gets_slower_is_dated)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = with_change(size, 50, 130);
        const struct finding *finding = expect_findings(sim, "slowdown");
        assert_int_equal(finding->ranks.count, 0);
        assert_gain(sim, finding, 80 * 5 / 20.0);
        assert_int_equal(finding->gain.basis, GAIN_BY_STEPS);
        assert_int_equal(finding->cause, CAUSE_COMPUTE);
        assert_evidence(finding, "gemm", 130, 50);
        assert_ms(finding->own - finding->usual, 80);
        assert_int_equal(onset_step(sim, finding), 17);
        assert_ms(finding->gain_since_onset, 80);
        step_job_free(sim);
    }
}

TEST(a_job_that_gets_faster_or_barely_slower_is_no_slowdown)
{
    for (int size = 1; size <= 4; size += 3) {
        expect_nothing(with_change(size, 130, 50));
        expect_nothing(with_change(size, 100, 106));
    }
}

TEST(hosts_that_turn_slow_are_a_slowdown_and_not_launch)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = step_job_make(size);
        for (int i = 0; i < 22; i++) {
            on_all_hosts(sim, TOTAL_SPAN, "log", i < 7 ? MS : 41 * MS);
            step_job_steps(sim, 1, EVEN, BRIEF);
        }
        const struct finding *finding = expect_findings(sim, "slowdown");
        assert_gain(sim, finding, 40 * 15 / 20.0);
        assert_int_equal(finding->cause, CAUSE_HOST);
        assert_evidence(finding, "log", 41, 1);
        assert_int_equal(onset_step(sim, finding), 7);
        step_job_free(sim);
    }
}

TEST(pauses_of_all_ranks_at_once_are_a_stall_of_the_job)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = step_job_make(size);
        for (int i = 0; i < 22; i++) {
            if (i % 10 == 6)
                on_all_hosts(sim, TOTAL_SPAN, "save_checkpoint", 300 * MS);
            step_job_steps(sim, 1, EVEN, BRIEF);
        }
        const struct finding *finding = expect_findings(sim, "stall");
        assert_int_equal(finding->ranks.count, 0);
        assert_gain(sim, finding, 300.0 / 10);
        assert_int_equal(finding->cause, CAUSE_CHECKPOINT);
        assert_close(finding->count, 2, 0);
        assert_evidence(finding, "save_checkpoint", 300, 0);
        step_job_free(sim);
    }
}

TEST(the_optimizer_step_of_gradient_accumulation_is_no_stall)
{
    for (int size = 1; size <= 4; size += 3) {
        struct step_job *sim = step_job_make(size);
        for (int i = 0; i < 22; i++) {
            for (int rank = 0; i % 4 == 3 && rank < size; rank++)
                step_job_sized_kernel(sim, rank, "adam", 40 * MS, 0);
            step_job_steps(sim, 1, EVEN, BRIEF);
        }
        expect_nothing(sim);
    }
}

RUN_TESTS(cmocka_unit_test(ranks_that_all_wait_for_data_are_input),
          cmocka_unit_test(loaders_that_turn_slow_are_dated_and_are_no_slowdown),
          cmocka_unit_test(host_time_that_passes_while_the_gpu_works_is_no_finding),
          cmocka_unit_test(collections_that_hit_ranks_in_turn_are_gc),
          cmocka_unit_test(gpus_that_idle_after_each_synchronisation_are_launch),
          cmocka_unit_test(hosts_that_launch_slower_than_their_gpus_work_are_launch),
          cmocka_unit_test(a_job_that_gets_slower_is_dated),
          cmocka_unit_test(a_job_that_gets_faster_or_barely_slower_is_no_slowdown),
          cmocka_unit_test(hosts_that_turn_slow_are_a_slowdown_and_not_launch),
          cmocka_unit_test(pauses_of_all_ranks_at_once_are_a_stall_of_the_job),
          cmocka_unit_test(the_optimizer_step_of_gradient_accumulation_is_no_stall))
