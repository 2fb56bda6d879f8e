/* Each detector, on a job that it must report and on jobs that it must not; and the verdict. */
#include "tests/unit/step_job.h"

#define JUDGED 10 /* of 12 steps */

static struct step_job *data_parallel(const int *kernel_ms, int64_t transfer)
{
    struct step_job *sim = step_job_make(4);
    step_job_steps(sim, 12, kernel_ms, transfer);
    return sim;
}

TEST(a_slow_rank_is_named_with_its_gain)
{
    struct step_job *sim = data_parallel(BY_RANK(100, 100, 130, 100), MS);
    const struct finding *finding = step_job_analyse(sim)->findings.list.items;
    assert_int_equal(finding->kind, FINDING_SLOW_RANK);
    assert_near(finding->gain.value, JUDGED * 30 * MS, MICROSECOND);
    step_job_free(sim);
}

RUN_TESTS(cmocka_unit_test(a_slow_rank_is_named_with_its_gain))
