/* The kernel's counters, read from files laid out as /proc and /sys have them. */
#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/output.h"
#include "collector/recorder/host_counters.h"
#include "tests/unit/unit.h"
#include "trace/host_readings.h"

#define STAT(state) "7 (a b) c) " state " 1 7 7 0 -1 4194304 100 0 42 0 5 6"

static void put(const char *root, const char *name, const char *text)
{
    char *path = xformat("%s/%s", root, name), *folder = xstrndup(path, strrchr(path, '/') - path);
    assert_true(make_folder(folder));
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
    free(folder);
    free(path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

/* Removes the files. */
static struct record read_twice(const char *root)
{
    struct host_counters counters;
    struct record record;
    host_counters_open(&counters, root, 7);
    assert_true(host_counters_read(&counters, 10 * SECOND, &record));
    assert_false(host_counters_read(&counters, 10 * SECOND + 1, &record));
    assert_true(host_counters_read(&counters, 11 * SECOND, &record));
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    assert_false(host_counters_read(&counters, 12 * SECOND, &(struct record){0}));
    host_counters_close(&counters);
    return record;
}

TEST(every_counter_is_read)
{
    char root[] = "/tmp/ddptrace-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "proc/7/task/7/stat", STAT("D"));
    put(root, "proc/7/task/7/schedstat", "5000000 3000000 9\n");
    put(root, "proc/7/io", "rchar: 10\nwchar: 20\n");
    put(root, "proc/7/cgroup", "0::/pod/container\n");
    put(root, "sys/fs/cgroup/pod/container/cpu.stat", "usage_usec 1\nthrottled_usec 0\n");
    put(root, "sys/fs/cgroup/pod/cpu.stat", "usage_usec 1\nnr_throttled 2\nthrottled_usec 77\n");
    put(root, "proc/7/net/snmp",
        "Ip: A\nIp: 1\nTcp: MaxConn InSegs OutSegs RetransSegs\nTcp: -1 5 600 8\nUdp: A\nUdp: 2\n");
    put(root, "sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "3\n");
    put(root, "sys/class/infiniband/mlx5_1/ports/1/counters/link_downed", "1\n");
    put(root, "sys/class/infiniband/mlx5_1/ports/1/counters/port_xmit_data", "999\n");
    const int64_t expected[HOST_FIELDS] = {5000, 3000, 77, 1000000, 42, 30, 600, 8, 4};
    struct record record = read_twice(root);
    assert_memory_equal(record.fields, expected, sizeof expected);
}

TEST(the_counts_follow_the_training_thread_without_a_jump)
{
    char root[] = "/tmp/ddptrace-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "proc/7/task/7/stat", STAT("S"));
    put(root, "proc/7/task/7/schedstat", "5000000 3000000 9\n");
    put(root, "proc/7/task/8/stat", STAT("R"));
    struct host_counters counters;
    host_counters_open(&counters, root, 7);
    const struct {
        pid_t thread;
        const char *schedstat;
        int64_t delay;
    } readings[] = {{0, "1000 1000 1\n", 3000},
                    {8, "1000 1000 1\n", 3000},
                    {8, "2000 501000 2\n", 3500},
                    {9, "", 3500}}; /* one that has ended */
    for (size_t i = 0; i < COUNT_OF(readings); i++) {
        struct record record;
        put(root, "proc/7/task/8/schedstat", readings[i].schedstat);
        counters.training_thread = readings[i].thread;
        assert_true(host_counters_read(&counters, (int64_t)(i + 1) * SECOND, &record));
        assert_int_equal(record.fields[HOST_RUN_DELAY], readings[i].delay);
    }
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    host_counters_close(&counters);
}

TEST(what_the_kernel_does_not_keep_is_unknown)
{
    char root[] = "/tmp/ddptrace-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "proc/7/task/7/stat", STAT("S"));
    put(root, "proc/7/task/7/schedstat", "0 0 0\n");
    const int64_t expected[HOST_FIELDS] = {-1, -1, -1, 0, 42, -1, -1, -1, -1};
    struct record record = read_twice(root);
    assert_memory_equal(record.fields, expected, sizeof expected);
}

TEST(a_container_sees_its_version_1_cgroup_as_the_root)
{
    char root[] = "/tmp/ddptrace-test-XXXXXX";
    assert_non_null(mkdtemp(root));
    put(root, "proc/7/task/7/stat", STAT("R"));
    put(root, "proc/7/cgroup", "5:cpuset:/x\n4:cpuacct,cpu:/docker/abc\nbroken\n");
    put(root, "sys/fs/cgroup/cpu/cpu.stat", "nr_periods 9\nthrottled_time 5000000\n");
    assert_int_equal(read_twice(root).fields[HOST_THROTTLED], 5000);
}

TEST(a_counter_rises_evenly_between_readings)
{
    host_reading_vec readings = {0};
    const int64_t faults[] = {0, 10, 30, -1, 50};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        host_readings_add(&readings,
                          &(struct record){RECORD_HOST, (int64_t)i * 100, HOST_FIELDS - 1,
                                           .fields = {[HOST_MAJOR_FAULTS] = faults[i]}});
    assert_close(host_readings_rise(&readings, HOST_MAJOR_FAULTS, (struct interval){50, 125}), 10,
                 0);
    assert_true(
        isnan(host_readings_rise(&readings, HOST_MAJOR_FAULTS, (struct interval){200, 900})));
    assert_true(isnan(host_readings_rise(&readings, HOST_LINK_ERRORS, (struct interval){0, 400})));
    VEC_FREE(readings);
}

RUN_TESTS(cmocka_unit_test(every_counter_is_read),
          cmocka_unit_test(the_counts_follow_the_training_thread_without_a_jump),
          cmocka_unit_test(what_the_kernel_does_not_keep_is_unknown),
          cmocka_unit_test(a_container_sees_its_version_1_cgroup_as_the_root),
          cmocka_unit_test(a_counter_rises_evenly_between_readings))
