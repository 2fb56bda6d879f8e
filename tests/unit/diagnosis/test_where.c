/* The line of code and the load on the host that a finding names, on stacks made in memory. */
#include "analysis/findings/locate.h"
#include "tests/unit/diagnosis/findings.h"
#include "trace/code_owner.h"

#define SITE "/env/lib/python3.11/site-packages/"
#define PYTHON "/env/lib/python3.11/"
#define MAIN "/job/train.py:90 <module>;"
#define LAUNCHING MAIN "/job/train.py:20 main;" SITE "torch/_tensor.py:5 backward"
#define LOGGING                                                                                    \
    MAIN "/job/train.py:25 main;/job/log.py:7 report;" PYTHON "logging/__init__.py:9 info"
#define IN_MODEL MAIN SITE "torch/nn/modules/linear.py:4 forward"
#define IN_LOADER MAIN "/job/train.py:18 main;" SITE "torch/utils/data/dataloader.py:7 __next__"
#define FORKED IN_LOADER ";" PYTHON "multiprocessing/process.py:3 _bootstrap;"
#define FETCH SITE "torch/utils/data/_utils/worker.py:2 _worker_loop;"
#define FETCHING                                                                                   \
    FORKED FETCH SITE "torch/utils/data/_utils/fetch.py:5 fetch;/job/data.py:12 __getitem__"
#define PERIOD (50 * MS)
#define LONG_RUN 42

/* "file:line function;...", outermost first. */
static uint32_t stack_of(struct stacks *stacks, const char *text)
{
    char *copy = xstrdup(text), *rest = copy;
    uint32_t frame = NO_FRAME;
    for (char *part; (part = strsep(&rest, ";"));) {
        char *file = strsep(&part, ":"), *function;
        int line = (int)strtol(part, &function, 10);
        frame = stacks_add_frame(stacks, frame,
                                 (struct location){text_of(file), text_of(function + 1), line});
    }
    free(copy);
    return frame;
}

/* Samples the rank's next `length` of time, on a grid that all its threads share. */
static void sample(struct step_job *sim, int rank, int64_t length, const char *stack,
                   unsigned flags)
{
    struct stacks *stacks = &sim->job.ranks.items[rank].stacks;
    int64_t start = sim->ranks[rank].host;
    for (int64_t time = start - start % PERIOD + PERIOD; time < start + length; time += PERIOD)
        VEC_PUSH(stacks->samples, (struct stack_sample){time - PERIOD, time,
                                                        stack_of(stacks, stack), .flags = flags});
    stacks_finish(stacks);
}

static void spend(struct step_job *sim, int rank, int64_t length, const char *stack)
{
    sample(sim, rank, length, stack, STACK_IS_MAIN);
    step_job_host(sim, rank, strstr(stack, "dataloader") ? TOTAL_INPUT : TOTAL_SPAN, "span",
                  length);
}

/* The hosts wait for their GPUs in a line of their own. */
static void finish_step(struct step_job *sim)
{
    for (int rank = 0; rank < sim->job.world_size; rank++)
        step_job_kernel(sim, rank, 101 * MS);
    step_job_allreduce(sim, WORLD, BRIEF);
    for (int rank = 0; rank < sim->job.world_size; rank++)
        sample(sim, rank, sim->ranks[rank].device - sim->ranks[rank].host,
               MAIN "/job/train.py:30 main", STACK_IS_MAIN);
    step_job_end_step(sim);
}

static struct step_job *with_rank_2_in(const char *stack, int steps, int64_t length)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < steps; step++) {
        spend(sim, 2, length, stack);
        finish_step(sim);
    }
    return sim;
}

/* Frees the job. */
static void expect_place(struct step_job *sim, const struct finding *finding, const char *expected)
{
    const struct where *where = &finding_site(finding, 0)->where;
    assert_int_equal(where->outcome, WHERE_FOUND);
    struct location at = stacks_location(&where->tree.stacks, where->frame);
    struct text call =
        where->call ? stacks_location(&where->tree.stacks, where->call).function : text_of("-");
    char *found = xformat("%.*s:%d %.*s %.*s", (int)at.file.length, at.file.bytes, at.line,
                          (int)at.function.length, at.function.bytes, (int)call.length, call.bytes);
    assert_string_equal(found, expected);
    free(found);
    step_job_free(sim);
}

