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

static const struct communicator *first_channel(void)
{
    p2p_find(&p2p, &job, one_clock);
    assert_true(p2p.comms.count);
    return p2p.comms.items;
}

static void finish(void)
{
    matching_free(&p2p);
    job_free(&job);
}

TEST(a_guess_is_doubtful_where_ranks_act_in_lockstep)
{
    for (int lag = 0; lag < 2; lag++) {
        job = call_job_make(4, 4, PROFILED);
        for (int i = 0; i < 4; i++)
            for (int rank = 0; rank < 4; rank++)
                add(rank, rank % 2 ? CALL_RECEIVES : CALL_SENDS, NO_PEER, i,
                    SECOND + i * GAP + (rank >= 2) * lag * GAP / 2);
        assert_int_equal(first_channel()->guess,
                         CALL_PEER_IS_GUESS | (lag ? 0 : CALL_PEER_IS_DOUBTFUL));
        finish();
    }
}

/* Between ranks 0 and 1, on the host. Times are in milliseconds. */
static struct call *add_named(int rank, int tag, int64_t sequence, int posted, int waits, int end)
{
    struct call *call = call_job_add(&job, rank, OP_SEND_RECV, SECOND + waits * MILLISECOND,
                                     SECOND + end * MILLISECOND);
    job.ranks.items[rank].groups.items->on_device = false;
    call->flags = CALL_NAMES_PEER | CALL_NONBLOCKING | (rank ? CALL_RECEIVES : CALL_SENDS);
    call->issued = SECOND + posted * MILLISECOND;
    call->peer = !rank;
    call->tag = tag;
    call->sequence = sequence;
    return call;
}

/* Partners are given the same size. */
static void assert_paired_by_size(size_t count)
{
    assert_int_equal(first_channel()->guess, 0);
    assert_int_equal(p2p.collectives.count, count);
    VEC_EACH (pair, p2p.collectives)
        assert_int_equal(pair->calls[0]->bytes, pair->calls[1]->bytes);
    finish();
}

TEST(tags_overtake_each_other_and_receives_match_as_posted)
{
    job = call_job_make(2, 2, RECORDED);
    add_named(0, 5, 0, 0, 0, 1)->bytes = 1;
    add_named(0, 5, 1, 2, 2, 3)->bytes = 2;
    add_named(0, 4, 0, 4, 4, 5)->bytes = 3;
    add_named(1, 4, 0, 12, 12, 13)->bytes = 3;
    add_named(1, 5, 0, 11, 14, 15)->bytes = 2; /* posted second, but waited for first */
    add_named(1, 5, 1, 10, 16, 17)->bytes = 1;
    assert_paired_by_size(3);
}

TEST(numbers_pair_what_is_left_of_a_flood)
{
    job = call_job_make(2, 2, RECORDED);
    for (int i = 0; i < 6; i++) {
        if (i != 1)
            add_named(0, 0, 100 + i, i, i, i)->bytes = i;
        if (i != 4)
            add_named(1, 0, 100 + i, 10 + i, 10 + i, 10 + i)->bytes = i;
    }
    assert_paired_by_size(4);
}

TEST(a_send_arrives_when_it_is_posted_if_its_receive_did_not_need_the_wait)
{
    job = call_job_make(2, 2, RECORDED);
    add_named(0, 0, 0, 20, 90, 91);
    add_named(1, 0, 0, 0, 5, 21);
    first_channel();
    assert_int_equal(collective_last_member(p2p.collectives.items), 0);
    assert_int_equal(p2p.collectives.items->calls[0]->start, SECOND + 20 * MILLISECOND);
    finish();
}

TEST(a_send_does_not_wait_for_a_receive_that_was_posted)
{
    job = call_job_make(2, 2, RECORDED);
    add_named(0, 0, 0, 20, 20, 30);
    add_named(1, 0, 0, 0, 90, 91);
    first_channel();
    assert_true(p2p.collectives.items->calls[0]->flags & CALL_PEER_WAS_READY);
    finish();
}

