#include "tests/unit/unit.h"
#include "trace/summary.h"

#define HOST 1
#define STREAM 2

static struct rank_summary *begin(summary_vec *ranks)
{
    return summary_begin(ranks, &(struct trace_source){.path = "rank0.json"},
                         &(struct summary_needs){0});
}

/* Times are in microseconds. */
static void add(struct rank_summary *summary, enum event_role role, const char *name, int64_t start,
                int64_t end, int64_t correlation)
{
    summary_add_event(summary,
                      &(struct trace_event){'X', role, text_of(name), .start = start * MICROSECOND,
                                            .duration = (end - start) * MICROSECOND,
                                            .track = role_is_on_device(role) ? STREAM : HOST,
                                            .correlation = correlation});
}

static void assert_total(const struct rank_summary *summary, enum total_kind kind, const char *name,
                         int count, int64_t microseconds)
{
    const struct activity *activity = &summary->activity;
    struct name_total sum = {0};
    VEC_EACH (total, activity->totals) {
        if (activity_kind(activity, total->name) == kind &&
            text_is(activity_name(activity, total->name), name)) {
            sum.count += total->count;
            sum.duration += total->duration;
        }
    }
    assert_int_equal(sum.count, count);
    assert_int_equal(sum.duration, microseconds * MICROSECOND);
}

TEST(a_synchronisation_is_named_after_its_outermost_operator)
{
    summary_vec ranks = {0};
    struct rank_summary *summary = begin(&ranks);
    add(summary, ROLE_SPAN, "train", 1, 3000, 0);
    for (int64_t at = 100; at < 2000; at += 1000) {
        add(summary, ROLE_OPERATOR, "aten::item", at, at + 500, 0);
        add(summary, ROLE_OPERATOR, "aten::_local_scalar_dense", at + 10, at + 490, 0);
        add(summary, ROLE_DEVICE_WAIT, "cudaStreamSynchronize", at + 20, at + 420, 0);
    }
    add(summary, ROLE_DEVICE_WAIT, "cudaDeviceSynchronize", 2100, 2400, 0);
    add(summary, ROLE_DEVICE_WAIT, "cuCtxSynchronize", 2110, 2390, 0);
    summary_finish(summary, 0, NULL);
    assert_total(summary, TOTAL_SYNC, "aten::item (cudaStreamSynchronize)", 2, 800);
    assert_total(summary, TOTAL_SYNC, "cudaStreamSynchronize", 0, 0);
    assert_total(summary, TOTAL_SYNC, "cudaDeviceSynchronize", 1, 300);
    assert_total(summary, TOTAL_SYNC, "cuCtxSynchronize", 0, 0);
    assert_total(summary, TOTAL_OPERATOR, "aten::_local_scalar_dense", 2, 160);
    summaries_free(&ranks);
}

TEST(only_a_copy_that_blocks_is_a_synchronisation)
{
    summary_vec ranks = {0};
    struct rank_summary *summary = begin(&ranks);
    add(summary, ROLE_OPERATOR, "aten::to", 100, 700, 0);
    add(summary, ROLE_LAUNCH, "cudaMemcpyAsync", 110, 610, 1);
    add(summary, ROLE_DEVICE_COPY, "Memcpy DtoH", 115, 600, 1);
    add(summary, ROLE_LAUNCH, "cudaMemcpyAsync", 800, 810, 2);
    add(summary, ROLE_DEVICE_COPY, "Memcpy HtoD", 805, 900, 2);
    summary_finish(summary, 0, NULL);
    assert_total(summary, TOTAL_SYNC, "aten::to (cudaMemcpyAsync)", 1, 500);
    assert_total(summary, TOTAL_SYNC, "cudaMemcpyAsync", 0, 0);
    summaries_free(&ranks);
}

RUN_TESTS(cmocka_unit_test(a_synchronisation_is_named_after_its_outermost_operator),
          cmocka_unit_test(only_a_copy_that_blocks_is_a_synchronisation))
