/* Finding a cgroup's limit, in folders laid out as the kernel's are. */
#include <ftw.h>

#include "base/memory_cap.h"
#include "base/output.h"
#include "tests/unit/unit.h"

static char root[] = "/tmp/ddptrace-cgroup-XXXXXX";

static void put(const char *folder, const char *name, const char *text)
{
    char *inside = xformat("%s/%s", root, folder), *path = xformat("%s/%s", inside, name);
    assert_true(make_folder(inside));
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    free(path);
    free(inside);
}

static void expect(const char *list, int64_t bytes, int64_t used)
{
    put("", "list", list);
    char *path = xformat("%s/list", root);
    struct cgroup_cap cap = cgroup_cap_find(path, root);
    assert_int_equal(cap.bytes, bytes);
    assert_int_equal(cap.folder ? cgroup_cap_used(&cap) : -1, used);
    free(cap.folder);
    free(path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

TEST(the_lowest_limit_above_the_process_counts)
{
    assert_non_null(mkdtemp(root));
    put("job/step/task", "memory.max", "max\n");
    put("job/step", "memory.max", "9000\n");
    put("job", "memory.max", "5000\n");
    put("job", "memory.stat", "inactive_anon 1\nanon 700\nfile 4000\nshmem 20\nanon_thp 3\n");
    expect("0::/job/step/task\n", 5000, 720);
    expect("0::/other\n", NO_MEMORY_CAP, -1);

    put("memory/job", "memory.limit_in_bytes", "9223372036854771712\n");
    expect("4:memory:/job\n3:cpu:/job\n", NO_MEMORY_CAP, -1);
    /* A container sees its own cgroup at the top, and the host's name for it. */
    put("memory", "memory.limit_in_bytes", "3000\n");
    put("memory", "memory.stat", "rss 5\ntotal_rss 600\ntotal_rss_huge 9\n");
    expect("5:pids:/\n4:memory:/docker/abc\n0::/\n", 3000, 600);
    expect("no colons\n:\n", NO_MEMORY_CAP, -1);
    assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

TEST(a_memory_stream_gathers_all_its_text)
{
    char *text;
    size_t length;
    FILE *out = xopen_memstream(&text, &length);
    for (int i = 0; i < 10000; i++)
        fprintf(out, "%04d", i);
    fclose(out);
    assert_int_equal(length, 40000);
    assert_string_equal(text + length - 8, "99989999");
    free(text);
}

RUN_TESTS(cmocka_unit_test(the_lowest_limit_above_the_process_counts),
          cmocka_unit_test(a_memory_stream_gathers_all_its_text))
