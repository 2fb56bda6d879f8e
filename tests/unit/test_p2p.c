/* Pairing of sends with receives, on jobs made in memory whose ranks share one clock. */
#include <stdio.h>

#include "merger/p2p.h"
#include "tests/unit/call_job.h"
#include "tests/unit/unit.h"

#define NO_PEER (-1)
#define GAP (10 * MILLISECOND)

static struct job job;
static struct matching p2p;
static const struct rank_clock one_clock[4];

/* The host's issue time is not used in pairing, so it carries the message's number. */
static struct call *add(int rank, enum call_flag way, int peer, int64_t message, int64_t end)
{
    struct call *call = call_job_add(&job, rank, OP_SEND_RECV, end - MILLISECOND, end);
    call->flags = way;
    call->peer = peer;
    call->issued = message;
    return call;
}

/* The pairs as "sender>receiver:message". Frees the job. */
static void assert_pairs(const struct rank_clock *clocks, const char *expected)
{
    char pairs[512] = "";
    p2p_find(&p2p, &job, clocks);
    VEC_EACH (pair, p2p.collectives) {
        bool sender = pair->comm->sender;
        assert_int_equal(pair->calls[0]->issued, pair->calls[1]->issued);
        assert_true(pair->calls[sender]->flags & CALL_SENDS);
        snprintf(pairs + strlen(pairs), sizeof pairs - strlen(pairs), "%s%d>%d:%d",
                 pairs[0] ? " " : "", collective_rank_index(pair, sender),
                 collective_rank_index(pair, !sender), (int)pair->calls[0]->issued);
    }
    assert_string_equal(pairs, expected);
    matching_free(&p2p);
    job_free(&job);
}

TEST(each_direction_is_a_channel_of_its_own)
{
    job = call_job_make(2, 2, RECORDED);
    for (int i = 0; i < 4; i++) {
        add(i % 2, CALL_SENDS, !(i % 2), i, SECOND + i * GAP);
        add(!(i % 2), CALL_RECEIVES, i % 2, i, SECOND + i * GAP);
    }
    assert_pairs(NULL, "0>1:0 0>1:2 1>0:1 1>0:3");
}

TEST(overlap_pairs_the_rest_around_a_lost_record)
{
    job = call_job_make(2, 2, PROFILED);
    for (int i = 0; i < 5; i++) {
        add(0, CALL_SENDS, 1, i, SECOND + i * GAP);
        if (i != 1)
            add(1, CALL_RECEIVES, 0, i, SECOND + i * GAP + 5 * MICROSECOND);
    }
    assert_pairs(one_clock, "0>1:0 0>1:2 0>1:3 0>1:4");
}

TEST(buffered_messages_are_paired_by_order_in_whole_steps)
{
    job = call_job_make(2, 2, PROFILED);
    for (int i = 0; i < 6; i++) {
        add(0, CALL_SENDS, 1, i, SECOND + i * GAP)->step = i / 2;
        if (i != 2)
            add(1, CALL_RECEIVES, 0, i, SECOND + i * GAP + GAP / 2)->step = i / 2;
    }
    assert_pairs(one_clock, "0>1:0 0>1:1 0>1:4 0>1:5");
}

/* Each message is buffered, and received in the step after the one that sent it. */
static void add_messages_across_steps(int sent, int received)
{
    job = call_job_make(2, 2, RECORDED);
    for (int i = 0; i < sent; i++)
        add(0, CALL_SENDS, 1, i, SECOND + i * GAP)->step = i / 2;
    for (int i = 0; i < received; i++)
        add(1, CALL_RECEIVES, 0, i, SECOND + (i + 2) * GAP + GAP / 2)->step = i / 2 + 1;
}

TEST(whole_recordings_are_paired_by_order_across_steps)
{
    add_messages_across_steps(5, 5);
    assert_pairs(one_clock, "0>1:0 0>1:1 0>1:2 0>1:3 0>1:4");
    add_messages_across_steps(6, 4); /* still running */
    assert_pairs(one_clock, "0>1:0 0>1:1 0>1:2 0>1:3");
}

TEST(a_loss_of_records_breaks_the_order_from_the_start)
{
    job = call_job_make(2, 2, RECORDED);
    for (int i = 0; i < 4; i++) {
        add(0, CALL_SENDS, 1, i, SECOND + i * GAP)->step = i / 2;
        if (i != 0)
            add(1, CALL_RECEIVES, 0, i, SECOND + i * GAP + GAP / 2)->step = i / 2;
    }
    job.ranks.items[1].final.last_loss = SECOND;
    assert_pairs(one_clock, "0>1:2 0>1:3");
}

TEST(no_receive_ends_before_its_send_starts)
{
    job = call_job_make(2, 2, RECORDED);
    add(0, CALL_SENDS, 1, 0, SECOND + GAP);
    add(1, CALL_RECEIVES, 0, 0, SECOND);
    assert_pairs(one_clock, "");
}

TEST(ranks_on_unrelated_clocks_are_not_paired)
{
    job = call_job_make(2, 2, RECORDED);
    add(0, CALL_SENDS, 1, 0, SECOND);
    add(1, CALL_RECEIVES, 0, 0, SECOND);
    assert_pairs((const struct rank_clock[]){{.reference = 0}, {.reference = 1}}, "");
}

TEST(groups_do_not_mix)
{
    job = call_job_make(2, 2, RECORDED);
    unsigned other = call_job_add_group(&job, 0, "other", 2, NULL);
    add(0, CALL_SENDS, 1, 0, SECOND)->group = other;
    add(1, CALL_RECEIVES, 0, 0, SECOND);
    assert_pairs(one_clock, "");
}

TEST(unnamed_peers_are_inferred_on_usual_routes_only)
{
    job = call_job_make(4, 4, PROFILED);
    for (int i = 0; i < 4; i++) {
        add(0, CALL_SENDS, NO_PEER, i, SECOND + i * GAP);
        add(2, CALL_RECEIVES, NO_PEER, i, SECOND + i * GAP + MICROSECOND);
        add(3, CALL_SENDS, NO_PEER, i, SECOND + i * GAP + GAP / 2);
        add(1, CALL_RECEIVES, NO_PEER, i, SECOND + i * GAP + GAP / 2);
    }
    /* These two end together by chance. */
    add(0, CALL_SENDS, NO_PEER, 4, 2 * SECOND);
    add(1, CALL_RECEIVES, NO_PEER, 4, 2 * SECOND);
    assert_pairs(one_clock, "0>2:0 0>2:1 0>2:2 0>2:3 3>1:0 3>1:1 3>1:2 3>1:3");
}

RUN_TESTS(cmocka_unit_test(each_direction_is_a_channel_of_its_own),
          cmocka_unit_test(overlap_pairs_the_rest_around_a_lost_record),
          cmocka_unit_test(buffered_messages_are_paired_by_order_in_whole_steps),
          cmocka_unit_test(whole_recordings_are_paired_by_order_across_steps),
          cmocka_unit_test(a_loss_of_records_breaks_the_order_from_the_start),
          cmocka_unit_test(no_receive_ends_before_its_send_starts),
          cmocka_unit_test(ranks_on_unrelated_clocks_are_not_paired),
          cmocka_unit_test(groups_do_not_mix),
          cmocka_unit_test(unnamed_peers_are_inferred_on_usual_routes_only))
