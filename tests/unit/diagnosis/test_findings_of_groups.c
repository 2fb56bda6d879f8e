/* The detectors of pipelines and transfers, each on jobs that it must report and on jobs that it
 * must not. */
#include "tests/unit/diagnosis/findings.h"

#define HOP MICROSECOND /* a send, which takes next to no time */

static void run_layers(struct step_job *sim, int rank, int layers)
{
    for (int layer = 0; layer < layers; layer++)
        step_job_kernel(sim, rank, MS);
}

/* GPipe. Ranks 0 and 1 are the first stage, and ranks 2 and 3 the second. A layer takes 1 ms each
 * way. So a step takes twice: both stages once, and the heavier for each further microbatch. */
static struct step_job *pipeline(int microbatches, const int *layers)
{
    struct step_job *sim = step_job_make(4);
    const int stages[] = {step_job_pair(sim, 0, 1), step_job_pair(sim, 2, 3)};
    for (int i = 0; i < 7; i++) {
        for (int pass = 0; pass < 4 * microbatches; pass++) {
            int from = pass % 2 + (pass < 2 * microbatches ? 0 : 2), to = from ^ 2;
            run_layers(sim, from, layers[from]);
            step_job_send(sim, from, to, HOP);
            run_layers(sim, to, layers[to]);
        }
        step_job_allreduce(sim, stages[0], HOP);
        step_job_allreduce(sim, stages[1], HOP);
        step_job_allreduce(sim, WORLD, HOP);
        step_job_end_step(sim);
    }
    return sim;
}

TEST(a_stage_with_more_work_is_no_ranks_fault)
{
    struct step_job *sim = pipeline(4, BY_RANK(4, 4, 8, 8));
    const struct finding *finding = expect_findings(sim, "pipeline_stage");
    assert_ranks(finding, 2, 3);
    assert_gain(sim, finding, 2 * (4 + 4 * 8) - 2 * (4 + 4 * 6));
    assert_ms(analysis_per_step(&sim->analysis, finding->cautious_gain),
              2 * (4 + 4 * 8) - 2 * (6 + 4 * 6));
    assert_true(finding->gain.low < finding->cautious_gain);
    assert_int_equal(finding->cause, CAUSE_WORKLOAD);
    assert_ms(finding->own, 2 * 4 * 8);
    assert_ms(finding->usual, 2 * 4 * 4);
    assert_close(finding->count, 2, 0);
    assert_ms(analysis_per_step(&sim->analysis, finding->bubble), 2 * 4);
    assert_int_equal(sim->analysis.verdict, VERDICT_BALANCED);
    assert_int_equal(sim->analysis.stragglers.count, 0);
    step_job_free(sim);
}

TEST(even_stages_idle_in_a_bubble)
{
    struct step_job *sim = pipeline(3, BY_RANK(6, 6, 6, 6));
    const struct finding *finding = expect_findings(sim, "pipeline_bubble");
    assert_int_equal(finding->ranks.count, 0);
    assert_gain(sim, finding, 2 * 6);
    assert_int_equal(finding->cause, CAUSE_SCHEDULE);
    assert_close(finding->count, 3, 0);
    assert_int_equal(sim->analysis.verdict, VERDICT_BALANCED);
    step_job_free(sim);
}

TEST(many_microbatches_leave_no_bubble_worth_naming)
{
    expect_none(pipeline(64, BY_RANK(1, 1, 1, 1)));
}

TEST(one_slow_rank_in_a_stage_is_named_and_its_stage_is_not)
{
    struct step_job *sim = pipeline(4, BY_RANK(4, 4, 4, 8));
    const struct finding *finding = expect_findings(sim, "slow_rank pipeline_bubble");
    assert_ranks(finding, 3);
    assert_gain(sim, finding, 2 * 4 * 4);
    step_job_free(sim);
}

/* Three pairs make the same all-reduce. It takes 1 ms, but for the second pair from step `first`.
 */
static struct step_job *with_link(int64_t transfer, int first)
{
    struct step_job *sim = step_job_make(6);
    for (int rank = 0; rank < 6; rank += 2)
        step_job_pair(sim, rank, rank + 1);
    for (int i = 0; i < 22; i++) {
        for (int pair = 1; pair <= 3; pair++)
            step_job_allreduce(sim, pair, pair == 2 && i >= first ? transfer : MS);
        step_job_steps(sim, 1, EVEN, BRIEF);
    }
    return sim;
}