static const struct finding *finding_of(struct step_job *sim, enum finding_kind kind)
{
    const struct finding *finding = findings_first(&step_job_analyse(sim)->findings.list, kind);
    assert_non_null(finding);
    return finding;
}

TEST(the_innermost_line_of_the_user_is_named_with_the_call_beneath_it)
{
    struct step_job *sim =
        with_rank_2_in(LOGGING ";" PYTHON "logging/__init__.py:3 flush", STEPS, 300 * MS);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_ms(finding->sites.items->where.tally.time[SIDE_OWN], 300);
    assert_ms(finding->sites.items->where.tally.time[SIDE_USUAL], 0);
    expect_place(sim, finding, "/job/log.py:7 report info");
}

TEST(a_line_that_all_ranks_spend_longer_in_is_not_named)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        for (int rank = 0; rank < 4; rank++)
            spend(sim, rank, 500 * MS, LAUNCHING);
        spend(sim, 2, 200 * MS, LOGGING);
        finish_step(sim);
    }
    expect_place(sim, finding_of(sim, FINDING_SLOW_RANK), "/job/log.py:7 report info");
}

TEST(code_that_is_slower_all_over_has_no_line)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        for (int rank = 0; rank < 4; rank++) {
            spend(sim, rank, (rank == 2 ? 600 : 300) * MS, LAUNCHING);
            spend(sim, rank, (rank == 2 ? 200 : 100) * MS, LOGGING);
        }
        finish_step(sim);
    }
    assert_int_equal(finding_of(sim, FINDING_SLOW_RANK)->sites.items->where.outcome, WHERE_SPREAD);
    step_job_free(sim);
}

TEST(two_samples_name_no_line)
{
    struct step_job *sim = with_rank_2_in(LOGGING, 6, 25 * MS);
    const struct where *where = &expect_findings(sim, "slow_rank")->sites.items->where;
    assert_in_range(where->tree.all.samples[SIDE_OWN], 1, 2);
    assert_int_equal(where->outcome, WHERE_FEW_SAMPLES);
    step_job_free(sim);
}

TEST(peers_without_stacks_prove_nothing)
{
    struct step_job *sim = with_rank_2_in(LOGGING, STEPS, 300 * MS);
    VEC_EACH (summary, sim->job.ranks)
        summary->stacks.samples.count *= summary->rank == 2;
    assert_int_equal(expect_findings(sim, "slow_rank")->sites.items->where.outcome,
                     WHERE_NOT_SOUGHT);
    step_job_free(sim);
}

TEST(a_loop_over_many_lines_is_named_as_its_function)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < STEPS; step++) {
        for (int line = 1; line <= 6; line++) {
            char *stack = xformat(MAIN "/job/train.py:25 main;/job/text.py:%d count", line);
            spend(sim, 2, (line == 4 ? 2 : 1) * PERIOD, stack);
            free(stack);
        }
        finish_step(sim);
    }
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_true(finding->sites.items->where.is_whole_function);
    expect_place(sim, finding, "/job/text.py:4 count -");
}

TEST(beneath_a_frameworks_loop_the_call_that_differs_is_named)
{
#define FIT MAIN SITE "lightning/trainer.py:1 fit;" SITE "lightning/loop.py:2 run;"
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        for (int rank = 0; rank < 4; rank++)
            spend(sim, rank, 100 * MS, FIT SITE "torch/_tensor.py:5 backward");
        spend(sim, 2, 300 * MS, FIT SITE "wandb/run.py:8 _wrapper;" SITE "wandb/run.py:4 log");
        finish_step(sim);
    }
    expect_place(sim, finding_of(sim, FINDING_SLOW_RANK), "/job/train.py:90 <module> log");
}

TEST(a_pause_in_torch_save_is_a_checkpoint_whatever_its_name)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        if (step % 10 == 5)
            spend(sim, 0, 600 * MS,
                  MAIN "/job/train.py:212 dump;/lib/_ddptrace_torch.py:1 timed;" SITE
                       "torch/serialization.py:9 save");
        finish_step(sim);
    }
    const struct finding *finding = expect_findings(sim, "stall");
    assert_int_equal(finding->cause, CAUSE_CHECKPOINT);
    expect_place(sim, finding, "/job/train.py:212 dump save");
}

