/* Pairing of calls, matching of collectives and their clocks, on jobs made in memory. */
#include "merger/alignment.h"
#include "tests/unit/call_job.h"
#include "tests/unit/unit.h"

#define CALLS 60
#define EXPERT_CALLS 42
#define NONE (-1)

static struct job job;
static struct alignment alignment;

static void clear(void)
{
    alignment_free(&alignment);
    job_free(&job);
}

/* What one rank records of a series of allreduces that end about 10 ms apart. */
struct timed_calls {
    unsigned seed; /* of the true end times; equal for the members of one group */
    unsigned group;
    int64_t offset;  /* of the rank's clock */
    int first, lost; /* the first call in its file, and one that it lacks or NONE */
    bool is_numbered;
    int64_t number_shift;
};

/* The host's issue time is not used in matching, so it carries which collective a call really is.
 */
static void add_series(int rank, struct timed_calls series)
{
    unsigned noise = (unsigned)rank + 100;
    for (int i = 0; i < CALLS; i++) {
        int64_t end = SECOND + 10 * MILLISECOND * i + rand_r(&series.seed) % (4 * MILLISECOND);
        end += series.offset + rand_r(&noise) % (4 * MICROSECOND);
        if (i < series.first || i == series.lost)
            continue;
        struct call *call = call_job_add(&job, rank, OP_ALLREDUCE, end - MILLISECOND, end);
        call->issued = i;
        call->group = series.group;
        call->sequence = series.is_numbered ? i + series.number_shift : UNKNOWN;
    }
}

/* Matches the job, and checks that each collective is of calls that belong together. */
static size_t count_right_matches(void)
{
    struct matching matching;
    matching_find(&matching, &job, UNKNOWN);
    VEC_EACH (collective, matching.collectives)
        for (size_t member = 1; member < collective_size(collective); member++)
            assert_int_equal(collective->calls[member]->issued, collective->calls[0]->issued);
    size_t count = matching.collectives.count;
    matching_free(&matching);
    alignment_make(&alignment, &job);
    assert_int_equal(alignment.matching.collectives.count, count);
    return count;
}

static int64_t fitted_offset(int rank)
{
    return SECOND - clock_to_common(&alignment.clocks[rank].map, SECOND);
}

TEST(sizes_must_agree_only_where_the_operation_demands_it)
{
    struct call a = {.op = OP_ALLREDUCE, .bytes = 8}, b = {.op = OP_ALLREDUCE, .bytes = 16};
    assert_false(calls_look_alike(&a, &b));
    b.bytes = UNKNOWN;
    assert_true(calls_look_alike(&a, &b));
    b = (struct call){.op = OP_ALLGATHER, .bytes = 8};
    assert_false(calls_look_alike(&a, &b));
    a = (struct call){.op = OP_ALLGATHER, .bytes = 16};
    assert_true(calls_look_alike(&a, &b));
    a.op = OP_UNKNOWN;
    assert_true(calls_look_alike(&a, &b));
}

TEST(a_collective_needs_a_call_from_every_member)
{
    job = call_job_make(3, 3, RECORDED);
    add_series(0, (struct timed_calls){1, .lost = NONE, .is_numbered = true});
    add_series(1, (struct timed_calls){1, .lost = 20, .is_numbered = true});
    add_series(2, (struct timed_calls){1, .first = 5, .lost = NONE, .is_numbered = true});
    assert_int_equal(count_right_matches(), CALLS - 6);
    const struct call *calls = job.ranks.items->calls.items;
    assert_null(alignment_match_of(&alignment, 0, &calls[20]));
    assert_int_equal(alignment_match_of(&alignment, 0, &calls[21])->sequence, 21);
    assert_false(alignment.matching.comms.items->incomplete);
    clear();
}

TEST(calls_with_no_numbers_are_paired_by_time)
{
    const int64_t offset = 3 * SECOND + 7 * MILLISECOND;
    job = call_job_make(2, 2, PROFILED);
    add_series(0, (struct timed_calls){1, .lost = 30});
    add_series(1, (struct timed_calls){1, .offset = offset, .first = 9, .lost = 41});
    assert_int_equal(count_right_matches(), CALLS - 11);
    assert_int_equal(alignment.clocks[1].source, CLOCK_COLLECTIVES);
    assert_near(fitted_offset(1), offset, 4 * MICROSECOND);
    assert_int_equal(job.warnings.count, 0);
    clear();
}

