/* Compute kernels: those of tests/gpu/job, and PyTorch's own and cuBLAS's. They take time and
 * compute nothing. */
#include <cuda.h>
#include <driver_types.h>

#include "tests/gpu/rig/fabric.h"
#include "tests/gpu/rig/streams.h"

#define SMALL_KERNEL (10 * MICROSECOND)
#define FLOPS_PER_NS 100 /* slow, so that a small model is bound by its GPU and not by Python */
#define NAME_SLOTS (1 << 18)
#define SPIN_KERNEL "_Z4spinm"

struct dimensions {
    unsigned x, y, z;
};

/* Libraries register their kernels as they load, by the address of a stub. */
static struct registration {
    const void *stub;
    const char *name;
} registrations[NAME_SLOTS];

static _Thread_local struct {
    struct dimensions grid, block;
    void *stream;
} configuration;

static struct work compute(const char *name, struct dimensions grid, struct dimensions block,
                           int64_t duration)
{
    return (struct work){WORK_KERNEL,
                         name,
                         {grid.x, grid.y, grid.z},
                         {block.x, block.y, block.z},
                         .duration = device_is_hot(device_current()) ? 2 * duration : duration};
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    (void)hmod;
    *hfunc = (CUfunction)strdup(name);
    return 0;
}

static int64_t wait_for_neighbours(const void *size, int64_t start)
{
    int count = (int)(intptr_t)size, rank = (int)setting("RANK", 0);
    struct member member = {fabric_group(1 + rank / count), rank % count, count, NULL};
    return fabric_collective(&member, &(struct collective){.shape = SHAPE_ALL}, start);
}

/* The spin kernel's parameter is its duration. Any other name stands for a communication kernel
 * that is not NCCL's, whose parameter is how many neighbouring ranks meet in it. */
CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    (void)sharedMemBytes, (void)extra;
    struct work work =
        compute((const char *)f, (struct dimensions){gridDimX, gridDimY, gridDimZ},
                (struct dimensions){blockDimX, blockDimY, blockDimZ}, *(int64_t *)kernelParams[0]);
    if (strcmp(work.name, SPIN_KERNEL) != 0) {
        work.wait = wait_for_neighbours;
        work.context = *(void **)kernelParams[0];
        work.duration = TRANSFER_LATENCY;
    }
    return stream_launch(hStream, work, DRIVER_CALL(cuLaunchKernel));
}

static struct registration *registration_of(const void *stub)
{
    size_t slot = hash_number(HASH_SEED, (int64_t)(intptr_t)stub) % NAME_SLOTS;
    while (registrations[slot].stub && registrations[slot].stub != stub)
        slot = (slot + 1) % NAME_SLOTS;
    return &registrations[slot];
}

// NOLINTBEGIN(bugprone-reserved-identifier)
void *__cudaRegisterFatBinary(void)
{
    static void *handle;
    return &handle;
}

void __cudaRegisterFunction(void *binary, const void *stub, const char *name)
{
    (void)binary;
    *registration_of(stub) = (struct registration){stub, name};
}

int __cudaPushCallConfiguration(struct dimensions grid, struct dimensions block, size_t shared,
                                void *stream)
{
    (void)shared;
    configuration.grid = grid;
    configuration.block = block;
    configuration.stream = stream;
    return 0;
}

int __cudaPopCallConfiguration(struct dimensions *grid, struct dimensions *block, size_t *shared,
                               void **stream)
{
    *grid = configuration.grid;
    *block = configuration.block;
    *shared = 0;
    *stream = configuration.stream;
    return 0;
}

int __cudaGetKernel(const void **kernel, const void *stub)
{
    *kernel = stub;
    return 0;
}

int cudaLaunchKernel(const void *stub, struct dimensions grid, struct dimensions block,
                     void **arguments, size_t shared, void *stream)
{
    (void)arguments, (void)shared;
    const char *name = registration_of(stub)->name;
    return stream_launch(stream, compute(name ? name : "unregistered", grid, block, SMALL_KERNEL),
                         RUNTIME_CALL(cudaLaunchKernel_v7000));
}
ALIAS(__cudaLaunchKernel, cudaLaunchKernel)

SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)
SUCCEEDS(__cudaRegisterVar)
// NOLINTEND(bugprone-reserved-identifier)

int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes)
{
    /* CUDA 12's struct is shorter. */
    memset(attributes, 0, offsetof(struct cudaFuncAttributes, preferredShmemCarveout));
    attributes->maxThreadsPerBlock = 1024;
    attributes->ptxVersion = attributes->binaryVersion = 80;
    return 0;
}

int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks)
{
    *blocks = 1;
    return 0;
}
ALIAS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
      cudaOccupancyMaxActiveBlocksPerMultiprocessor)

/* A cuBLAS handle holds its stream. PyTorch keeps to these calls with DISABLE_ADDMM_CUDA_LT=1. */
int cublasCreate_v2(void ***handle)
{
    *handle = calloc(1, sizeof **handle);
    return 0;
}

int cublasSetStream_v2(void **handle, void *stream)
{
    *handle = stream;
    return 0;
}

int cublasSgemm_v2(void **handle, int transposes_a, int transposes_b, int m, int n, int k)
{
    (void)transposes_a, (void)transposes_b;
    struct work work = compute("sgemm_128x128", (struct dimensions){m / 128 + 1, n / 128 + 1, 1},
                               (struct dimensions){256, 1, 1},
                               SMALL_KERNEL + INT64_C(2) * m * n * k / FLOPS_PER_NS);
    return stream_launch(*handle, work, RUNTIME_CALL(cudaLaunchKernel_v7000));
}
ALIAS(cublasGemmEx, cublasSgemm_v2)

SUCCEEDS(cuModuleLoadData)
SUCCEEDS(cudaFuncSetAttribute)
SUCCEEDS(cublasDestroy_v2)
SUCCEEDS(cublasSetWorkspace_v2)
SUCCEEDS(cublasSetMathMode)
SUCCEEDS(cublasSetPointerMode_v2)
SUCCEEDS(cublasGetPointerMode_v2)
