/* The times that ranks are compared by, and whether work follows its size. */
#include "tests/unit/diagnosis/findings.h"
#include "tests/unit/diagnosis/random.h"

static struct measures measures_of(struct step_job *sim)
{
    step_job_analyse(sim);
    return measures_make(&sim->set, NULL);
}

TEST(a_step_is_split_into_its_measures)
{
    struct step_job *sim = step_job_make(2);
    for (int i = 0; i < STEPS; i++) {
        step_job_load(sim, 0, 7 * MS);
        step_job_host(sim, 0, TOTAL_GC, "generation 2", 3 * MS);
        step_job_steps(sim, 1, BY_RANK(100, 130), 5 * MS);
    }
    struct measures measures = measures_of(sim);
    assert_int_equal(measures.steps, STEPS - 2);
    assert_ms(measures.step_length, 135);
    const double expected[] = {
        [MEASURE_WORK] = 100, [MEASURE_INPUT] = 7,    [MEASURE_OWN] = 110, [MEASURE_GC] = 3,
        [MEASURE_WAIT] = 20,  [MEASURE_TRANSFER] = 5, [MEASURE_IDLE] = 3,  [MEASURE_STARVED] = 7};
    for (enum measure measure = 0; measure < COUNT_OF(expected); measure++) {
        if (measure == MEASURE_HOST || measure == MEASURE_LAUNCHING) /* only a replay gives those */
            continue;
        assert_ms(measure_at(&measures, measure, 0, 4), expected[measure]);
        assert_ms(measure_mean(&measures, measure, 0), expected[measure]);
    }
    step_job_free(sim);
}

TEST(with_no_launches_a_wait_is_never_the_hosts_time)
{
    struct step_job *sim = step_job_make(2);
    for (int i = 0; i < STEPS; i++) {
        step_job_load(sim, 0, 7 * MS);
        step_job_steps(sim, 1, BY_RANK(100, 130), 5 * MS);
    }
    VEC_EACH (work, sim->job.ranks.items[0].activity.work)
        work->issued = UNKNOWN;
    struct measures measures = measures_of(sim);
    assert_ms(measure_at(&measures, MEASURE_WAIT, 0, 4), 23);
    assert_ms(measure_at(&measures, MEASURE_HOST, 0, 4), 7);
    step_job_free(sim);
}

static double excess_over(const struct measures *measures, int rank, const int *peers, size_t count)
{
    double *excess =
        measure_excess(measures, MEASURE_WORK, rank, &(int_vec){(int *)peers, .count = count});
    double first = excess[0];
    free(excess);
    return first;
}

TEST(excess_is_measured_from_the_lower_median)
{
    struct step_job *sim = data_parallel(BY_RANK(130, 100, 140, 104), MS);
    struct measures measures = measures_of(sim);
    /* With half the ranks slow, the baseline is still a sound one. */
    assert_ms(excess_over(&measures, 0, BY_RANK(0, 1, 2, 3), 4), 26);
    assert_ms(excess_over(&measures, 1, BY_RANK(0, 1, 2, 3), 4), -4);
    assert_ms(excess_over(&measures, 2, BY_RANK(0, 1), 2), 40);
    assert_ms(excess_over(&measures, 2, NULL, 0), 0);
    step_job_free(sim);
}

TEST(a_step_with_a_lost_call_is_not_known)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < STEPS; i++) {
        for (int bucket = 0; bucket < 9; bucket++)
            step_job_allreduce(sim, WORLD, MS);
        step_job_steps(sim, 1, BY_RANK(100, 110, 120, 130), MS);
    }
    VEC_KEEP(call, sim->job.ranks.items[1].calls, call->sequence != 69);
    struct measures measures = measures_of(sim);
    assert_int_equal(analysis_judged_step(&sim->analysis, 4), 6);
    assert_true(isnan(measure_at(&measures, MEASURE_OWN, 1, 4)));
    assert_ms(measure_mean(&measures, MEASURE_OWN, 1), 110);
    int_vec all = job_rank_indices(&sim->job);
    double *baseline = measure_baseline(&measures, MEASURE_WORK, &all);
    double *excess = measure_excess(&measures, MEASURE_WORK, 1, &all);
    assert_ms(baseline[3], 110);
    assert_ms(baseline[4], 120);
    assert_ms(excess[4], 0);
    free(baseline);
    free(excess);
    VEC_FREE(all);
    step_job_free(sim);
}

TEST(the_loss_by_turns_leaves_out_a_steady_excess)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < STEPS; i++) {
        int kernel_ms[JOB_MAX_RANKS] = {100, 100, 100, 150};
        kernel_ms[i % 3] += 20;
        step_job_steps(sim, 1, kernel_ms, MS);
    }
    struct measures measures = measures_of(sim);
    assert_ms(measure_loss_by_turns(&measures) / (double)measures.steps, 20);
    step_job_free(sim);
}

