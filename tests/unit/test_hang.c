/* Member states and the choice of the hang, from the open calls of jobs made in memory. */
#include "tests/unit/hang_job.h"

TEST(the_rank_that_never_entered_is_absent)
{
    begin(3, 3);
    assert_int_equal(find(), HANG_NONE);
    enter(0, WORLD, ENTERED);
    enter(2, WORLD, ENTERED + 5 * SECOND);
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 absent, 2 inside");
    assert_int_equal(hang_root(&hang)->sequence, ORDER);
    assert_int_equal(hang_root(&hang)->op, OP_ALLREDUCE);
    assert_int_equal(hang_root(&hang)->entered, ENTERED);
    assert_int_equal(hang_root(&hang)->waited, 30 * SECOND);
    assert_int_equal(hang.blame.cause, HANG_CAUSE_HOLDS_UP);
    clear();
}

TEST(with_all_inside_the_wait_starts_at_the_last_entry)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    enter(1, WORLD, ENTERED + 20 * SECOND);
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 inside");
    assert_int_equal(hang_root(&hang)->waited, 10 * SECOND);
    clear();
}

TEST(a_gap_in_the_records_is_not_absence)
{
    begin(6, 5);
    enter(0, WORLD, ENTERED);
    final_of(1)->last_loss = ENTERED;
    final_of(2)->last_pause = ENTERED;
    final_of(3)->has_end = final_of(4)->has_end = false;
    final_of(3)->time = END - 4 * SECOND;
    final_of(4)->time = END - 2 * SECOND; /* cut off with the rest */
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 records lost, 2 records lost, 3 file stops, 4 absent, 5 no file");
    clear();
}

TEST(a_kernel_is_queued_only_if_a_peer_was_seen_to_start)
{
    begin(3, 3);
    struct open_call *first = enter(0, WORLD, ENTERED);
    enter(1, WORLD, ENTERED)->progress = PROGRESS_UNFINISHED;
    enter(2, WORLD, ENTERED)->progress = PROGRESS_ENQUEUED;
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 queued, 2 enqueued");
    first->progress = final_of(2)->open_calls.items->progress = PROGRESS_UNFINISHED;
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 inside, 2 inside");
    clear();
}

TEST(entering_after_a_timeout_counts_as_absent)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED)->failed_at = ENTERED + 10 * SECOND;
    enter(1, WORLD, ENTERED + 11 * SECOND);
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 absent");
    assert_int_equal(hang_root(&hang)->waited, 10 * SECOND);
    clear();
}

TEST(the_minority_is_mismatched_and_in_a_tie_all_are)
{
    begin(3, 3);
    enter(0, WORLD, ENTERED)->bytes = 512;
    enter(1, WORLD, ENTERED);
    struct open_call *last = enter(2, WORLD, ENTERED);
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside mismatched, 1 inside, 2 inside");
    assert_int_equal(hang_root(&hang)->bytes, 1024);
    last->op = OP_ALLGATHER;
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside mismatched, 1 inside mismatched, 2 inside mismatched");
    clear();
}

TEST(a_member_that_finished_is_compared_by_its_finished_call)
{
    begin(3, 3);
    enter(0, WORLD, ENTERED);
    enter(1, WORLD, ENTERED);
    group_note_entry(job.ranks.items[2].groups.items, ORDER, ENTERED);
    struct call *finished = call_job_add(&job, 2, OP_ALLREDUCE, ENTERED, ENTERED + MILLISECOND);
    finished->sequence = ORDER;
    assert_int_equal(find(), HANG_UNPROVEN); /* it completed, and two ends were not seen */
    finished->op = OP_BROADCAST;
    assert_int_equal(find(), HANG_FOUND);
    assert_states("0 inside, 1 inside, 2 finished mismatched");
    clear();
}

TEST(a_request_left_open_at_a_clean_exit_is_no_hang)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    final_of(0)->exited_cleanly = true;
    assert_int_equal(find(), HANG_NONE);
    clear();
}

