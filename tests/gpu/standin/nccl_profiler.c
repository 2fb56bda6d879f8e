/* The stand-in NCCL's calls to a profiler plugin, in NCCL's order and from as many threads. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/gpu/standin/nccl_plan.h"

#define CHANNELS 2
#define GPU_TIMER_LAG (12345 * SECOND)

struct channel_watch {
    void *context, *handles[MOST_FUSED];
    int count;
    _Atomic int64_t start, end;
};

static const struct profiler *profiler;
static int mask;
static _Atomic int proxies;
static _Thread_local void *group_call;

int profiler_version(void)
{
    long release = setting("STANDIN_NCCL", 22809);
    return release >= 22800 ? 5 : release >= 22700 ? 4 : release >= 22600 ? 3 : 0;
}

void profiler_attach(ncclComm_t comm)
{
    const char *path = getenv("NCCL_PROFILER_PLUGIN");
    void *library = path && !profiler ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    char symbol[32];
    snprintf(symbol, sizeof symbol, "ncclProfiler_v%d", profiler_version());
    if (library)
        profiler = dlsym(library, symbol);
    if (profiler && profiler_init(profiler, profiler_version(), &comm->profiler_context, &mask,
                                  comm->hash, comm->size, comm->rank) != 0)
        abort();
}

void profiler_detach(ncclComm_t comm)
{
    while (proxies)
        usleep(100);
    if (profiler)
        profiler->finalize(comm->profiler_context);
}

static void *start(void *context, struct descriptor event)
{
    void *handle = &event; /* a plugin that leaves it so would crash us later */
    if (profiler->start(context, &handle, &event) != 0 || handle == &event)
        abort();
    return handle;
}

static void stop(void *handle)
{
    if (handle && profiler->stop(handle) != 0)
        abort();
}

void profiler_api_call(ncclComm_t comm, struct operation *operation, bool in_graph)
{
    if (!profiler || profiler_version() < 5)
        return;
    if (!group_call) {
        group_call = start(comm->profiler_context, describe(5, TYPE_GROUP_API, NULL, 0));
        profiler->state(group_call, STATE_GROUP_START_RETURNS, NULL);
    }
    operation->api_handle =
        start(comm->profiler_context, describe_api_call(operation, group_call, in_graph));
    stop(operation->api_handle);
}

void profiler_group_ends(void)
{
    if (group_call) {
        profiler->state(group_call, STATE_GROUP_END_CALLED, NULL);
        stop(group_call);
    }
    group_call = NULL;
}

/* With PXN a proxy serves another process, and passes on that one's context and handles. */
static void serve_stranger(const struct channel_watch *watch)
{
    int version = profiler_version();
    void *their_context = (char *)watch->context + 8, *their_handle = (char *)watch->handles[0] + 8;
    stop(start(their_context, describe(version, TYPE_PROXY_OP, their_handle, 0)));
    stop(start(their_context, describe_channel(version, their_handle, 0, 1)));
    stop(start(watch->context, describe_channel(version, their_handle, 0, 1)));
    stop(start((void *)&serve_stranger, describe(version, TYPE_COLL, their_handle, 0)));
    profiler->state(their_handle, STATE_CHANNEL_STOP, NULL);
    stop(their_handle);
}

/* The children come long after their parents were stopped, and now and then very late. */
static void *run_proxy(void *context)
{
    static _Atomic int runs;
    struct channel_watch *watch = context;
    void *handles[MOST_FUSED * CHANNELS] = {0};
    int version = profiler_version(), count = watch->count * CHANNELS;
    serve_stranger(watch);
    while (!watch->start)
        usleep(50);
    if (version >= 4 && ++runs % 5 == 0)
        usleep(20000);
    for (int i = 0; i < count; i++)
        handles[i] =
            start(watch->context, describe_channel(version, watch->handles[i / CHANNELS],
                                                   i % CHANNELS, watch->start - GPU_TIMER_LAG));
    while (!watch->end || wall_ns() < watch->end)
        usleep(50);
    for (int i = 0; i < count; i++) {
        if (version >= 4)
            profiler->state(handles[i], STATE_CHANNEL_STOP,
                            &(uint64_t){watch->end - GPU_TIMER_LAG});
        stop(handles[i]);
    }
    free(watch);
    proxies--;
    return NULL;
}

static bool times_channels(void)
{
    return profiler && mask & TYPE_CHANNEL;
}

static int64_t report_operations(void *context, int64_t now)
{
    struct plan *plan = context;
    ncclComm_t comm = plan->comm;
    int version = profiler_version();
    struct channel_watch *watch = calloc(1, sizeof *watch);
    void *group = start(comm->profiler_context, describe(version, TYPE_GROUP, NULL, 0));
    for (int i = 0; group && i < plan->count; i++) {
        struct operation operation = plan->operations[i];
        _Atomic uint64_t *number =
            &comm->numbers[hash_bytes(HASH_SEED, operation.function, strlen(operation.function)) %
                           256];
        operation.number = *number;
        *number += !plan->in_graph || times_channels();
        watch->handles[watch->count++] =
            start(comm->profiler_context,
                  describe_operation(version, &operation, group, comm->hash, comm->rank));
    }
    watch->context = comm->profiler_context;
    struct channel_watch stopped = {.count = watch->count};
    memcpy(stopped.handles, watch->handles, sizeof stopped.handles);
    pthread_t proxy;
    if (times_channels()) {
        proxies++;
        plan->watch = watch;
        pthread_create(&proxy, NULL, run_proxy, watch);
        pthread_detach(proxy);
    } else {
        serve_stranger(watch);
        free(watch);
    }
    for (int i = 0; i < stopped.count; i++)
        stop(stopped.handles[i]);
    stop(group);
    return now;
}

void profiler_launch(struct plan *plan, struct work kernel)
{
    int version = profiler_version();
    void *context = plan->comm->profiler_context;
    /* A graph repeats the events on CUDA's thread only if the proxy has work to do. */
    bool on_replay = profiler && plan->in_graph &&
                     (times_channels() || plan->comm->rank == setting("STANDIN_NETWORK_RANK", -1));
    if (on_replay)
        standin_submit(plan->stream,
                       (struct work){WORK_HOST_CALL, .run = report_operations, .context = plan},
                       CALL_TRIVIAL);
    void *launch = profiler && version >= 5 && mask & TYPE_LAUNCH
                       ? start(context, describe(5, TYPE_LAUNCH, group_call, 0))
                       : NULL;
    standin_submit(plan->stream, kernel, version ? CALL_LAUNCH_EX : CALL_RUNTIME_LAUNCH_EX);
    stop(launch);
    if (profiler && !on_replay && (!plan->in_graph || version >= 4))
        report_operations(plan, 0);
}

void profiler_kernel_starts(struct plan *plan, int64_t time)
{
    while (times_channels() && !plan->watch)
        usleep(10);
    if (times_channels())
        plan->watch->start = time;
}

void profiler_kernel_ends(struct plan *plan, int64_t time)
{
    struct channel_watch *watch = atomic_exchange(&plan->watch, NULL);
    if (watch)
        watch->end = time;
}
