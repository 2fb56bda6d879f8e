/* Which rank failed first, among those that went down with it. */
#include <signal.h>

#include "tests/unit/hang_job.h"

#define FAILED (ENTERED + 2 * SECOND)

static struct failure *end(int rank, int64_t time, int signal, int status)
{
    final_of(rank)->time = time;
    final_of(rank)->failure = (struct failure){time, signal, .exit_status = status};
    return &final_of(rank)->failure;
}

static void throw(int rank, int64_t time, const char *exception, const char *text)
{
    struct failure *failure = end(rank, time, 0, 1);
    failure->exception = xstrdup(exception);
    failure->message = xstrdup(text);
}

static void fail_in_call(int rank, int64_t time, const char *text)
{
    enter(rank, WORLD, ENTERED)->failed_at = time;
    throw(rank, time, "RuntimeError", text);
}

static void assert_crash(int rank, enum crash_cause cause, const char *followers)
{
    assert_int_not_equal(find(), HANG_FOUND);
    assert_non_null(crash.first);
    assert_int_equal(crash.first->rank, rank);
    assert_string_equal(crash_cause_name(crash.cause), crash_cause_name(cause));
    assert_ranks(&crash.followers, followers);
}

TEST(an_exception_is_no_hang_and_its_victims_are_not_blamed)
{
    begin(3, 3);
    fail_in_call(0, FAILED - 10 * MILLISECOND, "Connection closed by peer");
    throw(1, FAILED, "ValueError", "loss is nan");
    enter(2, WORLD, ENTERED);
    end(2, FAILED + 5 * SECOND, SIGTERM, 0);
    assert_crash(1, CRASH_EXCEPTION, "0, 2");
    clear();
}

TEST(ranks_that_are_left_waiting_for_it_do_hang)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    keep_running(FAILED + HANG_AFTER);
    throw(1, FAILED, "ValueError", "");
    assert_int_equal(find(), HANG_FOUND);
    assert_ranks(&hang.blame.culprits, "1");
    assert_int_equal(crash.first->rank, 1);
    clear();
}

TEST(a_mismatch_is_blamed_on_its_minority_whichever_rank_aborts)
{
    begin(3, 3);
    for (int rank = 0; rank < 3; rank++) {
        job.ranks.items[rank].groups.items->on_device = false;
        enter(rank, WORLD, ENTERED)->op = rank == 1 ? OP_BARRIER : OP_ALLREDUCE;
        end(rank, ENTERED + (1 + rank) * MILLISECOND, rank ? SIGTERM : SIGABRT, 0);
    }
    assert_crash(0, CRASH_SIGNAL, "1, 2");
    assert_ranks(&hang.blame.culprits, "1");
    clear();
}

TEST(a_download_that_fails_is_not_a_lost_peer)
{
    begin(2, 2);
    throw(1, FAILED, "ConnectionResetError", "Connection reset by peer");
    fail_in_call(0, FAILED + SECOND, "Connection reset by peer");
    assert_crash(1, CRASH_EXCEPTION, "0");
    clear();
}

TEST(a_signal_is_blamed_though_it_is_noticed_after_its_victims)
{
    begin(2, 2);
    fail_in_call(0, FAILED, "Connection closed by peer");
    end(1, FAILED + 200 * MILLISECOND, SIGSEGV, 0);
    assert_crash(1, CRASH_SIGNAL, "0");
    final_of(1)->failure.signal = SIGKILL;
    assert_crash(1, CRASH_SIGNAL, "0");
    final_of(1)->failure.is_out_of_memory = true;
    assert_crash(1, CRASH_OUT_OF_MEMORY, "0");
    clear();
}

TEST(a_job_that_is_cancelled_blames_no_rank)
{
    const int signals[] = {SIGTERM, SIGINT, SIGKILL};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        begin(3, 3);
        end(0, FAILED, signals[i], 0);
        end(1, FAILED + 500 * MILLISECOND, signals[i], 0);
        fail_in_call(2, FAILED + MILLISECOND, "Connection closed by peer");
        find();
        assert_null(crash.first);
        clear();
    }
}

TEST(nor_when_one_must_be_killed_or_fails_in_its_clean_up)
{
    begin(4, 4);
    end(0, FAILED, SIGTERM, 0);
    end(1, FAILED + 30 * SECOND, SIGKILL, 0);
    throw(2, FAILED + 2 * SECOND, "OSError", "");
    end(3, FAILED, 0, 128 + SIGTERM);
    find();
    assert_null(crash.first);
    clear();
}

TEST(nor_when_handlers_exit_with_a_status)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED)->blocks = true;
    end(0, END, 0, 1);
    end(1, END - MILLISECOND, 0, 1);
    assert_int_equal(find(), HANG_FOUND);
    assert_null(crash.first);
    clear();
}

