#include "tests/unit/unit.h"
#include "trace/kineto/profiler_args.h"

static struct comm_args facts(const char *name, const char *args)
{
    return profiler_args_of_call(
        &(struct word_cache){0},
        &(struct trace_event){.name = text_of(name), .args = text_of(args)});
}

TEST(operations_are_known_in_any_spelling)
{
    assert_int_equal(op_from_name(text_of("nccl:_all_gather_base")), OP_ALLGATHER);
    assert_int_equal(op_from_name(text_of("_reduce_scatter_base")), OP_REDUCE_SCATTER);
    assert_int_equal(op_from_name(text_of("gloo:all_to_allv")), OP_ALLTOALL);
    assert_int_equal(op_from_name(text_of("ncclDevKernel_Reduce_Sum_f32(x)")), OP_REDUCE);
    assert_int_equal(op_from_name(text_of("nccl:recv 0<-1")), OP_SEND_RECV);
    assert_int_equal(op_from_name(text_of("ncclDevKernel_Generic(AllReduceArgs)")), OP_UNKNOWN);
}

TEST(a_span_gives_its_size_in_bytes)
{
    const char *args = "{\"Input Dims\": [[4, 8]], \"Input type\": [\"c10::BFloat16\"]}";
    assert_int_equal(facts("nccl:all_reduce", args).bytes, 64);
    assert_int_equal(facts("nccl:all_reduce", "{}").bytes, UNKNOWN);
}

TEST(calls_are_told_from_waits)
{
    struct comm_args call =
        facts("record_param_comms",
              "{\"Concrete Inputs\": [\"\",\"337\",\"9\",\"0\",\"\",\"[]\",\"[]\",\"8\"]}");
    assert_false(call.is_wait);
    assert_int_equal(call.sequence, 337);
    assert_int_equal(call.group_size, 8);
    assert_true(facts("record_param_comms", "{\"Concrete Inputs\": [\"337\",\"0\"]}").is_wait);
    assert_true(facts("record_param_comms", "{\"Collective name\": \"wait\"}").is_wait);
}

TEST(an_empty_part_is_noticed)
{
    assert_true(facts("k", "{\"In split size\": \"[4, 0]\"}").has_empty_part);
    assert_false(facts("k", "{\"In split size\": \"[4, 10]\"}").has_empty_part);
}

TEST(a_shortened_member_list_is_completed_only_if_certain)
{
    int_vec members = {0};
    profiler_args_members(text_of("[1, 9, 17, ..., 73]"), 11, &members);
    assert_int_equal(members.count, 0);
    profiler_args_members(text_of("[1, 9, 17, ..., 73]"), 10, &members);
    assert_int_equal(members.count, 10);
    assert_int_equal(members.items[5], 41);
    VEC_FREE(members);
}

RUN_TESTS(cmocka_unit_test(operations_are_known_in_any_spelling),
          cmocka_unit_test(a_span_gives_its_size_in_bytes),
          cmocka_unit_test(calls_are_told_from_waits), cmocka_unit_test(an_empty_part_is_noticed),
          cmocka_unit_test(a_shortened_member_list_is_completed_only_if_certain))