TEST(any_double_becomes_a_time)
{
    assert_int_equal(to_time(-2.6), -3);
    assert_int_equal(to_time(NAN), UNKNOWN);
    assert_int_equal(to_time(INFINITY), MAX_TIME);
    assert_int_equal(to_time(-1e300), -MAX_TIME);
}

/* What a trace shows of batches whose times are drawn anew for each rank and step. */
enum view {
    GRIDS_FOLLOW,
    SHAPES_FOLLOW,
    COUNTS_FOLLOW,
    GRIDS_ARE_EQUAL,
    GRIDS_ARE_UNRELATED,
    NO_SIZES,
    OTHER_KERNELS_ARE_STEADY,
};

static void run_batch(struct step_job *sim, int rank, enum view view, struct random *random)
{
    int layers = 8 + (int)random_below(random, 5), kernels = view == COUNTS_FOLLOW ? layers : 1;
    double grid = view == GRIDS_FOLLOW                               ? 64 * layers
                  : view == GRIDS_ARE_EQUAL || view == SHAPES_FOLLOW ? 64
                  : view == GRIDS_ARE_UNRELATED ? 50 + 50 * random_uniform(random)
                                                : 0;
    if (view == SHAPES_FOLLOW)
        step_job_count(sim, rank, TOTAL_OPERATOR, "aten::bmm", MICROSECOND, 4096 * layers);
    for (int i = 0; i < kernels; i++)
        step_job_sized_kernel(sim, rank, "attention", 10 * MS * layers / kernels, grid);
    if (view == OTHER_KERNELS_ARE_STEADY)
        step_job_kernel(sim, rank, 100 * MS);
}

static struct size_fit fit_of(enum view view, int steps)
{
    struct step_job *sim = step_job_make(8);
    struct random random = {1};
    for (int i = 0; i < steps; i++) {
        for (int rank = 0; rank < 8; rank++)
            run_batch(sim, rank, view, &random);
        step_job_allreduce(sim, WORLD, MS);
        step_job_end_step(sim);
    }
    struct measures measures = measures_of(sim);
    struct size_fit fit = size_fit_make(&measures, (const bool[JOB_MAX_RANKS]){0});
    step_job_free(sim);
    return fit;
}

TEST(work_follows_grids_shapes_or_counts)
{
    for (enum view view = GRIDS_FOLLOW; view <= COUNTS_FOLLOW; view++) {
        struct size_fit fit = fit_of(view, STEPS);
        assert_int_equal(fit.evidence, SIZES_EXPLAIN);
        assert_close(fit.correlation, 1, 1e-6);
        /* The logarithms of 8 to 12 have a standard deviation of 0.143. Centring takes a tenth. */
        assert_close(fit.spread, 0.13, 0.02);
        assert_int_equal(fit.samples.count, 8 * (STEPS - 2));
        for (size_t i = 0; i < fit.samples.count; i++) {
            assert_close(fit.samples.items[i].work, fit.samples.items[i].size, 1e-6);
            assert_close(fit.unexplained[i], 1, 1e-6);
        }
        size_fit_free(&fit);
    }
}

TEST(work_that_follows_no_size_is_told_apart)
{
    const enum size_evidence expected[] = {[GRIDS_ARE_EQUAL] = SIZES_DO_NOT_EXPLAIN,
                                           [GRIDS_ARE_UNRELATED] = SIZES_DO_NOT_EXPLAIN,
                                           [NO_SIZES] = SIZES_UNKNOWN,
                                           [OTHER_KERNELS_ARE_STEADY] = FEW_KERNELS_VARY};
    for (enum view view = GRIDS_ARE_EQUAL; view < COUNT_OF(expected); view++) {
        struct size_fit fit = fit_of(view, STEPS);
        assert_int_equal(fit.evidence, expected[view]);
        assert_true(isnan(fit.correlation));
        size_fit_free(&fit);
    }
}

TEST(one_step_of_eight_ranks_shows_that_work_follows_grids)
{
    struct size_fit fit = fit_of(GRIDS_FOLLOW, 1);
    assert_int_equal(fit.evidence, SIZES_EXPLAIN);
    size_fit_free(&fit);
}

RUN_TESTS(cmocka_unit_test(a_step_is_split_into_its_measures),
          cmocka_unit_test(with_no_launches_a_wait_is_never_the_hosts_time),
          cmocka_unit_test(excess_is_measured_from_the_lower_median),
          cmocka_unit_test(a_step_with_a_lost_call_is_not_known),
          cmocka_unit_test(the_loss_by_turns_leaves_out_a_steady_excess),
          cmocka_unit_test(any_double_becomes_a_time),
          cmocka_unit_test(work_follows_grids_shapes_or_counts),
          cmocka_unit_test(work_that_follows_no_size_is_told_apart),
          cmocka_unit_test(one_step_of_eight_ranks_shows_that_work_follows_grids))
