/* The dependency graph, what-ifs, and the two laws of the replay. */
#include <math.h>

#include "analysis/replay/replay.h"
#include "tests/unit/step_job.h"

#define RANDOM_JOBS 60
#define JUDGED 10 /* of 12 steps */

static int64_t time_after_run(struct graph *graph, node_id node)
{
    graph_run(graph);
    return graph->nodes.items[node].time;
}

/* In nanoseconds, and in units too long for a packed duration. */
TEST(a_node_waits_for_its_latest_edge)
{
    for (int64_t unit = 1; unit <= SECOND; unit *= SECOND) {
        struct graph graph = {0};
        node_id join = graph_add_node(&graph, 135 * unit, 5 * unit),
                start = graph_add_node(&graph, 100 * unit, 0);
        node_id slow = graph_add_node(&graph, 130 * unit, 30 * unit),
                fast = graph_add_node(&graph, 120 * unit, 18 * unit);
        graph_add_edge(&graph, start, slow, 0);
        duration_id delay = graph_add_edge(&graph, start, fast, 2 * unit);
        graph_add_edge(&graph, slow, join, 0);
        graph_add_edge(&graph, fast, join, 0);
        graph_order(&graph);
        size_t long_durations = graph.long_durations.count;
        graph_change(&graph, length_of(slow), 10 * unit);
        assert_int_equal(time_after_run(&graph, join), 125 * unit);
        graph_change(&graph, delay, -3 * unit);
        assert_int_equal(time_after_run(&graph, join), 120 * unit);
        graph_undo(&graph, 1);
        assert_int_equal(time_after_run(&graph, join), 125 * unit);
        graph_undo(&graph, 0);
        assert_int_equal(time_after_run(&graph, join), 135 * unit);
        assert_int_equal(graph.long_durations.count, long_durations);
        graph_free(&graph);
    }
}

TEST(a_cycle_loses_an_edge)
{
    struct graph graph = {0};
    node_id a = graph_add_node(&graph, 10, 0), b = graph_add_node(&graph, 20, 0);
    graph_add_edge(&graph, a, b, 10);
    graph_add_edge(&graph, b, a, -10);
    graph_order(&graph);
    assert_int_equal(time_after_run(&graph, a), 10);
    assert_int_equal(time_after_run(&graph, b), 20);
    graph_free(&graph);
}

static struct step_job *data_parallel(const int *kernel_ms)
{
    struct step_job *sim = step_job_make(5);
    step_job_steps(sim, 12, kernel_ms, MS);
    step_job_analyse(sim);
    return sim;
}

/* `ranks` has a bit for each rank. Free the edits. */
static struct what_if like_peers(unsigned ranks)
{
    struct what_if what_if = {.change = CHANGE_LIKE_PEERS};
    for (int rank = 0; rank < JOB_MAX_RANKS; rank++)
        if (ranks >> rank & 1)
            VEC_PUSH(what_if.edits, (struct edit){rank, .scope = PEERS_IN_STAGE});
    return what_if;
}

/* The edited ranks are the named ones. The result is valid until the next call. */
static const struct named_ranks *named_in(const struct what_if *what_if)
{
    static bool is_named[JOB_MAX_RANKS];
    static const struct named_ranks named = {{is_named, is_named}};
    memset(is_named, 0, sizeof is_named);
    VEC_EACH (edit, what_if->edits)
        is_named[edit->rank_index] = true;
    return &named;
}

static int64_t gain_per_step(struct replay *replay, unsigned ranks)
{
    struct what_if what_if = like_peers(ranks);
    struct prediction prediction;
    replay_predict(replay, named_in(&what_if), &(const struct what_if *){&what_if}, 1, &prediction);
    free(prediction.by_step);
    VEC_FREE(what_if.edits);
    return llround(prediction.gain / JUDGED);
}

TEST(the_gain_ends_where_the_next_slowest_rank_begins)
{
    struct step_job *sim = data_parallel(BY_RANK(10, 18, 10, 13, 10));
    struct replay replay;
    replay_init(&replay, &sim->set);
    assert_int_equal(gain_per_step(&replay, 0), 0);
    assert_int_equal(gain_per_step(&replay, 1 << 1), 5 * MS);
    assert_int_equal(gain_per_step(&replay, 1 << 3), 0);
    assert_int_equal(gain_per_step(&replay, 1 << 1 | 1 << 3), 8 * MS);
    /* Earlier questions leave no trace. */
    assert_int_equal(gain_per_step(&replay, 1 << 1), 5 * MS);
    assert_int_equal(gain_per_step(&replay, 1 << 1), 5 * MS);
    replay_free(&replay);
    step_job_free(sim);
}

TEST(each_edit_is_sized_as_if_its_rank_were_the_only_fault)
{
    struct step_job *sim = data_parallel(BY_RANK(10, 18, 10, 13, 10));
    struct replay replay;
    replay_init(&replay, &sim->set);
    struct what_if what_if = like_peers(1 << 0 | 1 << 1 | 1 << 2 | 1 << 3);
    double by_edit[4];
    struct prediction all = replay_predict_by_edit(&replay, named_in(&what_if), &what_if, by_edit);
    assert_int_equal(llround(all.gain), JUDGED * 8 * MS);
    free(all.by_step);
    const int64_t expected[] = {0, JUDGED * 8 * MS, 0, JUDGED * 3 * MS};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(llround(by_edit[i]), expected[i]);
    VEC_FREE(what_if.edits);
    replay_free(&replay);
    step_job_free(sim);
}

