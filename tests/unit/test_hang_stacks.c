/* Where the ranks of a stuck job stand, and whether they work. */
#include "tests/unit/hang_job.h"

#define PERIOD (50 * MILLISECOND)

static uint32_t frame_of(int rank, uint32_t caller, const char *file, const char *function,
                         int line)
{
    return stacks_add_frame(&job.ranks.items[rank].stacks, caller,
                            (struct location){text_of(file), text_of(function), line});
}

static uint32_t in_main(int rank, const char *function, int line)
{
    return frame_of(rank, frame_of(rank, NO_FRAME, "train.py", "main", 1), "train.py", function,
                    line);
}

/* The main thread goes round these frames. */
static void sample(int rank, int64_t from, int64_t until, const uint32_t *frames, size_t count)
{
    size_t turn = 0;
    for (int64_t time = from; time < until; time += PERIOD)
        VEC_PUSH(
            job.ranks.items[rank].stacks.samples,
            (struct stack_sample){time, time + PERIOD, frames[turn++ % count], 1, STACK_IS_MAIN});
}

static void stand(int rank, int64_t from, int64_t until, const char *function)
{
    sample(rank, from, until, &(uint32_t){in_main(rank, function, 10)}, 1);
}

static void compute(int rank, int64_t from, int64_t until)
{
    const uint32_t frames[] = {in_main(rank, "read", 1), in_main(rank, "parse", 2),
                               in_main(rank, "index", 3)};
    sample(rank, from, until, frames, COUNT_OF(frames));
}

static void assert_group(size_t index, const char *ranks, const char *function)
{
    assert_true(index < hang.stacks.count);
    const struct stack_group *group = &hang.stacks.items[index];
    assert_ranks(&group->ranks, ranks);
    assert_true(text_is(stacks_location(&group->example->stacks, group->frame).function, function));
}

#define LATER (ENTERED + 3 * HANG_AFTER)

static void begin_waiting_for_rank_1(void)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    keep_running(LATER);
}

TEST(a_thousand_ranks_make_three_groups_with_the_culprit_first)
{
    begin(1000, 1000);
    for (int rank = 0; rank < 1000; rank++) {
        if (rank != 700)
            enter(rank, WORLD, ENTERED);
        stand(rank, END - 2 * SECOND, END, rank == 700 ? "lock" : rank == 0 ? "log" : "reduce");
    }
    assert_int_equal(find(), HANG_FOUND);
    assert_int_equal(hang.stacks.count, 3);
    assert_group(0, "700", "lock");
    assert_group(1, "0", "log");
    assert_group(2, "1-699, 701-999", "reduce");
    clear();
}

TEST(ranks_that_spin_in_one_loop_stand_together)
{
    begin(5, 5);
    enter(0, WORLD, ENTERED);
    for (int rank = 1; rank < 5; rank++) {
        uint32_t first = in_main(rank, "spin", 20);
        uint32_t caller = stacks_frame(&job.ranks.items[rank].stacks, first)->caller;
        uint32_t second = frame_of(rank, caller, "train.py", "spin", 21);
        const uint32_t lines[] = {first, second, rank % 2 ? first : second};
        sample(rank, ENTERED, END, lines, COUNT_OF(lines));
    }
    assert_int_equal(find(), HANG_FOUND);
    assert_group(0, "1-4", "spin");
    assert_true(hang.stacks.items->moves);
    clear();
}

TEST(the_clean_up_after_a_timeout_or_a_signal_is_not_shown)
{
    begin(2, 2);
    struct open_call *call = enter(0, WORLD, ENTERED);
    for (int rank = 0; rank < 2; rank++) {
        stand(rank, ENTERED, END - 8 * SECOND, rank ? "lock" : "reduce");
        compute(rank, END - 8 * SECOND, END);
    }
    for (int pass = 0; pass < 2; pass++) {
        assert_int_equal(find(), HANG_FOUND);
        assert_group(0, "1", "lock");
        assert_group(1, "0", "reduce");
        call->failed_at = END - 8 * SECOND;
    }
    clear();
}

TEST(a_rank_whose_stack_moves_works_until_it_stands_still)
{
    begin_waiting_for_rank_1();
    compute(1, ENTERED, LATER);
    assert_int_equal(find(), HANG_WORKING);
    stand(1, LATER, LATER + 2 * HANG_AFTER, "lock");
    keep_running(LATER + 2 * HANG_AFTER);
    assert_int_equal(find(), HANG_FOUND);
    assert_group(0, "1", "lock");
    clear();
}

