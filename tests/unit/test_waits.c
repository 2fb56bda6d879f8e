/* Waits, transfers and who is blamed for them. */
#include "tests/unit/step_job.h"

TEST(a_call_is_a_wait_until_the_last_arrival_and_then_a_transfer)
{
    struct step_job *sim = step_job_make(3);
    step_job_steps(sim, 1, BY_RANK(10, 17, 14), 2 * MS);
    const struct rank_result *ranks = step_job_analyse(sim)->ranks.items;
    assert_int_equal(sim->arrivals.count, 1);
    assert_int_equal(arrival_rank_index(sim->arrivals.items), 1);
    assert_int_equal(arrival_skew(sim->arrivals.items), 7 * MS);
    assert_int_equal(arrival_transfer(sim->arrivals.items), 2 * MS);
    const int64_t waits[] = {7 * MS, 0, 3 * MS}, caused[] = {0, 10 * MS, 0};
    for (int rank = 0; rank < 3; rank++) {
        assert_int_equal(ranks[rank].wait, waits[rank]);
        assert_int_equal(ranks[rank].transfer, 2 * MS);
        assert_int_equal(ranks[rank].caused_wait, caused[rank]);
        assert_int_equal(ranks[rank].last_arrivals, rank == 1);
    }
    step_job_free(sim);
}

TEST(a_member_that_leaves_before_the_last_arrival_has_no_transfer)
{
    const struct call root = {.start = 10, .end = 15};
    assert_int_equal(wait_of(&root, 40).end, 15);
    assert_int_equal(transfer_of(&root, 40).start, transfer_of(&root, 40).end);
}

TEST(a_rank_in_no_matched_call_has_no_known_wait)
{
    struct step_job *sim = step_job_make(3);
    int pair = step_job_pair(sim, 0, 1);
    for (int i = 0; i < 4; i++) {
        for (int rank = 0; rank < 3; rank++)
            step_job_kernel(sim, rank, (10 + rank) * MS);
        step_job_allreduce(sim, pair, MS);
        step_job_end_step(sim);
    }
    const struct rank_result *ranks = step_job_analyse(sim)->ranks.items;
    assert_int_equal(ranks[0].wait, 4 * MS);
    assert_int_equal(ranks[2].wait, UNKNOWN);
    step_job_free(sim);
}

/* Rank 0 keeps rank 1 waiting for 8 ms in one group. Rank 1 computes for `own_ms` more, and then
 * keeps rank 2 waiting in another. */
static void assert_chain_blames(int own_ms, int64_t first, int64_t second)
{
    struct step_job *sim = step_job_make(3);
    int left = step_job_pair(sim, 0, 1), right = step_job_pair(sim, 1, 2);
    step_job_kernel(sim, 0, 18 * MS);
    step_job_kernel(sim, 1, 10 * MS);
    step_job_kernel(sim, 2, 12 * MS);
    step_job_allreduce(sim, left, MS);
    step_job_kernel(sim, 1, (1 + own_ms) * MS);
    step_job_allreduce(sim, right, MS);
    step_job_end_step(sim);
    const struct rank_result *ranks = step_job_analyse(sim)->ranks.items;
    assert_int_equal(ranks[2].wait, (8 + own_ms) * MS);
    assert_int_equal(ranks[0].caused_wait, first);
    assert_int_equal(ranks[1].caused_wait, second);
    assert_int_equal(ranks[2].caused_wait, 0);
    step_job_free(sim);
}

TEST(a_wait_that_is_passed_on_is_charged_to_its_root)
{
    assert_chain_blames(0, 16 * MS, 0);
}

TEST(a_rank_that_passes_on_a_wait_is_charged_with_what_it_adds)
{
    assert_chain_blames(3, 16 * MS, 3 * MS);
}

RUN_TESTS(cmocka_unit_test(a_call_is_a_wait_until_the_last_arrival_and_then_a_transfer),
          cmocka_unit_test(a_member_that_leaves_before_the_last_arrival_has_no_transfer),
          cmocka_unit_test(a_rank_in_no_matched_call_has_no_known_wait),
          cmocka_unit_test(a_wait_that_is_passed_on_is_charged_to_its_root),
          cmocka_unit_test(a_rank_that_passes_on_a_wait_is_charged_with_what_it_adds))
