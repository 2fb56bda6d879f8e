/* Who waits for whom, over all kinds of call. */
#include "tests/unit/hang_job.h"

static void assert_blame(enum hang_cause cause, const char *culprits, const char *leads)
{
    assert_int_equal(find(), HANG_FOUND);
    assert_string_equal(hang_cause_name(hang.blame.cause), hang_cause_name(cause));
    assert_ranks(&hang.blame.culprits, culprits);
    assert_ranks(&hang.blame.leads, leads);
}

static struct open_setup *set_up(int rank, enum setup_kind kind, int64_t id)
{
    final_of(rank)->setup = (struct open_setup){kind, ENTERED, UNKNOWN, id, .size = job.world_size};
    VEC_PUSH(final_of(rank)->setups, id);
    return &final_of(rank)->setup;
}

TEST(the_victim_of_a_missing_send_is_not_the_culprit)
{
    begin(4, 4);
    enter(0, WORLD, ENTERED - SECOND);
    enter(3, WORLD, ENTERED - SECOND);
    message(1, CALL_RECEIVES, 2);
    assert_blame(HANG_CAUSE_HOLDS_UP, "2", "");
    assert_int_equal(hang_root(&hang)->kind, STUCK_MESSAGE);
    assert_states("1 inside, 2 absent");
    clear();
}

TEST(a_deadlock_holds_only_the_ranks_of_its_cycle)
{
    begin(4, 4);
    enter(0, WORLD, ENTERED);
    enter(3, WORLD, ENTERED);
    message(1, CALL_RECEIVES, 2);
    struct open_call *second = message(2, CALL_RECEIVES, 1);
    assert_blame(HANG_CAUSE_DEADLOCK, "1, 2", "");
    assert_int_equal(hang.blame.cycle.count, 2);
    second->peer = 3; /* which skipped its send, and went on to the collective */
    assert_blame(HANG_CAUSE_DEADLOCK, "1-3", "");
    clear();
}

TEST(a_ring_of_any_length_is_followed)
{
    enum {
        RANKS = 100000
    };
    begin(RANKS, RANKS);
    for (int rank = 0; rank + 1 < RANKS; rank++)
        message(rank, CALL_RECEIVES, rank + 1);
    assert_blame(HANG_CAUSE_HOLDS_UP, "99999", "");
    message(RANKS - 1, CALL_RECEIVES, 0);
    assert_blame(HANG_CAUSE_DEADLOCK, "0-99999", "");
    assert_int_equal(hang.blame.cycle.count, RANKS);
    clear();
}

TEST(a_send_and_its_receive_have_both_arrived_unless_their_tags_differ)
{
    begin(2, 2);
    message(0, CALL_SENDS, 1)->tag = 3;
    struct open_call *receive = message(1, CALL_RECEIVES, 0);
    assert_blame(HANG_CAUSE_DEADLOCK, "0, 1", "");
    receive->tag = -1;
    assert_blame(HANG_CAUSE_UNKNOWN, "", "");
    assert_states("0 inside, 1 inside");
    receive->blocks = false; /* MPI moves no data until it is called again */
    assert_blame(HANG_CAUSE_HOLDS_UP, "1", "");
    clear();
}

TEST(a_request_that_nobody_waits_for_makes_no_cycle)
{
    begin(2, 2);
    message(0, CALL_RECEIVES, 1);
    message(1, CALL_RECEIVES, 0)->blocks = false;
    assert_blame(HANG_CAUSE_HOLDS_UP, "1", "");
    clear();
}

TEST(a_send_beside_a_receive_may_have_been_buffered)
{
    begin(3, 3);
    message(0, CALL_SENDS, 1);
    message(0, CALL_RECEIVES, 2);
    assert_blame(HANG_CAUSE_HOLDS_UP, "2", "");
    clear();
}

TEST(a_receive_from_any_rank_blames_one_only_if_no_other_could_send)
{
    begin(3, 3);
    message(0, CALL_RECEIVES, -1);
    assert_blame(HANG_CAUSE_UNKNOWN, "", "1, 2");
    message(2, CALL_RECEIVES, 0);
    assert_blame(HANG_CAUSE_HOLDS_UP, "1", "");
    clear();
}

TEST(a_rank_that_waits_for_an_unknown_peer_is_not_blamed)
{
    begin(2, 2);
    enter(0, WORLD, ENTERED);
    message(1, CALL_RECEIVES, -1)->flags = CALL_RECEIVES;
    assert_blame(HANG_CAUSE_UNKNOWN, "", "");
    clear();
}

TEST(a_missing_file_is_a_lead)
{
    begin(3, 2);
    enter(0, WORLD, ENTERED);
    message(1, CALL_RECEIVES, 2);
    assert_blame(HANG_CAUSE_UNKNOWN, "", "2");
    clear();
}

TEST(a_minority_is_blamed_for_a_mismatch_and_a_tie_is_not)
{
    begin(4, 4);
    for (int rank = 0; rank < 4; rank++)
        enter(rank, WORLD, ENTERED)->op = rank == 2 ? OP_BARRIER : OP_ALLREDUCE;
    assert_blame(HANG_CAUSE_MISMATCH, "2", "");
    final_of(0)->open_calls.items->op = OP_BARRIER;
    assert_blame(HANG_CAUSE_MISMATCH, "", "");
    clear();
}

