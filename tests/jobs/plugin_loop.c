/* plugin_loop VERSION ROUNDS [guarded]
 *
 * Calls the NCCL plugin as NCCL does for an allreduce, with channels, inside an NVTX range, and
 * prints what each kind of callback costs this thread. `guarded` makes a system call fatal, and
 * counts locks and allocations, meanwhile. */
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/numbers.h"
#include "tests/gpu/nccl_events.h"

#define BATCH 1000

static const struct profiler *profiler;
static void *context, *last_operation;
static int version;
static long rounds;
static bool guarded;
static _Thread_local long forbidden_calls;
static int (*push)(const char *), (*pop)(void);

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t);

void *malloc(size_t size)
{
    forbidden_calls++;
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    forbidden_calls++;
    return __libc_calloc(count, size);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    forbidden_calls++;
    while (pthread_mutex_trylock(mutex) != 0)
        continue;
    return 0;
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#endif

/* Reading the clock is a system call on some virtual machines, and ending the thread needs some. */
static void forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program))
        exit(77);
}

static int give_slots(int module, void ****slots, unsigned *last_slot)
{
    static void **core[12] = {[9] = (void **)&push, [11] = (void **)&pop};
    *slots = core;
    *last_slot = 11;
    return module == 1;
}

static const void *give_table(uint32_t id)
{
    static const struct {
        size_t size;
        void *give_slots;
    } table = {sizeof table, give_slots};
    return id == 1 ? &table : NULL;
}

static struct descriptor group, coll, channel, group_api, coll_api, launch;

static void read_clock(void)
{
    monotonic_ns();
}

static void start_group(void)
{
    void *handle;
    profiler->start(context, &handle, &group);
}

static void start_coll(void)
{
    profiler->start(context, &last_operation, &coll);
}

static void start_channel(void)
{
    void *handle;
    PUT(channel, 8, void *, last_operation);
    profiler->start(context, &handle, &channel);
}

static void push_and_pop(void)
{
    push("ncclAllReduce");
    pop();
}

static void whole_allreduce(void)
{
    void *outer = NULL, *handle;
    if (version >= 5) {
        profiler->start(context, &outer, &group_api);
        profiler->state(outer, STATE_GROUP_START_RETURNS, NULL);
        PUT(coll_api, 8, void *, outer);
        profiler->start(context, &handle, &coll_api);
        PUT(coll, 8, void *, handle);
        profiler->stop(handle);
        profiler->state(outer, STATE_GROUP_END_CALLED, NULL);
        PUT(launch, 8, void *, outer);
        profiler->start(context, &handle, &launch);
        profiler->stop(handle);
    }
    profiler->start(context, &handle, &group);
    start_coll();
    profiler->stop(last_operation);
    profiler->stop(handle);
    if (outer)
        profiler->stop(outer);
}

static struct {
    const char *name;
    void (*run)(void);
    int callbacks;
    int64_t time;
} kinds[] = {{"clock", read_clock, 1, 0},     {"group", start_group, 1, 0},
             {"operation", start_coll, 1, 0}, {"channel", start_channel, 1, 0},
             {"range", push_and_pop, 2, 0},   {"allreduce", whole_allreduce, 1, 0}};

/* On a thread of its own, so that its first callback is measured too. */
static void *measure(void *result)
{
    if (guarded)
        forbid_system_calls();
    forbidden_calls = 0;
    for (long round = 0; round < rounds; round += BATCH) {
        for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
            int64_t start = monotonic_ns();
            for (int i = 0; i < BATCH; i++)
                kinds[kind].run();
            kinds[kind].time += monotonic_ns() - start;
        }
        if (!guarded)
            usleep(3000); /* so that the recorder keeps up, and nothing is dropped */
    }
    *(long *)result = forbidden_calls;
    if (guarded)
        syscall(SYS_exit, 0);
    return NULL;
}

int main(int argc, char **argv)
{
    char symbol[32];
    int mask;
    version = (int)strtol(argv[1], NULL, 10);
    rounds = strtol(argv[2], NULL, 10);
    guarded = argc > 3;
    snprintf(symbol, sizeof symbol, "ncclProfiler_v%d", version);
    profiler = dlsym(dlopen(getenv("NCCL_PROFILER_PLUGIN"), RTLD_NOW), symbol);
    int (*start_nvtx)(void *) =
        dlsym(dlopen(getenv("NVTX_INJECTION64_PATH"), RTLD_NOW), "InitializeInjectionNvtx2");
    start_nvtx(give_table);
    profiler_init(profiler, version, &context, &mask, 1, 1, 0);

    struct operation operation = {"AllReduce", "ncclBfloat16", .count = 1 << 20};
    group = describe(version, TYPE_GROUP, NULL, 0);
    coll = describe_operation(version, &operation, NULL, 1, 0);
    channel = describe_channel(version, NULL, 0, 1);
    group_api = describe(5, TYPE_GROUP_API, NULL, 0);
    coll_api = describe_api_call(&operation, NULL, false);
    launch = describe(5, TYPE_LAUNCH, NULL, 0);
    pthread_t thread;
    long forbidden = -1;
    pthread_create(&thread, NULL, measure, &forbidden);
    pthread_join(thread, NULL);
    for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++)
        printf("%s %.1f\n", kinds[kind].name,
               (double)kinds[kind].time / (double)rounds / kinds[kind].callbacks);
    printf("locks_and_allocations %ld\n", forbidden);
    return 0;
}