TEST(a_timeout_is_the_effect_of_a_hang)
{
    begin(3, 3);
    fail_in_call(0, END, "Timed out waiting 30000ms for recv operation to complete");
    enter(1, WORLD, ENTERED);
    end(1, END, SIGABRT, 0); /* by PyTorch's watchdog */
    end(2, END + SECOND, SIGTERM, 0);
    assert_int_equal(find(), HANG_FOUND);
    assert_ranks(&hang.blame.culprits, "2");
    assert_null(crash.first);
    clear();
}

TEST(failures_within_the_error_of_the_clocks_are_not_ordered)
{
    begin(4, 4);
    throw(2, FAILED, "KeyError", "a");
    throw(0, FAILED + CLOCK_ERROR, "OSError", "");
    throw(1, FAILED + SECOND, "KeyError", "b");
    throw(3, FAILED + SECOND, "OSError", "");
    assert_crash(2, CRASH_EXCEPTION, "3");
    assert_ranks(&crash.alike, "1, 2");
    assert_ranks(&crash.rivals, "0");
    clear();
}

TEST(a_lost_peer_is_one_that_left_early_or_that_has_no_file)
{
    for (int files = 1; files <= 2; files++) {
        begin(2, files);
        fail_in_call(0, ENTERED + MILLISECOND, "Connection closed by peer");
        if (files == 2) {
            final_of(1)->time = ENTERED;
            final_of(1)->exited_cleanly = true;
        }
        assert_crash(files - 1, files == 2 ? CRASH_EXIT : CRASH_LOST_PEER, files == 2 ? "0" : "");
        clear();
    }
}

static void join(int rank, int64_t time)
{
    final_of(rank)->setup = (struct open_setup){SETUP_JOIN, time, UNKNOWN, .size = job.world_size};
}

/* Ranks 0 and 2 exit with 1 inside start-up, which rank 1 has not come to. */
static void leave_start_up(void)
{
    begin(3, 3);
    for (int rank = 0; rank < 3; rank++)
        final_of(rank)->never_joined = true;
    for (int rank = 0; rank < 3; rank += 2) {
        join(rank, ENTERED);
        end(rank, END - rank * MILLISECOND, 0, 1);
    }
}

TEST(ranks_that_exit_while_they_wait_in_start_up_are_victims)
{
    leave_start_up();
    assert_int_equal(find(), HANG_FOUND);
    assert_ranks(&hang.blame.culprits, "1");
    assert_null(crash.first);
    join(1, END + 10 * SECOND);
    end(1, END + 10 * SECOND, SIGPIPE, 0);
    assert_int_equal(find(), HANG_FOUND);
    assert_ranks(&hang.blame.culprits, "1");
    assert_null(crash.first);
    clear();
}

TEST(start_up_can_still_crash)
{
    leave_start_up();
    end(1, ENTERED, 0, 1);
    assert_crash(1, CRASH_EXIT, "0, 2");
    join(1, ENTERED);
    end(1, END + SECOND, SIGTERM, 0);
    assert_crash(2, CRASH_EXIT, "1");
    clear();
}

TEST(a_rank_whose_recorder_died_with_it_is_not_left_out)
{
    begin(5, 5);
    end(0, FAILED, SIGSEGV, 0);
    const int64_t stops[] = {FAILED + SECOND, FAILED - SECOND, FAILED - 60 * SECOND};
    for (int rank = 1; rank <= 3; rank++) {
        final_of(rank)->has_end = false;
        final_of(rank)->time = stops[rank - 1];
    }
    final_of(4)->exited_cleanly = true;
    assert_crash(0, CRASH_SIGNAL, "1, 2");
    assert_ranks(&crash.suspects, "3");
    clear();
}

RUN_TESTS(cmocka_unit_test(ranks_that_exit_while_they_wait_in_start_up_are_victims),
          cmocka_unit_test(start_up_can_still_crash),
          cmocka_unit_test(a_rank_whose_recorder_died_with_it_is_not_left_out),
          cmocka_unit_test(a_mismatch_is_blamed_on_its_minority_whichever_rank_aborts),
          cmocka_unit_test(an_exception_is_no_hang_and_its_victims_are_not_blamed),
          cmocka_unit_test(ranks_that_are_left_waiting_for_it_do_hang),
          cmocka_unit_test(a_download_that_fails_is_not_a_lost_peer),
          cmocka_unit_test(a_signal_is_blamed_though_it_is_noticed_after_its_victims),
          cmocka_unit_test(a_job_that_is_cancelled_blames_no_rank),
          cmocka_unit_test(nor_when_one_must_be_killed_or_fails_in_its_clean_up),
          cmocka_unit_test(nor_when_handlers_exit_with_a_status),
          cmocka_unit_test(a_timeout_is_the_effect_of_a_hang),
          cmocka_unit_test(failures_within_the_error_of_the_clocks_are_not_ordered),
          cmocka_unit_test(a_lost_peer_is_one_that_left_early_or_that_has_no_file))