TEST(so_does_one_that_goes_from_stage_to_stage)
{
    begin_waiting_for_rank_1();
    for (int64_t from = ENTERED; from < LATER; from += HANG_AFTER / 2)
        stand(1, from, from + HANG_AFTER / 2, "stage");
    assert_int_equal(find(), HANG_WORKING);
    clear();
}

TEST(a_loop_that_polls_is_no_work)
{
    begin_waiting_for_rank_1();
    uint32_t frames[100];
    for (size_t i = 0; i < COUNT_OF(frames); i++)
        frames[i] = i % 25 == 0 ? in_main(1, i % 2 ? "exists" : "stat", (int)i)
                    : i == 1    ? in_main(1, "poll", 1)
                                : frames[1];
    sample(1, ENTERED, LATER, frames, COUNT_OF(frames));
    assert_int_equal(find(), HANG_FOUND);
    assert_group(0, "1", "poll");
    clear();
}

TEST(a_checkpoint_is_no_hang_while_it_writes)
{
    begin_waiting_for_rank_1();
    final_of(1)->phase = SPAN_CHECKPOINT;
    stand(1, ENTERED, LATER, "save");
    assert_int_equal(find(), HANG_FOUND);
    for (int64_t time = ENTERED; time <= LATER; time += SECOND)
        VEC_PUSH(job.ranks.items[1].host_readings,
                 (struct host_reading){time, {[HOST_IO_BYTES] = time / 100}});
    assert_int_equal(find(), HANG_WORKING);
    final_of(0)->open_calls.items->failed_at = LATER;
    assert_int_equal(find(), HANG_FOUND);
    clear();
}

TEST(a_burst_of_writing_now_and_then_is_no_work)
{
    begin_waiting_for_rank_1();
    for (int64_t time = ENTERED; time <= LATER; time += SECOND)
        VEC_PUSH(job.ranks.items[1].host_readings,
                 (struct host_reading){time, {[HOST_IO_BYTES] = time / (10 * SECOND) << 24}});
    assert_int_equal(find(), HANG_FOUND);
    clear();
}

TEST(a_job_killed_early_in_a_checkpoint_is_neither_hung_nor_cleared)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    final_of(1)->phase = SPAN_CHECKPOINT;
    assert_int_equal(find(), HANG_NOT_YET);
    clear();
}

TEST(a_silent_job_hangs_if_all_its_stacks_stand_still)
{
    begin(2, 2);
    call_job_add(&job, 0, OP_ALLREDUCE, ENTERED - SECOND, ENTERED)->sequence = 0;
    call_job_add(&job, 1, OP_ALLREDUCE, ENTERED - SECOND, ENTERED)->sequence = 0;
    stand(0, ENTERED, END, "lock");
    assert_int_equal(find(), HANG_UNPROVEN);
    stand(1, ENTERED, END, "lock");
    assert_int_equal(find(), HANG_FOUND);
    assert_int_equal(hang_root(&hang)->kind, STUCK_OUTSIDE);
    assert_ranks(&hang.blame.culprits, "");
    assert_group(0, "0, 1", "lock");
    keep_running(END);
    assert_int_equal(find(), HANG_NOT_YET);
    stand(0, END, LATER, "lock");
    compute(1, END, LATER);
    keep_running(LATER);
    assert_int_equal(find(), HANG_WORKING);
    clear();
}

RUN_TESTS(cmocka_unit_test(a_burst_of_writing_now_and_then_is_no_work),
          cmocka_unit_test(a_thousand_ranks_make_three_groups_with_the_culprit_first),
          cmocka_unit_test(ranks_that_spin_in_one_loop_stand_together),
          cmocka_unit_test(the_clean_up_after_a_timeout_or_a_signal_is_not_shown),
          cmocka_unit_test(a_rank_whose_stack_moves_works_until_it_stands_still),
          cmocka_unit_test(so_does_one_that_goes_from_stage_to_stage),
          cmocka_unit_test(a_loop_that_polls_is_no_work),
          cmocka_unit_test(a_checkpoint_is_no_hang_while_it_writes),
          cmocka_unit_test(a_job_killed_early_in_a_checkpoint_is_neither_hung_nor_cleared),
          cmocka_unit_test(a_silent_job_hangs_if_all_its_stacks_stand_still))