TEST(a_profilers_numbers_are_dropped_if_the_times_contradict_them)
{
    job = call_job_make(2, 2, PROFILED);
    add_series(0, (struct timed_calls){1, .lost = NONE, .is_numbered = true});
    add_series(1, (struct timed_calls){1, .lost = NONE, .is_numbered = true, .number_shift = 1});
    assert_int_equal(count_right_matches(), CALLS);
    clear();
}

TEST(the_recorders_numbers_are_believed)
{
    job = call_job_make(2, 2, RECORDED);
    add_series(0, (struct timed_calls){1, .lost = NONE, .is_numbered = true});
    add_series(1, (struct timed_calls){2, .lost = NONE, .is_numbered = true});
    struct matching matching;
    matching_find(&matching, &job, UNKNOWN);
    assert_int_equal(matching.collectives.count, CALLS);
    VEC_EACH (collective, matching.collectives)
        assert_int_equal(collective->calls[0]->sequence, collective->calls[1]->sequence);
    matching_free(&matching);
    job_free(&job);
}

TEST(a_broadcast_is_paired_by_order_though_its_root_runs_ahead)
{
    job = call_job_make(2, 2, PROFILED);
    for (int rank = 0; rank < 2; rank++) {
        add_series(rank, (struct timed_calls){1, .lost = NONE});
        int64_t start = job.ranks.items[rank].calls.items[10].end + (1 + rank) * MILLISECOND;
        for (int i = 0; i < 2; i++, start += MILLISECOND)
            call_job_add(&job, rank, OP_BROADCAST, start, start + MICROSECOND)->issued = CALLS + i;
        calls_sort(&job.ranks.items[rank].calls);
    }
    assert_int_equal(count_right_matches(), CALLS + 2);
    clear();
}

TEST(unlisted_members_are_inferred_from_their_ends)
{
    job = call_job_make(4, 4, PROFILED);
    for (int rank = 0; rank < 4; rank++)
        add_series(rank,
                   (struct timed_calls){1 + rank % 2, call_job_add_group(&job, rank, "tp", 2, NULL),
                                        .lost = NONE});
    assert_int_equal(count_right_matches(), 2 * CALLS);
    assert_int_equal(alignment.matching.comms.count, 2);
    VEC_EACH (comm, alignment.matching.comms) {
        assert_true(comm->inferred);
        assert_int_equal(comm->members.count, 2);
        assert_int_equal(comm->members.items[1].rank_index, comm->members.items[0].rank_index + 2);
    }
    assert_int_equal(alignment.clocks[2].reference, 0);
    assert_int_equal(alignment.clocks[3].reference, 1);
    assert_int_equal(alignment.clocks[3].source, CLOCK_NONE);
    clear();
}

TEST(ranks_that_share_no_group_are_tied_through_one_that_does)
{
    const int64_t offsets[] = {0, 40 * MILLISECOND, -25 * MILLISECOND};
    job = call_job_make(3, 3, RECORDED);
    for (int first = 0; first < 2; first++) {
        for (int rank = first; rank < first + 2; rank++) {
            unsigned group = call_job_add_group(&job, rank, "pair", 2, (int[]){first, first + 1});
            add_series(rank, (struct timed_calls){1 + first, group, offsets[rank], .lost = NONE,
                                                  .is_numbered = true});
            calls_sort(&job.ranks.items[rank].calls);
        }
    }
    assert_int_equal(count_right_matches(), 2 * CALLS);
    assert_near(fitted_offset(1), offsets[1], 4 * MICROSECOND);
    assert_near(fitted_offset(2), offsets[2], 8 * MICROSECOND);
    assert_true(alignment.clocks[2].uncertainty > alignment.clocks[1].uncertainty);
    clear();
}

TEST(a_collective_that_ends_before_a_member_enters_is_left_out)
{
    job = call_job_make(2, 2, RECORDED);
    for (int rank = 0; rank < 2; rank++)
        add_series(rank, (struct timed_calls){1, .lost = NONE, .is_numbered = true});
    struct call *late = &job.ranks.items[1].calls.items[30];
    late->start += 2 * MILLISECOND;
    late->end += 2 * MILLISECOND;
    alignment_make(&alignment, &job);
    assert_int_equal(alignment.matching.collectives.count, CALLS - 1);
    assert_null(alignment_match_of(&alignment, 1, late));
    assert_contains(VEC_LAST(job.warnings), "Left out 1 collective");
    clear();
}

/* Five all-to-alls to each allreduce. Ranks with equal seeds form a group. A rank leaves an
 * all-to-all up to `looseness` after it could. */
