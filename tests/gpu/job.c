/* job id=FILE [NAME=VALUE...]
 *
 * A training job in miniature, on CUDA's driver API and NCCL. It runs on a GPU or on the stand-ins.
 * RANK and WORLD_SIZE place it, and the ranks meet through FILE. expected.py knows what it does. */
#include <cuda.h>
#include <dlfcn.h>
#include <nccl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"

#define ELEMENTS 65536
#define BUFFER_BYTES (ELEMENTS * 64)

static const char spin_source[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                                  ".visible .entry _Z4spinm(.param .u64 nanoseconds) {\n"
                                  "  .reg .u64 length, now, until;\n"
                                  "  .reg .pred early;\n"
                                  "  ld.param.u64 length, [nanoseconds];\n"
                                  "  mov.u64 now, %globaltimer;\n"
                                  "  add.u64 until, now, length;\n"
                                  "again:\n"
                                  "  mov.u64 now, %globaltimer;\n"
                                  "  setp.lt.u64 early, now, until;\n"
                                  "  @early bra again;\n"
                                  "  ret;\n"
                                  "}\n";

static char **options;
static int rank, size;
static CUstream stream;
static CUfunction spin;
static CUdeviceptr buffers[2];
static ncclComm_t world, half;

static const char *option(const char *name)
{
    for (char **word = options; *word; word++)
        if (strncmp(*word, name, strlen(name)) == 0 && (*word)[strlen(name)] == '=')
            return *word + strlen(name) + 1;
    return NULL;
}

static long number(const char *name, long otherwise)
{
    return option(name) ? strtol(option(name), NULL, 10) : otherwise;
}

static void check(int result, const char *call)
{
    if (result == 0)
        return;
    fprintf(stderr, "rank %d: %s gave %d\n", rank, call, result);
    _exit(1);
}
#define CUDA(call) check(call, #call)

static int settled(ncclResult_t result, ncclComm_t *comm)
{
    while (result == ncclInProgress)
        if (*comm)
            ncclCommGetAsyncError(*comm, &result);
    return result;
}
#define NCCL_ON(comm, call) check(settled(call, &(comm)), #call)
#define NCCL(call) NCCL_ON(world, call)

static void *buffer(int which, size_t offset)
{
    return (void *)(buffers[which] + offset); // NOLINT(performance-no-int-to-ptr)
}

static ncclUniqueId agree_on_id(const char *path)
{
    ncclUniqueId id;
    char draft[4096];
    FILE *file;
    if (rank == 0) {
        snprintf(draft, sizeof draft, "%s.draft", path);
        NCCL(ncclGetUniqueId(&id));
        file = fopen(draft, "w");
        check(!file || fwrite(&id, sizeof id, 1, file) != 1 || fclose(file) || rename(draft, path),
              "writing the id");
        return id;
    }
    while (!(file = fopen(path, "r")))
        usleep(1000);
    check(fread(&id, sizeof id, 1, file) != 1 || fclose(file), "reading the id");
    return id;
}

static void set_up(void)
{
    CUdevice device;
    CUcontext context;
    CUmodule module;
    int count;
    if (option("load"))
        check(!dlopen(option("load"), RTLD_NOW), "dlopen");
    CUDA(cuInit(0));
    CUDA(cuDeviceGetCount(&count));
    CUDA(cuDeviceGet(&device, rank % count));
    CUDA(cuDevicePrimaryCtxRetain(&context, device));
    CUDA(cuCtxSetCurrent(context));
    CUDA(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    CUDA(cuModuleLoadData(&module, spin_source));
    CUDA(cuModuleGetFunction(&spin, module, "_Z4spinm"));
    for (int i = 0; i < 2; i++)
        CUDA(cuMemAlloc(&buffers[i], BUFFER_BYTES));
    if (size == 1)
        return;
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ncclUniqueId id = agree_on_id(option("id"));
    config.blocking = !option("nonblocking");
    NCCL(config.blocking ? ncclCommInitRank(&world, size, id, rank)
                         : ncclCommInitRankConfig(&world, size, id, rank, &config));
    if (option("split"))
        NCCL_ON(half, ncclCommSplit(world, rank / (int)number("split", 2), rank, &half, NULL));
}

static void launch(uint64_t nanoseconds)
{
    CUDA(cuLaunchKernel(spin, 3, 2, 1, 32, 1, 1, 0, stream, (void *[]){&nanoseconds}, NULL));
}

static void compute(void)
{
    static char batch[4096];
    bool is_slow = rank == number("slow", -1);
    long kernels = number("kernels", 4);
    if (is_slow)
        usleep(number("host_ms", 0) * 1000);
    CUDA(cuMemcpyHtoDAsync(buffers[0], batch, sizeof batch, stream));
    CUDA(cuMemsetD8Async(buffers[1], 0, 1024, stream));
    for (long i = 0; i < kernels; i++)
        launch(number("kernel_us", 500) * MICROSECOND +
               (is_slow ? number("gpu_ms", 0) * MILLISECOND / kernels : 0));
}

static void reduce_gradients(size_t elements)
{
    NCCL(ncclAllReduce(buffer(0, 0), buffer(1, 0), elements, ncclFloat32, ncclSum, world, stream));
}

static void communicate_every_way(void)
{
    void *in = buffer(0, 0), *out = buffer(1, 0);
    NCCL(ncclGroupStart());
    NCCL(ncclAllReduce(in, out, 256, ncclFloat16, ncclSum, world, stream));
    NCCL(ncclAllReduce(buffer(0, 4096), buffer(1, 4096), 256, ncclFloat16, ncclSum, world, stream));
    NCCL(ncclGroupEnd());
    NCCL(ncclAllGather(in, out, 512, ncclBfloat16, world, stream));
    NCCL(ncclReduceScatter(in, out, 128, ncclInt32, ncclSum, world, stream));
    NCCL(ncclBcast(out, 100, ncclUint8, 1, world, stream));
    NCCL(ncclReduce(in, out, 8, ncclFloat64, ncclSum, 0, world, stream));
    NCCL(ncclAllReduce(in, out, 0, ncclFloat32, ncclSum, world, stream));
    NCCL(ncclGroupStart());
    NCCL(ncclSend(in, 16, ncclInt64, (rank + 1) % size, world, stream));
    NCCL(ncclRecv(out, 16, ncclInt64, (rank + size - 1) % size, world, stream));
    NCCL(ncclGroupEnd());
}

static void train(void)
{
    compute();
    if (half)
        NCCL_ON(half, ncclAllReduce(buffer(0, 0), buffer(1, 0), 1024, ncclFloat32, ncclSum, half,
                                    stream));
    if (world)
        reduce_gradients(ELEMENTS);
    if (option("every_way"))
        communicate_every_way();
}

static CUgraphExec capture_training(void)
{
    CUgraph graph;
    CUgraphExec replay;
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    launch(number("kernel_us", 500) * MICROSECOND);
    reduce_gradients(ELEMENTS);
    CUDA(cuStreamEndCapture(stream, &graph));
    CUDA(cuGraphInstantiateWithFlags(&replay, graph, 0));
    CUDA(cuGraphDestroy(graph)); /* or NCCL would wait for it at the end */
    return replay;
}

/* What the faulty rank does in place of its step. */
static void go_wrong(const char *fault)
{
    if (strcmp(fault, "absent") == 0) {
        nvtxRangePushA("waiting for data");
        pause();
    } else if (strcmp(fault, "size") == 0) {
        reduce_gradients(ELEMENTS / 2);
    } else {
        launch(100 * SECOND);
        train();
    }
}

static void fork_worker(void)
{
    int status = 1;
    pid_t child = fork();
    if (child == 0)
        exit(0);
    waitpid(child, &status, 0);
    check(status, "the worker");
}

static int64_t run_steps(long steps)
{
    /* In PyTorch the optimizer's hook calls this. */
    void (*mark_step)(int64_t, int64_t) = dlsym(RTLD_DEFAULT, "ddptrace_step");
    int64_t *lengths = calloc(steps, sizeof *lengths);
    CUgraphExec replay = NULL;
    for (long step = 0; step < steps; step++) {
        int64_t start = monotonic_ns();
        nvtxRangePushA("train \"step\"");
        if (step == number("graph_from", -1))
            replay = capture_training();
        if (step == number("fault_step", -1) && rank == number("faulty", -1)) {
            go_wrong(option("fault"));
        } else if (replay) {
            usleep(rank == number("slow", -1) ? number("host_ms", 0) * 1000 : 0);
            CUDA(cuGraphLaunch(replay, stream));
        } else {
            train();
        }
        if (step == number("hand_over", -1))
            ((void (*)(void))dlsym(RTLD_DEFAULT, "ddptrace_leave_cupti"))();
        CUDA(cuStreamSynchronize(stream));
        nvtxRangePop();
        lengths[step] = monotonic_ns() - start;
        if (mark_step)
            mark_step(start, start + lengths[step]);
    }
    if (replay)
        CUDA(cuGraphExecDestroy(replay));
    int64_t total = 0;
    for (long step = steps / 2; step < steps; step++)
        total += lengths[step];
    free(lengths);
    return total / (steps - steps / 2);
}

int main(int argc, char **argv)
{
    (void)argc;
    options = argv + 1;
    const char *given_rank = getenv("RANK"), *given_size = getenv("WORLD_SIZE");
    rank = given_rank ? (int)strtol(given_rank, NULL, 10) : 0;
    size = given_size ? (int)strtol(given_size, NULL, 10) : 1;
    set_up();
    if (option("fork"))
        fork_worker();
    printf("rank %d: %lld ns a step\n", rank, (long long)run_steps(number("steps", 12)));
    fflush(stdout);
    if (half)
        NCCL(ncclCommDestroy(half));
    if (world)
        NCCL(ncclCommDestroy(world));
    if (option("quick_exit"))
        _exit(0);
    return 0;
}
