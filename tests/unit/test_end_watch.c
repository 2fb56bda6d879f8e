#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/output.h"
#include "base/process.h"
#include "collector/recorder/end_watch.h"
#include "tests/unit/unit.h"

static pid_t start_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(pause());
    return child;
}

TEST(a_zombie_tells_its_signal_with_or_without_a_pidfd)
{
    for (int has_pidfd = 0; has_pidfd < 2; has_pidfd++) {
        struct end_watch watch;
        siginfo_t ignored;
        pid_t child = start_child();
        end_watch_open(&watch, "", child);
        if (!has_pidfd) {
            close(watch.pidfd);
            watch.pidfd = -1;
        }
        end_watch_update(&watch, process_state(child));
        assert_false(watch.has_ended);
        kill(child, SIGKILL);
        waitid(P_PID, child, &ignored, WEXITED | WNOWAIT);
        end_watch_update(&watch, process_state(child));
        assert_true(watch.has_ended && watch.has_status);
        assert_int_equal(WTERMSIG(watch.wait_status), SIGKILL);
        waitpid(child, NULL, 0);
        end_watch_close(&watch);
    }
}

TEST(a_reaped_process_has_its_true_status_or_none)
{
    struct end_watch watch;
    int status;
    pid_t child = start_child();
    end_watch_open(&watch, "", child);
    kill(child, SIGKILL);
    waitpid(child, &status, 0);
    end_watch_update(&watch, process_state(child));
    assert_true(watch.has_ended);
    assert_true(!watch.has_status || watch.wait_status == status);
    end_watch_close(&watch);
}

static void put(const char *root, const char *folder, const char *name, const char *text)
{
    char *parent = xformat("%s/%s", root, folder), *path = xformat("%s/%s", parent, name);
    assert_true(make_folder(parent));
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    free(path);
    free(parent);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void check_oom_kills(const char *cgroups, const char *folder, const char *name)
{
    char root[] = "/tmp/ddptrace-test-XXXXXX";
    struct end_watch watch;
    assert_non_null(mkdtemp(root));
    put(root, "proc/1", "cgroup", cgroups);
    put(root, folder, name, "oom_kill_disable 0\noom_kill 4\n");
    end_watch_open(&watch, root, 1);
    assert_false(end_watch_saw_oom_kill(&watch));
    put(root, folder, name, "oom_kill_disable 0\noom_kill 5\n");
    end_watch_count_oom_kills(&watch);
    assert_true(end_watch_saw_oom_kill(&watch));
    /* The process outlived that one, so it was another's. */
    end_watch_count_oom_kills(&watch);
    assert_false(end_watch_saw_oom_kill(&watch));
    end_watch_close(&watch);
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

TEST(oom_kills_are_counted_in_both_versions_of_cgroups)
{
    check_oom_kills("5:cpu:/\n4:memory:/job\n0::/\n", "sys/fs/cgroup/memory/job",
                    "memory.oom_control");
    check_oom_kills("0::/job/task\n", "sys/fs/cgroup/job", "memory.events");
}

RUN_TESTS(cmocka_unit_test(a_zombie_tells_its_signal_with_or_without_a_pidfd),
          cmocka_unit_test(a_reaped_process_has_its_true_status_or_none),
          cmocka_unit_test(oom_kills_are_counted_in_both_versions_of_cgroups))