static void add_experts(int rank, unsigned seed, int size, int64_t offset, int64_t looseness)
{
    unsigned group = call_job_add_group(&job, rank, "stream", size, NULL), own = seed * 100 + rank;
    job.ranks.items[rank].groups.items[group].named = false;
    for (int i = 0; i < EXPERT_CALLS; i++) {
        enum collective_op op = i % 6 == 2 ? OP_ALLREDUCE : OP_ALLTOALL;
        int64_t last = SECOND + offset + 3 * MILLISECOND * i + rand_r(&seed) % (400 * MICROSECOND);
        int64_t start = last - rand_r(&own) % (500 * MICROSECOND);
        int64_t late = rand_r(&own) % (op == OP_ALLTOALL ? looseness : 4 * MICROSECOND);
        struct call *call = call_job_add(&job, rank, op, start, last + 200 * MICROSECOND + late);
        call->issued = i;
        call->group = group;
        call->step = 7;
        call->bytes = op == OP_ALLTOALL ? rand_r(&own) : 1024;
    }
}

TEST(all_to_alls_with_loose_ends_are_matched_though_a_clock_is_off)
{
    for (unsigned seed = 1; seed <= 20; seed++) {
        job = call_job_make(4, 4, PROFILED);
        for (int rank = 0; rank < 4; rank++)
            add_experts(rank, seed, seed % 2 * 4, rank == 2 ? 3 * MILLISECOND : 0,
                        (rank == 2 ? 2000 : 600) * MICROSECOND);
        assert_int_equal(count_right_matches(), EXPERT_CALLS);
        assert_near(fitted_offset(2), 3 * MILLISECOND, 10 * MICROSECOND);
        assert_int_equal(alignment.matching.comms.count, 1);
        assert_int_equal(alignment.matching.collectives.count, EXPERT_CALLS);
        clear();
    }
}

TEST(sibling_groups_of_mostly_all_to_alls_stay_apart)
{
    for (unsigned seed = 1; seed <= 20; seed++) {
        job = call_job_make(8, 8, PROFILED);
        for (int rank = 0; rank < 8; rank++)
            add_experts(rank, seed + 50 * (rank / 4), seed % 2 * 4, rank == 2 ? 3 * MILLISECOND : 0,
                        600 * MICROSECOND);
        assert_int_equal(count_right_matches(), 2 * EXPERT_CALLS);
        VEC_EACH (comm, alignment.matching.comms)
            assert_int_equal(comm->members.items[0].rank_index / 4,
                             VEC_LAST(comm->members).rank_index / 4);
        clear();
    }
}

TEST(the_time_of_day_comes_from_the_lowest_rank_whose_times_are_dates)
{
    const int64_t date = INT64_C(1700000000) * SECOND;
    const struct {
        int64_t offsets[2], expected;
    } cases[] = {{{date, date + SECOND}, date + SECOND},
                 {{0, date}, date + SECOND},
                 {{400 * 86400 * SECOND, 0}, UNKNOWN}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        job = call_job_make(2, 2, PROFILED);
        for (int rank = 0; rank < 2; rank++)
            add_series(rank, (struct timed_calls){1, .offset = cases[i].offsets[rank], .lost = NONE,
                                                  .is_numbered = true});
        alignment_make(&alignment, &job);
        int64_t time = alignment_wall_time(&alignment, cases[i].offsets[0] + SECOND);
        if (cases[i].expected == UNKNOWN)
            assert_true(time == UNKNOWN);
        else
            assert_near(time - cases[i].expected, 0, 10 * MICROSECOND);
        assert_true(alignment_wall_time(&alignment, UNKNOWN) == UNKNOWN);
        clear();
    }
}

RUN_TESTS(cmocka_unit_test(sizes_must_agree_only_where_the_operation_demands_it),
          cmocka_unit_test(a_collective_needs_a_call_from_every_member),
          cmocka_unit_test(calls_with_no_numbers_are_paired_by_time),
          cmocka_unit_test(a_profilers_numbers_are_dropped_if_the_times_contradict_them),
          cmocka_unit_test(the_recorders_numbers_are_believed),
          cmocka_unit_test(a_broadcast_is_paired_by_order_though_its_root_runs_ahead),
          cmocka_unit_test(unlisted_members_are_inferred_from_their_ends),
          cmocka_unit_test(ranks_that_share_no_group_are_tied_through_one_that_does),
          cmocka_unit_test(all_to_alls_with_loose_ends_are_matched_though_a_clock_is_off),
          cmocka_unit_test(sibling_groups_of_mostly_all_to_alls_stay_apart),
          cmocka_unit_test(the_time_of_day_comes_from_the_lowest_rank_whose_times_are_dates),
          cmocka_unit_test(a_collective_that_ends_before_a_member_enters_is_left_out))
