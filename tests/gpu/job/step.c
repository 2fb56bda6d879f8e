/* What the job asks of the GPU in one step. */
#include <string.h>

#include "tests/gpu/job/job.h"

#define MICROBATCHES 4

static void *buffer(int which, size_t offset)
{
    return (void *)(buffers[which] + offset); // NOLINT(performance-no-int-to-ptr)
}

void launch(uint64_t nanoseconds)
{
    CUDA(cuLaunchKernel(spin, 3, 2, 1, 32, 1, 1, 0, stream, (void *[]){&nanoseconds}, NULL));
}

static void compute(void)
{
    static char batch[4096];
    long kernels = number("kernels", 4);
    int64_t extra = rank == number("slow", -1) ? number("gpu_ms", 0) * MILLISECOND / kernels : 0;
    if (!option("graph_from")) /* a graph would need pinned memory */
        CUDA(cuMemcpyHtoDAsync(buffers[0], batch, sizeof batch, stream));
    CUDA(cuMemsetD8Async(buffers[1], 0, 1024, stream));
    for (long i = 0; i < kernels; i++)
        launch(number("kernel_us", 500) * MICROSECOND + extra);
}

static void allreduce(ncclComm_t *comm, size_t elements)
{
    NCCL_ON(*comm, ncclAllReduce(buffer(0, 0), buffer(1, 0), elements, ncclFloat32, ncclSum, *comm,
                                 stream));
}

void reduce_gradients(size_t elements)
{
    allreduce(&world, elements);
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

static void send_to(int peer, size_t elements)
{
    NCCL(ncclSend(buffer(0, 0), elements, ncclFloat32, peer, world, stream));
}

static void receive_from(int peer, size_t elements)
{
    NCCL(ncclRecv(buffer(1, peer * elements * sizeof(float)), elements, ncclFloat32, peer, world,
                  stream));
}

/* "api" is NCCL's own call, "loop" what PyTorch does without it, and "next" a shift round a ring.
 */
static void exchange(const char *how)
{
    if (strcmp(how, "api") == 0) {
        check(!ncclAlltoAll, "finding ncclAlltoAll");
        NCCL(ncclAlltoAll(buffer(0, 0), buffer(1, 0), ELEMENTS, ncclFloat32, world, stream));
        return;
    }
    bool with_all = strcmp(how, "loop") == 0;
    NCCL(ncclGroupStart());
    for (int distance = !with_all; distance < (with_all ? size : 2); distance++) {
        send_to((rank + distance) % size, ELEMENTS);
        receive_from((rank + size - distance) % size, ELEMENTS);
    }
    NCCL(ncclGroupEnd());
}

/* From that many roots in one group. */
static void broadcast(long roots)
{
    NCCL(ncclGroupStart());
    if (option("fused"))
        NCCL(ncclAllReduce(buffer(0, 0), buffer(0, 0), 64, ncclFloat32, ncclSum, world, stream));
    for (int root = 0; root < roots; root++)
        NCCL(ncclBcast(buffer(1, (size_t)root * 4096), 1024, ncclFloat32, root, world, stream));
    NCCL(ncclGroupEnd());
}

static void make_newer_calls(void)
{
    check(!ncclAllReduceConfig, "finding ncclAllReduceConfig");
    NCCL(ncclAllReduceConfig(buffer(0, 0), buffer(1, 0), 64, ncclFloat32, ncclSum, world, stream,
                             NULL));
    NCCL(ncclGather(buffer(0, 0), buffer(1, 0), 32, ncclFloat32, 1, world, stream));
    NCCL(ncclScatter(buffer(0, 0), buffer(1, 0), 16, ncclFloat32, 1, world, stream));
}

/* As for logging: rank 0 takes a number from each of the others in turn. */
static void send_metrics(void)
{
    for (int peer = 1; rank == 0 && peer < size; peer++)
        receive_from(peer, 1);
    if (rank != 0)
        send_to(0, 1);
}

/* On the rig only: a communication kernel of that name, in which `meet` neighbours meet. */
static void launch_foreign_kernel(const char *name)
{
    static CUfunction kernel;
    int64_t members = number("meet", size);
    if (!kernel)
        CUDA(cuModuleGetFunction(&kernel, module, name));
    CUDA(cuLaunchKernel(kernel, 36, 1, 1, 512, 1, 1, 0, stream, (void *[]){&members}, NULL));
}

/* Two stages, the lower half of the ranks first: all forward passes, then all backward ones. */
static void run_pipeline(void)
{
    int partner = (rank + size / 2) % size;
    for (int pass = 0; pass < 2 * MICROBATCHES; pass++) {
        bool leads = (rank < partner) == (pass < MICROBATCHES);
        if (!leads)
            receive_from(partner, ELEMENTS);
        compute();
        if (leads)
            send_to(partner, ELEMENTS);
    }
}

void train(void)
{
    if (option("pipeline"))
        run_pipeline();
    else
        compute();
    if (option("foreign"))
        launch_foreign_kernel(option("foreign"));
    if (option("exchange"))
        exchange(option("exchange"));
    if (option("experts")) { /* between the two all-to-alls of a mixture of experts */
        launch((rank == number("experts", -1) ? 60 : 1) * MILLISECOND);
        exchange(option("exchange"));
    }
    if (option("metrics"))
        send_metrics();
    if (option("broadcast"))
        broadcast(number("broadcast", 1));
    if (option("newer_calls"))
        make_newer_calls();
    if (half)
        allreduce(&half, 1024);
    for (int i = 0; i < 2; i++)
        if (shrunk[i])
            allreduce(&shrunk[i], 2048 << i);
    if (world && !option("pipeline"))
        reduce_gradients(ELEMENTS);
    if (option("every_way"))
        communicate_every_way();
}
