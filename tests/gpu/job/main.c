/* job id=FILE [NAME=VALUE...]
 *
 * A training job in miniature, on CUDA's driver API and NCCL. It runs on a GPU or on the rig. RANK
 * and WORLD_SIZE place it, and the ranks meet through FILE. This file sets it up and runs the loop;
 * step.c has what a step does, and ../kit/expected.py what a recording of it must hold. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpu/job/job.h"

#define BUFFER_BYTES (ELEMENTS * 256)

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
int rank, size;
CUstream stream;
CUmodule module;
CUfunction spin;
CUdeviceptr buffers[2];
ncclComm_t world, half, shrunk[2];

const char *option(const char *name)
{
    for (char **word = options; *word; word++)
        if (strncmp(*word, name, strlen(name)) == 0 && (*word)[strlen(name)] == '=')
            return *word + strlen(name) + 1;
    return NULL;
}

long number(const char *name, long otherwise)
{
    return option(name) ? strtol(option(name), NULL, 10) : otherwise;
}

int settled(ncclResult_t result, ncclComm_t *comm)
{
    for (; result == ncclInProgress; usleep(50))
        if (*comm)
            ncclCommGetAsyncError(*comm, &result);
    return result;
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

/* Twice from one parent: without the first rank, and then without the one that the option names. */
static void shrink(void)
{
    int left_out[] = {0, (int)number("shrink", 0)};
    void (*tag)(ncclComm_t, unsigned) = dlsym(RTLD_DEFAULT, "rig_tag_communicator");
    check(!ncclCommShrink, "finding ncclCommShrink");
    for (int i = 0; i < 2; i++)
        if (rank != left_out[i])
            NCCL(ncclCommShrink(world, &left_out[i], 1, &shrunk[i], NULL, 0));
    if (tag)
        tag(shrunk[1], 1);
}

static void set_up(void)
{
    CUdevice device;
    CUcontext context;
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
    if (option("shrink"))
        shrink();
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

/* Another CUPTI client, which takes the buffers over without subscribing, and frees what it gets.
 */
static void rival_gives(uint8_t **buffer, size_t *room, size_t *most_records)
{
    *buffer = malloc(*room = 1 << 20);
    *most_records = 0;
}

static void rival_takes(void *context, uint32_t stream_id, uint8_t *buffer)
{
    (void)context, (void)stream_id;
    free(buffer);
}

static void start_rival(void)
{
    void *cupti = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
    cupti = cupti ? cupti : dlopen("libcupti.so.12", RTLD_NOW);
    int (*take_over)(void *, void *) = dlsym(cupti, "cuptiActivityRegisterCallbacks");
    check(!take_over || take_over(rival_gives, rival_takes), "starting a second CUPTI client");
}

static CUgraphExec capture_step(void)
{
    CUgraph graph;
    CUgraphExec replay;
    CUDA(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    train();
    CUDA(cuStreamEndCapture(stream, &graph));
    CUDA(cuGraphInstantiateWithFlags(&replay, graph, 0));
    CUDA(cuGraphDestroy(graph)); /* or NCCL would wait for it at the end */
    return replay;
}

/* What the faulty rank does before its step. Returns whether the step follows. */
static bool go_wrong(const char *fault)
{
    if (strcmp(fault, "absent") == 0) {
        if (option("range"))
            nvtxRangePushA(option("range"));
        pause();
    } else if (strcmp(fault, "size") == 0) {
        reduce_gradients(ELEMENTS / 2);
        return false;
    } else if (strcmp(fault, "stall") == 0) {
        usleep(number("stall_ms", 7000) * 1000);
    } else {
        launch(number("stall_ms", 100000) * MILLISECOND);
    }
    return true;
}

static void print_memory(long step)
{
    size_t available, total;
    char line[256] = "", *resident;
    FILE *file = fopen("/proc/self/statm", "r");
    check(!file || !fgets(line, sizeof line, file) || fclose(file), "reading statm");
    strtol(line, &resident, 10);
    CUDA(cuMemGetInfo(&available, &total));
    printf("step %ld: host %ld bytes, GPU %zu bytes\n", step,
           strtol(resident, NULL, 10) * getpagesize(), total - available);
}

static void run_step(long step, CUgraphExec replay)
{
    if (rank == number("slow", -1))
        usleep(number("host_ms", 0) * 1000);
    if (step == number("fault_step", -1) && rank == number("faulty", -1) &&
        !go_wrong(option("fault")))
        return;
    if (!replay)
        train();
    else
        CUDA(cuGraphLaunch(replay, stream));
    if (option("behind"))
        reduce_gradients(4);
    if (step == number("hand_over", -1))
        ((void (*)(void))dlsym(RTLD_DEFAULT, "ddptrace_leave_cupti"))();
    if (step == number("rival", -1))
        start_rival();
}

/* Returns the mean length of the later half of the steps. */
static int64_t run_steps(long steps)
{
    /* In PyTorch the optimizer's hook calls this. */
    void (*mark_step)(int64_t, int64_t) = dlsym(RTLD_DEFAULT, "ddptrace_step");
    CUgraphExec replay = NULL;
    int64_t halfway = 0;
    for (long step = 0; step < steps; step++) {
        int64_t start = monotonic_ns();
        halfway = step == steps / 2 ? start : halfway;
        if (!option("bare"))
            nvtxRangePushA("train \"step\"");
        if (step == number("graph_from", -1))
            replay = capture_step();
        run_step(step, replay);
        if (!option("ahead") || step == steps - 1)
            CUDA(cuStreamSynchronize(stream));
        if (!option("bare"))
            nvtxRangePop();
        if (mark_step && !option("bare"))
            mark_step(start, monotonic_ns());
        if (option("memory_every") && (step + 1) % number("memory_every", 1) == 0)
            print_memory(step);
    }
    int64_t mean = (monotonic_ns() - halfway) / (steps - steps / 2);
    if (replay)
        CUDA(cuGraphExecDestroy(replay));
    return mean;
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
    /* On the rig no data crosses a network, and ncclCommDestroy would wait for it. */
    const ncclComm_t all[] = {shrunk[1], shrunk[0], half, world};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (all[i])
            check((getenv("RIG_FABRIC") && getenv("NCCL_HOSTID") ? ncclCommAbort
                                                                 : ncclCommDestroy)(all[i]) %
                      ncclInProgress,
                  "ending a communicator");
    if (option("quick_exit"))
        _exit(0);
    return 0;
}