TEST(a_stall_of_all_ranks_is_compared_with_the_other_steps)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        for (int rank = 0; step % 10 == 5 && rank < 4; rank++)
            spend(sim, rank, 600 * MS, LOGGING);
        finish_step(sim);
    }
    expect_place(sim, expect_findings(sim, "stall"), "/job/log.py:7 report info");
}

TEST(ranks_that_are_late_by_turns_have_their_line_too)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        spend(sim, step % 4, 200 * MS, LOGGING);
        finish_step(sim);
    }
    expect_place(sim, expect_findings(sim, "jitter"), "/job/log.py:7 report info");
}

TEST(a_rank_that_waits_for_its_workers_is_slow_where_they_are)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < STEPS; step++) {
        sample(sim, 2, 300 * MS,
               FORKED FETCH "/job/data.py:12 __getitem__;" SITE "PIL/Image.py:4 open",
               STACK_IS_MAIN | STACK_OF_WORKER);
        /* An idle one stands in the user's code too, since it was forked there. */
        for (int idle = 0; idle < 7; idle++)
            sample(sim, 2, 400 * MS, FORKED FETCH PYTHON "multiprocessing/queues.py:2 get",
                   STACK_IS_MAIN | STACK_OF_WORKER);
        sample(sim, 2, 400 * MS, FORKED SITE "wandb/service.py:3 serve",
               STACK_IS_MAIN | STACK_OF_WORKER);
        spend(sim, 2, 300 * MS, IN_LOADER);
        finish_step(sim);
    }
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_int_equal(finding->sites.items->where.thread, IN_WORKER);
    expect_place(sim, finding, "/job/data.py:12 __getitem__ open");
}

/* Rank 2 waits for its loader, whose worker never idles. */
static struct step_job *with_peers_workers_in(const char *stack)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < STEPS; step++) {
        for (int rank = 0; rank < 4; rank++)
            sample(sim, rank, 400 * MS, rank == 2 ? FETCHING : stack,
                   STACK_IS_MAIN | STACK_OF_WORKER);
        spend(sim, 2, 300 * MS, IN_LOADER);
        finish_step(sim);
    }
    return sim;
}

TEST(no_rank_is_blamed_where_all_loaders_are_at_their_limit)
{
    struct step_job *sim = with_peers_workers_in(FETCHING);
    const struct finding *finding = expect_findings(sim, "input");
    assert_int_equal(sim->analysis.stragglers.count, 0);
    expect_place(sim, finding, "/job/data.py:12 __getitem__ -");

    sim = with_peers_workers_in(FORKED FETCH PYTHON "multiprocessing/queues.py:2 get");
    expect_place(sim, expect_findings(sim, "slow_rank"), "/job/data.py:12 __getitem__ -");
}

TEST(a_worker_is_slow_in_the_line_that_is_all_its_peers_do_too)
{
    struct step_job *sim =
        with_peers_workers_in(FORKED FETCH PYTHON "multiprocessing/queues.py:2 get");
    sim->ranks[0].host = sim->job.ranks.items->steps.items[5].start;
    sample(sim, 0, 4 * PERIOD, FETCHING, STACK_IS_MAIN | STACK_OF_WORKER);
    expect_place(sim, expect_findings(sim, "slow_rank"), "/job/data.py:12 __getitem__ -");
}

TEST(the_thread_that_holds_the_gil_is_named_for_the_one_that_waits)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < STEPS; step++) {
        sample(sim, 2, 300 * MS, PYTHON "threading.py:1 run;/job/stats.py:3 spin", STACK_HOLDS_GIL);
        sample(sim, 2, 300 * MS, PYTHON "threading.py:1 run;/job/stats.py:9 sleeps", 0);
        spend(sim, 2, 300 * MS, LAUNCHING);
        finish_step(sim);
    }
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_int_equal(finding->sites.items->where.thread, IN_OTHER_THREAD);
    expect_place(sim, finding, "/job/stats.py:3 spin -");
}

