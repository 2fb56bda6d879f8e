#include "collector/config/placement.h"
#include "tests/unit/unit.h"

#define ENVIRONMENT(...) ((char *const[]){__VA_ARGS__, NULL})

TEST(srun_gives_the_first_host_of_its_list)
{
    struct placement placement =
        placement_find(ENVIRONMENT("SLURM_PROCID=9", "SLURM_STEP_NUM_TASKS=16", "SLURM_LOCALID=1",
                                   "SLURM_STEP_NODELIST=gpu[03-07,11]-ib,cpu1"));
    assert_int_equal(placement.rank, 9);
    assert_int_equal(placement.local_rank, 1);
    assert_string_equal(placement.first_host, "gpu03-ib");
    assert_false(placement.one_host);
}

TEST(a_batch_script_is_no_rank)
{
    assert_int_equal(placement_find(ENVIRONMENT("SLURM_PROCID=0", "SLURM_NTASKS=8")).world_size, 1);
}

TEST(the_innermost_launcher_counts)
{
    char *const *nested =
        ENVIRONMENT("SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS=2", "OMPI_COMM_WORLD_RANK=5",
                    "OMPI_COMM_WORLD_SIZE=8", "TORCHELASTIC_RUN_ID=x", "RANK=20", "WORLD_SIZE=32");
    assert_int_equal(placement_find(nested).rank, 20);
    assert_int_equal(placement_find(nested).world_size, 32);
    assert_int_equal(placement_find(ENVIRONMENT("SLURM_PROCID=1", "SLURM_STEP_NUM_TASKS=2",
                                                "OMPI_COMM_WORLD_RANK=5", "OMPI_COMM_WORLD_SIZE=8"))
                         .rank,
                     5);
}

static struct job_key key_under_srun(char *step, char *port, int world_size)
{
    return job_key_find(
        ENVIRONMENT("SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=2", "SLURM_JOB_ID=7", step, port),
        world_size, 20001);
}

TEST(the_job_is_that_of_the_launcher_which_started_all_ranks)
{
    struct job_key key = key_under_srun("SLURM_STEP_ID=0", "MASTER_PORT=1", 2);
    assert_true(key.unique);
    assert_int_not_equal(key.number, key_under_srun("SLURM_STEP_ID=1", "MASTER_PORT=1", 2).number);

    /* Two steps that each spawn half of 16 ranks. */
    key = key_under_srun("SLURM_STEP_ID=0", "MASTER_PORT=1", 16);
    assert_false(key.unique);
    assert_int_equal(key.number, key_under_srun("SLURM_STEP_ID=1", "MASTER_PORT=1", 16).number);
    assert_int_not_equal(key.number, key_under_srun("SLURM_STEP_ID=0", "MASTER_PORT=2", 16).number);
    assert_int_equal(key_under_srun("A=1", "MASTER_PORT=20001", 16).number,
                     key_under_srun("A=1", "B=1", 16).number);
}

RUN_TESTS(cmocka_unit_test(srun_gives_the_first_host_of_its_list),
          cmocka_unit_test(a_batch_script_is_no_rank),
          cmocka_unit_test(the_innermost_launcher_counts),
          cmocka_unit_test(the_job_is_that_of_the_launcher_which_started_all_ranks))