TEST(a_stopped_process_is_the_culprit_even_inside_the_call)
{
    begin(3, 3);
    for (int rank = 0; rank < 3; rank++)
        enter(rank, WORLD, ENTERED);
    assert_blame(HANG_CAUSE_UNKNOWN, "", "");
    final_of(1)->process_state = 'T';
    assert_blame(HANG_CAUSE_HOLDS_UP, "1", "");
    final_of(0)->process_state = final_of(2)->process_state = 'T';
    assert_blame(HANG_CAUSE_UNKNOWN, "", "");
    clear();
}

TEST(a_rank_inside_a_call_that_its_peers_finished_is_the_culprit)
{
    begin(3, 3);
    enter(1, WORLD, ENTERED);
    for (int rank = 0; rank < 3; rank += 2) {
        enter(rank, WORLD, ENTERED)->order++;
        job.ranks.items[rank].groups.items->last_order++;
    }
    assert_blame(HANG_CAUSE_HOLDS_UP, "1", "");
    clear();
}

TEST(a_rank_that_never_joins_holds_up_the_start)
{
    begin(3, 3);
    set_up(0, SETUP_JOIN, 1);
    set_up(2, SETUP_JOIN, 1);
    final_of(1)->never_joined = true;
    assert_blame(HANG_CAUSE_HOLDS_UP, "1", "");
    assert_int_equal(hang_root(&hang)->kind, STUCK_JOIN);
    clear();
}

TEST(a_rank_that_skips_the_making_of_a_group_deadlocks)
{
    begin(3, 3);
    enter(0, WORLD, ENTERED);
    enter(1, WORLD, ENTERED);
    struct open_setup *setup = set_up(2, SETUP_GROUP, 5);
    VEC_PUSH(setup->members, 1);
    VEC_PUSH(setup->members, 2);
    setup->size = 2;
    assert_blame(HANG_CAUSE_DEADLOCK, "1, 2", "");
    clear();
}

static void finished_message(int rank, unsigned flag, int64_t tag, int64_t sequence)
{
    job.ranks.items[rank].groups.items[WORLD].on_device = false;
    VEC_PUSH(job.ranks.items[rank].p2p, (struct call){.start = ENTERED - SECOND + sequence,
                                                      .issued = ENTERED - SECOND + sequence,
                                                      .end = ENTERED,
                                                      .sequence = sequence,
                                                      .peer = !rank,
                                                      .op = OP_SEND_RECV,
                                                      .flags = flag | CALL_NAMES_PEER,
                                                      .tag = tag});
}

static int64_t stray_tag(void)
{
    struct stray_send stray;
    assert_int_equal(find(), HANG_FOUND);
    return stuck_message_find_stray(hang_root(&hang), &stray) ? stray.tag : -1;
}

TEST(a_send_with_another_tag_is_found_unless_it_may_have_been_received)
{
    begin(2, 2);
    message(0, CALL_RECEIVES, 1)->tag = 8;
    finished_message(1, CALL_SENDS, 7, 0);
    assert_int_equal(stray_tag(), 7);
    finished_message(0, CALL_RECEIVES, 7, 0);
    assert_int_equal(stray_tag(), -1);
    finished_message(1, CALL_SENDS, 7, 1);
    finished_message(1, CALL_SENDS, 9, 2);
    assert_int_equal(stray_tag(), 7);
    final_of(0)->last_loss = ENTERED - MILLISECOND;
    assert_int_equal(stray_tag(), -1);
    clear();
}

RUN_TESTS(cmocka_unit_test(the_victim_of_a_missing_send_is_not_the_culprit),
          cmocka_unit_test(a_deadlock_holds_only_the_ranks_of_its_cycle),
          cmocka_unit_test(a_ring_of_any_length_is_followed),
          cmocka_unit_test(a_send_and_its_receive_have_both_arrived_unless_their_tags_differ),
          cmocka_unit_test(a_request_that_nobody_waits_for_makes_no_cycle),
          cmocka_unit_test(a_send_beside_a_receive_may_have_been_buffered),
          cmocka_unit_test(a_receive_from_any_rank_blames_one_only_if_no_other_could_send),
          cmocka_unit_test(a_rank_that_waits_for_an_unknown_peer_is_not_blamed),
          cmocka_unit_test(a_missing_file_is_a_lead),
          cmocka_unit_test(a_minority_is_blamed_for_a_mismatch_and_a_tie_is_not),
          cmocka_unit_test(a_stopped_process_is_the_culprit_even_inside_the_call),
          cmocka_unit_test(a_rank_inside_a_call_that_its_peers_finished_is_the_culprit),
          cmocka_unit_test(a_rank_that_never_joins_holds_up_the_start),
          cmocka_unit_test(a_rank_that_skips_the_making_of_a_group_deadlocks),
          cmocka_unit_test(a_send_with_another_tag_is_found_unless_it_may_have_been_received))