static void add_open(int rank, enum call_flag way, int peer, int64_t sequence,
                     enum call_progress progress)
{
    struct rank_summary *summary = &job.ranks.items[rank];
    bool on_device = summary->groups.items->on_device;
    VEC_PUSH(summary->final.open_calls,
             (struct open_call){.sequence = sequence,
                                .entered = on_device ? (int64_t)summary->final.open_calls.count : 0,
                                .failed_at = UNKNOWN,
                                .op = OP_SEND_RECV,
                                .progress = progress,
                                .blocks = !on_device,
                                .flags = way | CALL_NAMES_PEER,
                                .peer = peer,
                                .tag = on_device ? -1 : 0});
}

/* As "rank<peer" for a receive and "rank>peer" for a send, with "!" if the peer is done with it. */
static void assert_open(const char *expected)
{
    char open[128] = "";
    p2p_settle_open(&job);
    VEC_EACH (summary, job.ranks)
        VEC_EACH (call, summary->final.open_calls)
            snprintf(open + strlen(open), sizeof open - strlen(open), "%s%d%c%d%s",
                     open[0] ? " " : "", summary->rank, call->flags & CALL_SENDS ? '>' : '<',
                     call->peer, call->progress == PROGRESS_FINISHED ? "!" : "");
    assert_string_equal(open, expected);
    job_free(&job);
}

TEST(a_wait_for_several_is_for_those_that_were_not_sent)
{
    for (int others = 0; others < 2; others++) {
        job = call_job_make(3, 3, RECORDED);
        job.ranks.items[1].groups.items->on_device = false;
        add_named(0, 0, 7, 0, 0, 1);
        add_open(1, CALL_RECEIVES, 0, 7, PROGRESS_STARTED);
        if (others)
            add_open(1, CALL_RECEIVES, 2, 7, PROGRESS_STARTED);
        assert_open(others ? "1<2" : "1<0!");
    }
}

TEST(of_what_is_only_enqueued_that_stays_which_the_peer_has_not_enqueued)
{
    for (int lost = 0; lost < 2; lost++) {
        job = call_job_make(2, 2, RECORDED);
        job.ranks.items[0].final.last_loss = lost ? SECOND : UNKNOWN;
        add_open(0, CALL_SENDS, 1, 0, PROGRESS_FINISHED);
        add_open(0, CALL_SENDS, 1, 1, PROGRESS_ENQUEUED);
        for (int i = 0; i < 3; i++)
            add_open(1, CALL_RECEIVES, 0, i, PROGRESS_ENQUEUED);
        assert_open(lost ? "" : "1<0");
    }
}

TEST(sends_that_are_queued_behind_crossed_receives_are_not_open)
{
    job = call_job_make(2, 2, RECORDED);
    for (int rank = 0; rank < 2; rank++) {
        add_open(rank, CALL_RECEIVES, !rank, 0, PROGRESS_UNFINISHED);
        add_open(rank, CALL_SENDS, !rank, 0, PROGRESS_UNFINISHED);
    }
    assert_open("0<1 1<0");
}

RUN_TESTS(cmocka_unit_test(each_direction_is_a_channel_of_its_own),
          cmocka_unit_test(overlap_pairs_the_rest_around_a_lost_record),
          cmocka_unit_test(buffered_messages_are_paired_by_order_in_whole_steps),
          cmocka_unit_test(whole_recordings_are_paired_by_order_across_steps),
          cmocka_unit_test(a_loss_of_records_breaks_the_order_from_the_start),
          cmocka_unit_test(no_receive_ends_before_its_send_starts),
          cmocka_unit_test(ranks_on_unrelated_clocks_are_not_paired),
          cmocka_unit_test(groups_do_not_mix),
          cmocka_unit_test(unnamed_peers_are_inferred_on_usual_routes_only),
          cmocka_unit_test(a_guess_is_doubtful_where_ranks_act_in_lockstep),
          cmocka_unit_test(tags_overtake_each_other_and_receives_match_as_posted),
          cmocka_unit_test(numbers_pair_what_is_left_of_a_flood),
          cmocka_unit_test(a_send_arrives_when_it_is_posted_if_its_receive_did_not_need_the_wait),
          cmocka_unit_test(a_send_does_not_wait_for_a_receive_that_was_posted),
          cmocka_unit_test(a_wait_for_several_is_for_those_that_were_not_sent),
          cmocka_unit_test(of_what_is_only_enqueued_that_stays_which_the_peer_has_not_enqueued),
          cmocka_unit_test(sends_that_are_queued_behind_crossed_receives_are_not_open))
