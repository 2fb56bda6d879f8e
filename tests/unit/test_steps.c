/* The step table, the breakdown of each step, and the excess over peers. */
#include "tests/unit/step_job.h"

static const int EVEN[JOB_MAX_RANKS] = {10, 10, 10, 10};

TEST(marked_steps_are_judged_after_the_warm_up)
{
    struct step_job *sim = step_job_make(2);
    step_job_steps(sim, 8, EVEN, MS);
    const struct step_table *table = &step_job_analyse(sim)->table;
    assert_int_equal(table->source, STEPS_MARKED);
    assert_int_equal(table->steps.count, 8);
    assert_int_equal(table->warm_up, 2);
    assert_int_equal(table->judged.count, 6);
    assert_int_equal(table->judged.items[0], 2);
    assert_int_equal(table->steps.items[5].length, 11 * MS + LATENCY);
    assert_int_equal(sim->set.time, 6 * (11 * MS + LATENCY));

    struct interval fifth = step_table_span(table, 1, 5)->device;
    assert_int_equal(step_table_step_at(table, 1, fifth.start), 5);
    assert_int_equal(step_table_step_at(table, 1, fifth.end), 6);
    assert_int_equal(step_table_step_at(table, 1, 0), NO_STEP);
    step_job_free(sim);
}

TEST(a_short_run_keeps_its_first_steps_unless_one_stands_out)
{
    for (int is_long = 0; is_long < 2; is_long++) {
        struct step_job *sim = step_job_make(2);
        step_job_steps(sim, 1, is_long ? BY_RANK(20, 20) : EVEN, MS);
        step_job_steps(sim, 4, EVEN, MS);
        assert_int_equal(step_job_analyse(sim)->table.judged.count, 5 - is_long);
        step_job_free(sim);
    }
}

TEST(chosen_steps_are_judged_with_no_warm_up)
{
    struct step_job *sim = step_job_make(2);
    step_job_steps(sim, 10, EVEN, MS);
    const struct step_table *table =
        &step_job_analyse_range(sim, (struct step_range){0, 6, true})->table;
    assert_int_equal(table->judged.count, 7);
    assert_int_equal(table->judged.items[0], 0);
    step_job_free(sim);
}

TEST(a_step_lasts_until_the_device_has_done_its_work)
{
    struct step_job *sim = step_job_make(2);
    step_job_steps(sim, 8, EVEN, MS);
    /* The host marks the end of each step as soon as it has launched the work. */
    VEC_EACH (step, sim->job.ranks.items[0].steps)
        step->end = step->start + 2 * LAUNCH;
    const struct step_span *span = step_table_span(&step_job_analyse(sim)->table, 0, 4);
    assert_int_equal(span->host.end - span->host.start, 2 * LAUNCH);
    assert_int_equal(span->device.end - span->device.start, 11 * MS + LATENCY);
    step_job_free(sim);
}

TEST(steps_without_marks_are_inferred_from_the_collectives)
{
    struct step_job *sim = step_job_make(2);
    for (int i = 0; i < 12; i++) {
        for (int layer = 0; layer < 3; layer++) {
            for (int rank = 0; rank < 2; rank++)
                step_job_kernel(sim, rank, layer ? 2 * MS : 13 * MS);
            step_job_allreduce(sim, WORLD, MS);
        }
    }
    const struct analysis *analysis = step_job_analyse(sim);
    assert_int_equal(analysis->table.source, STEPS_INFERRED);
    assert_int_equal(analysis->judged.step_time, 20 * MS);
    step_job_free(sim);
}

TEST(each_moment_of_a_step_belongs_to_one_part)
{
    struct step_job *sim = step_job_make(2);
    for (int i = 0; i < 4; i++) {
        step_job_load(sim, 0, 3 * MS);
        step_job_steps(sim, 1, BY_RANK(10, 18), 2 * MS);
    }
    step_job_analyse(sim);
    const struct breakdown *cell = &sim->set.cells[step_set_index(&sim->set, 0, 2)];
    const int64_t parts[PART_COUNT] = {[PART_COMPUTE] = 10 * MS,
                                       [PART_WAIT] = 5 * MS,
                                       [PART_TRANSFER] = 2 * MS,
                                       [PART_INPUT] = 3 * MS,
                                       [PART_IDLE] = LATENCY};
    for (int part = 0; part < PART_COUNT; part++)
        assert_int_equal(cell->parts[part], parts[part]);
    assert_int_equal(breakdown_length(cell), 20 * MS + LATENCY);
    assert_int_equal(breakdown_own_time(cell), 13 * MS + LATENCY);
    assert_true(breakdown_overlap(cell) == 0);
    step_job_free(sim);
}

TEST(a_wait_that_compute_overlaps_is_not_exposed)
{
    struct step_job *sim = step_job_make(2);
    step_job_steps(sim, 4, BY_RANK(10, 16), 2 * MS);
    /* A kernel on another stream runs through 4 of the 6 ms. */
    VEC_EACH (busy, sim->job.ranks.items[0].compute)
        busy->end += 4 * MS;
    const struct rank_result *rank = step_job_analyse(sim)->ranks.items;
    assert_int_equal(rank->wait, 4 * 6 * MS);
    assert_int_equal(rank->exposed_wait, 4 * 2 * MS);
    assert_int_equal(rank->usual_step.parts[PART_WAIT], 2 * MS);
    assert_true(breakdown_overlap(&rank->usual_step) == 0.5);
    step_job_free(sim);
}

TEST(a_step_with_a_lost_call_is_not_compared)
{
    struct step_job *sim = step_job_make(2);
    for (int i = 0; i < 9; i++) {
        step_job_allreduce(sim, WORLD, MS);
        sim->job.ranks.items[1].calls.count -= i == 6;
        step_job_steps(sim, 1, EVEN, MS);
    }
    step_job_analyse(sim);
    const struct step_set *set = &sim->set;
    assert_int_equal(set->cells[step_set_index(set, 0, 6)].parts[PART_UNMATCHED], MS);
    assert_false(step_set_is_comparable(set, 1, 6));
    assert_true(step_set_is_comparable(set, 0, 6));
    assert_true(step_set_is_comparable(set, 1, 5));
    step_job_free(sim);
}

TEST(a_clamped_sum_cannot_overflow)
{
    assert_int_equal(add_clamped(2, 3, 10), 5);
    assert_int_equal(add_clamped(8, 3, 10), 10);
    assert_int_equal(add_clamped(MAX_TIME, INT64_MAX, MAX_TIME), MAX_TIME);
}

RUN_TESTS(cmocka_unit_test(marked_steps_are_judged_after_the_warm_up),
          cmocka_unit_test(a_short_run_keeps_its_first_steps_unless_one_stands_out),
          cmocka_unit_test(chosen_steps_are_judged_with_no_warm_up),
          cmocka_unit_test(a_step_lasts_until_the_device_has_done_its_work),
          cmocka_unit_test(steps_without_marks_are_inferred_from_the_collectives),
          cmocka_unit_test(each_moment_of_a_step_belongs_to_one_part),
          cmocka_unit_test(a_wait_that_compute_overlaps_is_not_exposed),
          cmocka_unit_test(a_step_with_a_lost_call_is_not_compared),
          cmocka_unit_test(a_clamped_sum_cannot_overflow))