TEST(a_running_job_hangs_only_from_the_limit_on)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    final_of(0)->is_running = final_of(1)->is_running = true;
    final_of(0)->time = final_of(1)->time = ENTERED + HANG_AFTER - 1;
    assert_int_equal(find(), HANG_NOT_YET);
    assert_contains(VEC_LAST(job.warnings), "--hang-after");
    final_of(0)->time++;
    assert_int_equal(find(), HANG_FOUND);
    assert_true(hang.still_runs);
    clear();
}

TEST(a_rank_that_trains_on_is_not_waiting)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    for (int64_t start = ENTERED; start < END; start += SECOND / 2)
        VEC_PUSH(job.ranks.items->steps, (struct step){start, start, start + SECOND / 2});
    assert_int_equal(find(), HANG_NONE);
    clear();
}

TEST(a_wait_like_the_last_two_is_no_hang)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    call_job_add(&job, 0, OP_ALLREDUCE, 10 * SECOND, 45 * SECOND);
    assert_int_equal(find(), HANG_FOUND);
    call_job_add(&job, 0, OP_ALLREDUCE, 50 * SECOND, 85 * SECOND);
    assert_int_equal(find(), HANG_NONE);
    assert_contains(VEC_LAST(job.warnings), "which is no hang");
    clear();
}

TEST(the_cause_is_chosen_over_an_earlier_effect)
{
    unsigned effect[2], cause[2];
    begin(3, 3);
    add_pair("effect", 0, 1, effect);
    add_pair("cause", 1, 2, cause);
    enter(0, effect[0], ENTERED);
    enter(1, cause[0], ENTERED + SECOND);
    assert_int_equal(find(), HANG_FOUND);
    assert_string_equal(hang_root(&hang)->group->name, "cause");
    assert_states("1 inside, 2 absent");
    assert_int_equal(hang.blame.cause, HANG_CAUSE_HOLDS_UP);
    clear();
}

TEST(a_deadlock_gives_its_earliest_collective)
{
    unsigned later[2], earlier[2];
    begin(2, 2);
    add_pair("later", 0, 1, later);
    add_pair("earlier", 0, 1, earlier);
    enter(0, later[0], ENTERED + SECOND);
    enter(1, earlier[1], ENTERED);
    assert_int_equal(find(), HANG_FOUND);
    assert_string_equal(hang_root(&hang)->group->name, "earlier");
    assert_states("0 absent, 1 inside");
    assert_int_equal(hang.blame.cause, HANG_CAUSE_DEADLOCK);
    assert_ranks(&hang.blame.culprits, "0, 1");
    clear();
}

TEST(final_silence_runs_from_the_last_activity_of_any_rank)
{
    begin(2, 2);
    call_job_add(&job, 0, OP_ALLREDUCE, 80 * SECOND, 90 * SECOND);
    VEC_PUSH(job.ranks.items[1].steps, (struct step){1, 80 * SECOND, 95 * SECOND});
    assert_int_equal(find(), HANG_UNPROVEN);
    assert_int_equal(hang_root(&hang)->waited, END - 95 * SECOND);
    final_of(0)->exited_cleanly = final_of(1)->exited_cleanly = true;
    assert_int_equal(find(), HANG_NONE);
    clear();
}

RUN_TESTS(cmocka_unit_test(the_rank_that_never_entered_is_absent),
          cmocka_unit_test(with_all_inside_the_wait_starts_at_the_last_entry),
          cmocka_unit_test(a_gap_in_the_records_is_not_absence),
          cmocka_unit_test(a_kernel_is_queued_only_if_a_peer_was_seen_to_start),
          cmocka_unit_test(entering_after_a_timeout_counts_as_absent),
          cmocka_unit_test(the_minority_is_mismatched_and_in_a_tie_all_are),
          cmocka_unit_test(a_member_that_finished_is_compared_by_its_finished_call),
          cmocka_unit_test(a_request_left_open_at_a_clean_exit_is_no_hang),
          cmocka_unit_test(a_running_job_hangs_only_from_the_limit_on),
          cmocka_unit_test(a_rank_that_trains_on_is_not_waiting),
          cmocka_unit_test(a_wait_like_the_last_two_is_no_hang),
          cmocka_unit_test(the_cause_is_chosen_over_an_earlier_effect),
          cmocka_unit_test(a_deadlock_gives_its_earliest_collective),
          cmocka_unit_test(final_silence_runs_from_the_last_activity_of_any_rank))