TEST(a_group_with_far_longer_transfers_than_its_siblings_is_a_slow_link)
{
    struct step_job *sim = with_link(9 * MS, 0);
    const struct finding *finding = expect_findings(sim, "slow_link");
    assert_ranks(finding, 2, 3);
    assert_gain(sim, finding, 8);
    assert_int_equal(finding->cause, CAUSE_NETWORK);
    assert_null(finding->host);
    const struct links *links = &sim->analysis.findings.links;
    assert_int_equal(links->slow.count, 1);
    assert_int_equal(links->slow.items->transfer, 9 * links->slow.items->usual_transfer);
    assert_true(links_have_slow_group(links, links->slow.items->comm));
    assert_int_equal(sim->analysis.stragglers.count, 0);
    step_job_free(sim);
    expect_none(with_link(2 * MS, 0));
}

TEST(a_link_that_turns_slow_is_dated)
{
    struct step_job *sim = with_link(21 * MS, 14);
    const struct finding *finding = expect_findings(sim, "slow_link");
    assert_ranks(finding, 2, 3);
    assert_gain(sim, finding, 20 * 8 / 20.0);
    assert_int_equal(onset_step(sim, finding), 14);
    assert_ms(finding->gain_since_onset, 20);
    step_job_free(sim);
}

TEST(slow_groups_that_share_one_host_name_it)
{
    struct step_job *sim = step_job_make(8);
    const int pairs[][2] = {{0, 2}, {1, 4}, {3, 6}, {5, 7}};
    for (int rank = 0; rank < 8; rank++)
        sim->job.ranks.items[rank].host = xformat("node%d", rank / 2);
    for (int pair = 0; pair < 4; pair++)
        step_job_pair(sim, pairs[pair][0], pairs[pair][1]);
    for (int i = 0; i < STEPS; i++) {
        for (int pair = 0; pair < 4; pair++)
            step_job_allreduce(sim, 1 + pair, pair < 2 ? 11 * MS : MS);
        step_job_steps(sim, 1, EVEN, BRIEF);
    }
    const struct finding *finding = expect_findings(sim, "slow_link");
    assert_ranks(finding, 0, 1);
    assert_gain(sim, finding, 10);
    assert_non_null(finding->host);
    assert_string_equal(finding->host, "node0");
    step_job_free(sim);
}

TEST(long_transfers_that_nothing_overlaps_are_exposed)
{
    struct step_job *sim = data_parallel(EVEN, 30 * MS);
    const struct finding *finding = expect_findings(sim, "exposed_transfer");
    assert_int_equal(finding->ranks.count, 0);
    assert_gain(sim, finding, 30);
    assert_int_equal(finding->cause, CAUSE_NETWORK);
    assert_ms(finding->own, 30);
    assert_ms(finding->usual, 100);
    assert_int_equal(sim->analysis.verdict, VERDICT_TRANSFER);
    step_job_free(sim);
    expect_none(data_parallel(EVEN, 3 * MS / 2));
}

TEST(the_transfer_verdict_still_needs_a_fifth_of_the_time)
{
    struct step_job *sim = data_parallel(EVEN, 20 * MS);
    expect_findings(sim, "exposed_transfer");
    assert_int_equal(sim->analysis.verdict, VERDICT_BALANCED);
    step_job_free(sim);
}

TEST(transfers_that_compute_hides_are_no_finding)
{
    struct step_job *sim = step_job_make(4);
    for (int i = 0; i < STEPS; i++) {
        /* The all-reduce has a stream of its own. */
        step_job_allreduce(sim, WORLD, 60 * MS);
        for (int rank = 0; rank < 4; rank++)
            sim->ranks[rank].device -= 60 * MS;
        step_job_steps(sim, 1, EVEN, BRIEF);
    }
    expect_none(sim);
}

RUN_TESTS(cmocka_unit_test(a_stage_with_more_work_is_no_ranks_fault),
          cmocka_unit_test(even_stages_idle_in_a_bubble),
          cmocka_unit_test(many_microbatches_leave_no_bubble_worth_naming),
          cmocka_unit_test(one_slow_rank_in_a_stage_is_named_and_its_stage_is_not),
          cmocka_unit_test(a_group_with_far_longer_transfers_than_its_siblings_is_a_slow_link),
          cmocka_unit_test(a_link_that_turns_slow_is_dated),
          cmocka_unit_test(slow_groups_that_share_one_host_name_it),
          cmocka_unit_test(long_transfers_that_nothing_overlaps_are_exposed),
          cmocka_unit_test(the_transfer_verdict_still_needs_a_fifth_of_the_time),
          cmocka_unit_test(transfers_that_compute_hides_are_no_finding))