TEST(a_wait_for_the_gpu_that_is_not_recorded_hides_no_line)
{
    struct step_job *sim = with_rank_2_in(LOGGING, STEPS, 300 * MS);
    const struct step_table *table = &step_job_analyse(sim)->table;
    struct time_side sides[BOTH_SIDES] = {0};
    VEC_EACH (summary, sim->job.ranks) {
        summary->activity.device_waits.count = 0;
        side_add(&sides[summary->rank != 2], &sim->job, table, summary->rank, &table->judged);
    }
    struct site site = site_examine(sides, CAUSE_HOST, 300 * MS);
    assert_ms(tally_excess(&site.where.tree.all), 0);
    expect_place(sim, &(struct finding){.sites = {&site, .count = 1}}, "/job/log.py:7 report info");
    where_free(&site.where);
    side_free(&sides[SIDE_OWN]);
    side_free(&sides[SIDE_USUAL]);
}

/* Only the first 10 steps have kernel times. The ranks with a bit in `pausing` pause in 3 others.
 */
static struct step_job *with_unsampled_pauses(int size, unsigned pausing, const char *stack)
{
    struct step_job *sim = step_job_make(size);
    for (int step = 0; step < 70; step++) {
        for (int rank = 0; rank < size; rank++) {
            if (step == 10)
                intervals_add(&sim->job.ranks.items[rank].unsampled, sim->ranks[rank].host,
                              MAX_TIME);
            if (step % 20 == 0 && step && pausing >> rank & 1)
                spend(sim, rank, SECOND, stack);
        }
        finish_step(sim);
    }
    sim->job.provides |= HAS_JOB_START | HAS_JOB_END;
    VEC_EACH (summary, sim->job.ranks)
        summary->activity.device_waits.count = 0;
    return sim;
}

TEST(a_pause_in_steps_that_were_not_sampled_is_found_by_its_stacks)
{
    for (int size = 2; size <= 4; size += 2) {
        struct step_job *sim = with_unsampled_pauses(size, 1 << 1, LOGGING);
        const struct finding *finding = expect_findings(sim, "stall");
        assert_ranks(finding, 1);
        assert_int_equal(finding->cause, CAUSE_HOST);
        assert_close((double)analysis_per_step(&sim->analysis, finding->gain.value) / MS, 50, 1);
        expect_place(sim, finding, "/job/log.py:7 report info");
    }
}

TEST(such_a_pause_of_all_ranks_names_none)
{
    struct step_job *sim = with_unsampled_pauses(4, 15, LOGGING);
    const struct finding *finding = expect_findings(sim, "stall");
    assert_int_equal(finding->ranks.count, 0);
    expect_place(sim, finding, "/job/log.py:7 report info");
}

TEST(ranks_that_wait_where_they_always_do_are_not_blamed_for_such_a_pause)
{
    struct step_job *sim = with_unsampled_pauses(4, 1, LOGGING);
    sim->job.ranks.items->stacks.samples.count = 0;
    expect_findings(sim, "");
    assert_int_equal(sim->analysis.reason, REASON_UNJUDGED_STEPS);
    step_job_free(sim);
}

TEST(a_slow_gpu_is_blamed_on_no_line)
{
    struct step_job *sim = step_job_make(4);
    for (int step = 0; step < LONG_RUN; step++) {
        sample(sim, 2, 300 * MS, LAUNCHING, STACK_IS_MAIN);
        step_job_kernel(sim, 2, 300 * MS);
        finish_step(sim);
    }
    assert_int_equal(expect_findings(sim, "slow_rank")->sites.items->where.outcome,
                     WHERE_NOT_SOUGHT);
    step_job_free(sim);
}

/* Makes a counter of the rank rise by that much in each millisecond. */
static void count_on_host(struct step_job *sim, int rank, enum host_counter counter, double rate)
{
    struct rank_summary *summary = &sim->job.ranks.items[rank];
    if (summary->host_readings.count == 0)
        for (int64_t time = 0; time < summary->window.end + SECOND; time += 200 * MS)
            VEC_PUSH(summary->host_readings, (struct host_reading){.time = time});
    VEC_EACH (reading, summary->host_readings)
        reading->values[counter] = (int64_t)(rate * (double)reading->time / MS);
}

