/* Device memory, which is the host's. It is never freed, so no address comes twice. */
#include <driver_types.h>
#include <string.h>
#include <sys/mman.h>

#include "tests/gpu/rig/streams.h"

/* Sizes and flags are all that programs branch on, so bulk data need not cost the test's cores. */
#define LARGEST_MOVED (1 << 20)
#define BYTES_PER_NS 25
#define COPY_LATENCY (2 * MICROSECOND)
#define DEVICE_MEMORY (UINT64_C(16) << 30)

int cudaMalloc(void **memory, size_t size)
{
    *memory = mmap(NULL, size + 1, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return *memory == MAP_FAILED ? cudaErrorMemoryAllocation : 0;
}
ALIAS(cudaHostAlloc, cudaMalloc)
ALIAS(cudaMallocHost, cudaMalloc)
ALIAS(cudaMallocFromPoolAsync, cudaMalloc)
ALIAS(cuMemAlloc_v2, cudaMalloc)

int cudaHostGetDevicePointer(void **on_device, void *on_host)
{
    *on_device = on_host;
    return 0;
}

int cudaMemGetInfo(size_t *available, size_t *total)
{
    *available = *total = DEVICE_MEMORY;
    return 0;
}
ALIAS(cuMemGetInfo_v2, cudaMemGetInfo)

int cudaMemPoolCreate(void **pool)
{
    *pool = malloc(1);
    return 0;
}

int cudaPointerGetAttributes(struct cudaPointerAttributes *attributes)
{
    attributes->type = cudaMemoryTypeUnregistered;
    return 0;
}

static struct work timed(enum work_kind kind, size_t bytes)
{
    return (struct work){kind, .duration = COPY_LATENCY + (int64_t)bytes / BYTES_PER_NS,
                         .bytes = bytes};
}

static int copy(void *to, const void *from, size_t bytes, int direction, void *stream,
                struct api_call call)
{
    struct work work = timed(WORK_COPY, bytes);
    work.direction = direction;
    /* The host's source may be gone once the call returns. NCCL copies only from the host. */
    if (bytes <= LARGEST_MOVED &&
        (direction == cudaMemcpyDeviceToHost || direction == cudaMemcpyDeviceToDevice)) {
        work.to = to;
        work.from = from;
    } else if (bytes <= LARGEST_MOVED) {
        memmove(to, from, bytes);
    }
    stream_launch(stream, work, call);
    if (direction == cudaMemcpyDeviceToHost)
        stream_wait(stream_of(stream));
    return 0;
}

int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int direction, void *stream)
{
    return copy(to, from, bytes, direction, stream, RUNTIME_CALL(cudaMemcpyAsync_v3020));
}

int cudaMemcpy(void *to, const void *from, size_t bytes, int direction)
{
    return copy(to, from, bytes, direction, NULL, RUNTIME_CALL(cudaMemcpy_v3020));
}

int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *stream)
{
    return copy(to, from, bytes, cudaMemcpyHostToDevice, stream, DRIVER_CALL(cuMemcpyHtoDAsync_v2));
}

int cudaMemsetAsync(void *to, int value, size_t bytes, void *stream)
{
    if (bytes <= LARGEST_MOVED)
        memset(to, value, bytes);
    return stream_launch(stream, timed(WORK_MEMSET, bytes), RUNTIME_CALL(cudaMemsetAsync_v3020));
}
ALIAS(cuMemsetD8Async, cudaMemsetAsync)

int cudaMemset(void *to, int value, size_t bytes)
{
    return cudaMemsetAsync(to, value, bytes, NULL);
}

SUCCEEDS(cudaFree)
SUCCEEDS(cudaFreeHost)
SUCCEEDS(cudaFreeAsync)
SUCCEEDS(cudaHostRegister)
SUCCEEDS(cudaHostUnregister)
SUCCEEDS(cudaMemPoolSetAttribute)
SUCCEEDS(cudaMemPoolDestroy)