TEST(an_edit_shortens_the_hosts_time_too)
{
    struct step_job *sim = step_job_make(3);
    for (int i = 0; i < 12; i++) {
        for (int rank = 0; rank < 3; rank++)
            step_job_load(sim, rank, rank == 2 ? 7 * MS : MS);
        step_job_steps(sim, 1, BY_RANK(10, 10, 10), MS);
    }
    step_job_analyse(sim);
    struct replay replay;
    replay_init(&replay, &sim->set);
    double error = 1;
    int64_t *hosts = replay_as_measured(&replay, &error);
    assert_true(error == 0);
    assert_near(hosts[step_set_index(&sim->set, 0, 5)], MS, 2 * LAUNCH);
    assert_near(hosts[step_set_index(&sim->set, 2, 5)], 7 * MS, 2 * LAUNCH);
    assert_near(gain_per_step(&replay, 1 << 2), 6 * MS, LATENCY);
    free(hosts);
    replay_free(&replay);
    step_job_free(sim);
}

static int pick(unsigned *seed, int low, int high)
{
    return low + rand_r(seed) % (high - low + 1);
}

/* Loaders, kernels, collectives in two kinds of group, and sends, in random order and sizes. */
static struct step_job *random_job(unsigned seed)
{
    int size = pick(&seed, 2, JOB_MAX_RANKS);
    struct step_job *sim = step_job_make(size);
    int pair = step_job_pair(sim, 0, size - 1);
    for (int steps = pick(&seed, 4, 12); steps; steps--) {
        for (int actions = pick(&seed, 5, 40); actions; actions--) {
            int action = pick(&seed, 0, 9), rank = pick(&seed, 0, size - 1);
            int64_t duration = pick(&seed, 20, 5000) * MICROSECOND;
            if (action == 0)
                step_job_load(sim, rank, duration);
            else if (action == 1)
                step_job_allreduce(sim, rank % 2 ? pair : WORLD, duration);
            else if (action == 2)
                step_job_send(sim, rank, (rank + 1) % size, duration);
            else
                step_job_kernel(sim, rank, duration);
        }
        step_job_allreduce(sim, WORLD, MS);
        for (int rank = 0; rank < size; rank++)
            step_job_kernel(sim, rank, pick(&seed, 20, 5000) * MICROSECOND);
        step_job_end_step(sim);
    }
    step_job_analyse(sim);
    return sim;
}

struct check {
    struct what_if what_if;
    size_t nodes, moved; /* how many were checked, and came earlier with all edits */
};

static struct node *copy_nodes(const struct graph *graph)
{
    size_t size = graph->nodes.count * sizeof(struct node);
    return memcpy(xmalloc(size), graph->nodes.items, size);
}

static void check_laws(void *context, struct replay_window *window)
{
    struct check *check = context;
    struct graph *graph = &window->graph;
    struct node *measured = copy_nodes(graph);
    what_if_apply(&check->what_if, named_in(&check->what_if), window);
    VEC_EACH (edit, check->what_if.edits) {
        struct node *before = copy_nodes(graph);
        window_edit_rank(window, edit->rank_index);
        graph_run(graph);
        for (size_t i = 0; i < graph->nodes.count; i++)
            assert_true(graph->nodes.items[i].time <= before[i].time);
        free(before);
    }
    for (size_t i = 0; i < graph->nodes.count; i++)
        check->moved += graph->nodes.items[i].time < measured[i].time;
    check->nodes += graph->nodes.count;
    window_undo(window);
    graph_run(graph);
    assert_memory_equal(graph->nodes.items, measured, graph->nodes.count * sizeof *measured);
    free(measured);
}

static struct check check_random_jobs(bool with_edits)
{
    struct check check = {0};
    for (unsigned job = 0; job < RANDOM_JOBS; job++) {
        struct step_job *sim = random_job(job);
        unsigned seed = job,
                 ranks = with_edits ? pick(&seed, 1, (1 << sim->job.world_size) - 2) : 0;
        check.what_if = like_peers(ranks);
        window_vec windows = replay_windows_plan(&sim->set);
        replay_windows_visit(&windows, check_laws, &check);
        replay_windows_free(&windows);
        VEC_FREE(check.what_if.edits);
        step_job_free(sim);
    }
    return check;
}

TEST(with_no_edit_the_replay_gives_back_the_measured_times)
{
    struct check check = check_random_jobs(false);
    assert_true(check.nodes > 20000);
    assert_int_equal(check.moved, 0);
}

TEST(shortening_never_makes_anything_end_later)
{
    struct check check = check_random_jobs(true);
    assert_true(check.moved > check.nodes / 2);
}

RUN_TESTS(cmocka_unit_test(a_node_waits_for_its_latest_edge),
          cmocka_unit_test(a_cycle_loses_an_edge),
          cmocka_unit_test(the_gain_ends_where_the_next_slowest_rank_begins),
          cmocka_unit_test(each_edit_is_sized_as_if_its_rank_were_the_only_fault),
          cmocka_unit_test(an_edit_shortens_the_hosts_time_too),
          cmocka_unit_test(with_no_edit_the_replay_gives_back_the_measured_times),
          cmocka_unit_test(shortening_never_makes_anything_end_later))