/* Rank 2 is late for three quarters of each step. */
static struct step_job *with_counter(const char *stack, enum host_counter counter, double own,
                                     double peers)
{
    struct step_job *sim = with_rank_2_in(stack, STEPS, 300 * MS);
    for (int rank = 0; rank < 4; rank++) {
        count_on_host(sim, rank, HOST_RUNNING, 200);
        count_on_host(sim, rank, counter, rank == 2 ? own : peers);
    }
    return sim;
}

TEST(a_rank_that_waits_for_a_core_is_not_slow_in_its_code)
{
    struct step_job *sim = with_counter(IN_MODEL, HOST_RUN_DELAY, 700, 10);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_int_equal(finding->cause, CAUSE_CPU_CONTENTION);
    assert_int_equal(finding->sites.items->where.outcome, WHERE_NOT_SOUGHT);
    assert_close(finding->sites.items->host.loads[LOAD_RUN_QUEUE].value[SIDE_OWN] / MS, 281, 1);
    step_job_free(sim);
}

TEST(code_that_only_that_rank_runs_is_named_on_a_busy_machine_too)
{
    struct step_job *sim = with_counter(LOGGING, HOST_RUN_DELAY, 700, 10);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_int_equal(finding->cause, CAUSE_HOST);
    assert_int_equal(host_load_cause(&finding->sites.items->host), LOAD_RUN_QUEUE);
    expect_place(sim, finding, "/job/log.py:7 report info");
}

TEST(a_cgroups_limit_is_told_from_a_busy_neighbour)
{
    struct step_job *sim = with_counter(IN_MODEL, HOST_RUN_DELAY, 700, 10);
    count_on_host(sim, 2, HOST_THROTTLED, 700);
    assert_int_equal(expect_findings(sim, "slow_rank")->cause, CAUSE_THROTTLING);
    step_job_free(sim);
}

TEST(more_work_on_cores_that_all_share_is_no_contention)
{
    struct step_job *sim = with_counter(LOGGING, HOST_RUN_DELAY, 500, 50);
    for (int rank = 0; rank < 4; rank++)
        count_on_host(sim, rank, HOST_RUNNING, rank == 2 ? 500 : 50);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_int_equal(finding->sites.items->host.loads[LOAD_RUN_QUEUE].judgement, LOAD_OPEN);
    expect_place(sim, finding, "/job/log.py:7 report info");
}

TEST(a_wait_for_the_disk_keeps_its_line)
{
    struct step_job *sim = with_counter(LOGGING, HOST_IO_WAIT, 700, 0);
    const struct finding *finding = expect_findings(sim, "slow_rank");
    assert_int_equal(host_load_cause(&finding->sites.items->host), LOAD_IO);
    expect_place(sim, finding, "/job/log.py:7 report info");

    sim = with_counter(LOGGING, HOST_IO_WAIT, 700, 0);
    count_on_host(sim, 2, HOST_MAJOR_FAULTS, 1);
    assert_int_equal(host_load_cause(&expect_findings(sim, "slow_rank")->sites.items->host),
                     LOAD_PAGING);
    step_job_free(sim);
}

TEST(only_what_was_recorded_is_ruled_out)
{
    struct step_job *sim = with_counter(LOGGING, HOST_THROTTLED, -1, -1);
    const struct load *loads = expect_findings(sim, "slow_rank")->sites.items->host.loads;
    assert_int_equal(loads[LOAD_THROTTLING].judgement, LOAD_OPEN);
    assert_true(isnan(loads[LOAD_THROTTLING].value[SIDE_OWN]));
    for (enum host_load_kind kind = LOAD_RUN_QUEUE; kind < HOST_LOAD_COUNT; kind++)
        assert_int_equal(loads[kind].judgement, LOAD_RULED_OUT);
    step_job_free(sim);
}

TEST(the_network_is_looked_at_for_slow_transfers)
{
    struct step_job *sim = data_parallel(EVEN, 100 * MS);
    for (int rank = 0; rank < 4; rank++) {
        count_on_host(sim, rank, HOST_TCP_SEGMENTS, 100);
        count_on_host(sim, rank, HOST_TCP_RETRANSMITS, rank == 3 ? 2 : 0);
    }
    const struct network_load *network =
        &expect_findings(sim, "exposed_transfer")->sites.items->network;
    assert_int_equal(network->retransmitter->rank, 3);
    assert_close(network->retransmitted, 0.02, 1e-6);
    assert_close(network->link_errors, 0, 0);
    step_job_free(sim);
}

TEST(a_path_tells_whose_code_it_is)
{
    static const struct {
        const char *file, *library;
        enum code_owner owner;
    } cases[] = {
        {"/home/a/train.py", "", OWNER_USER},
        {"/home/a/python3-notes/torch/model.py", "", OWNER_USER},
        {"megatron/training.py", "", OWNER_USER},
        {"torch_train.py", "", OWNER_USER},
        {"<string>", "", OWNER_USER},
        {SITE "torch/nn/modules/module.py", "torch", OWNER_RUNTIME},
        {SITE "torchvision/io.py", "torchvision", OWNER_PACKAGE},
        {"/usr/local/lib/python3.12/dist-packages/six.py", "six", OWNER_PACKAGE},
        {"/usr/lib64/python3.9/json/encoder.py", "json", OWNER_RUNTIME},
        {"<frozen importlib._bootstrap>", "importlib", OWNER_RUNTIME},
        {"/tmp/torchinductor_a/xy/abc.py", "torch", OWNER_RUNTIME},
        {"/usr/lib/x86_64-linux-gnu/libmpi.so.40", "libmpi", OWNER_RUNTIME},
        {"torch/serialization.py", "torch", OWNER_RUNTIME},
        {"threading.py", "threading", OWNER_RUNTIME},
        {"transformers/trainer.py", "transformers", OWNER_PACKAGE},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(code_owner_of(text_of(cases[i].file)), cases[i].owner);
        assert_true(text_is(code_owner_library(text_of(cases[i].file)), cases[i].library));
    }
}

RUN_TESTS(cmocka_unit_test(the_innermost_line_of_the_user_is_named_with_the_call_beneath_it),
          cmocka_unit_test(a_line_that_all_ranks_spend_longer_in_is_not_named),
          cmocka_unit_test(code_that_is_slower_all_over_has_no_line),
          cmocka_unit_test(two_samples_name_no_line),
          cmocka_unit_test(peers_without_stacks_prove_nothing),
          cmocka_unit_test(a_loop_over_many_lines_is_named_as_its_function),
          cmocka_unit_test(beneath_a_frameworks_loop_the_call_that_differs_is_named),
          cmocka_unit_test(a_pause_in_torch_save_is_a_checkpoint_whatever_its_name),
          cmocka_unit_test(a_stall_of_all_ranks_is_compared_with_the_other_steps),
          cmocka_unit_test(ranks_that_are_late_by_turns_have_their_line_too),
          cmocka_unit_test(a_rank_that_waits_for_its_workers_is_slow_where_they_are),
          cmocka_unit_test(no_rank_is_blamed_where_all_loaders_are_at_their_limit),
          cmocka_unit_test(a_worker_is_slow_in_the_line_that_is_all_its_peers_do_too),
          cmocka_unit_test(the_thread_that_holds_the_gil_is_named_for_the_one_that_waits),
          cmocka_unit_test(a_wait_for_the_gpu_that_is_not_recorded_hides_no_line),
          cmocka_unit_test(a_pause_in_steps_that_were_not_sampled_is_found_by_its_stacks),
          cmocka_unit_test(such_a_pause_of_all_ranks_names_none),
          cmocka_unit_test(ranks_that_wait_where_they_always_do_are_not_blamed_for_such_a_pause),
          cmocka_unit_test(a_slow_gpu_is_blamed_on_no_line),
          cmocka_unit_test(a_rank_that_waits_for_a_core_is_not_slow_in_its_code),
          cmocka_unit_test(code_that_only_that_rank_runs_is_named_on_a_busy_machine_too),
          cmocka_unit_test(a_cgroups_limit_is_told_from_a_busy_neighbour),
          cmocka_unit_test(more_work_on_cores_that_all_share_is_no_contention),
          cmocka_unit_test(a_wait_for_the_disk_keeps_its_line),
          cmocka_unit_test(only_what_was_recorded_is_ruled_out),
          cmocka_unit_test(the_network_is_looked_at_for_slow_transfers),
          cmocka_unit_test(a_path_tells_whose_code_it_is))
