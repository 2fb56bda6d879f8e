/* Starting CUDA, and what the driver and the runtime tell of the devices. They have compute
 * capability 8.0 and no peer access, so NCCL uses shared memory, or sockets between "hosts". */
#include <dlfcn.h>
#include <driver_types.h>
#include <stdatomic.h>
#include <string.h>

#include "tests/gpu/rig/nccl_library.h"
#include "tests/gpu/rig/streams.h"

#define DRIVER_VERSION 13020
#define MULTIPROCESSORS 108
#define MAX_SHARED_MEMORY 166912

static _Thread_local int current = -1;
static _Atomic int last_chosen;

/* As a driver does, this loads the tool that CUDA_INJECTION64_PATH names. */
int cuInit(void)
{
    static _Atomic bool started;
    if (atomic_exchange(&started, true))
        return 0;
    nccl_library_redirect();
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *tool = path ? dlopen(path, RTLD_NOW) : NULL;
    int (*initialize)(void) = tool ? dlsym(tool, "InitializeInjection") : NULL;
    if (initialize)
        initialize();
    return 0;
}

int device_current(void)
{
    return current < 0 ? last_chosen : current;
}

int cudaSetDevice(int device)
{
    last_chosen = current = device;
    return cuInit();
}

int cudaGetDevice(int *device)
{
    *device = device_current();
    return cuInit();
}
ALIAS(cuCtxGetDevice, cudaGetDevice)

int cudaGetDeviceCount(int *count)
{
    *count = (int)setting("RIG_GPUS", GPU_COUNT);
    return cuInit();
}
ALIAS(cuDeviceGetCount, cudaGetDeviceCount)

int cuDeviceGet(int *device, int ordinal)
{
    *device = ordinal;
    return 0;
}

/* A context is its device's ordinal plus one. */
int cuDevicePrimaryCtxRetain(intptr_t *context, int device)
{
    *context = device + 1;
    return 0;
}

int cuCtxGetCurrent(intptr_t *context)
{
    return cuDevicePrimaryCtxRetain(context, device_current());
}

int cuCtxSetCurrent(intptr_t context)
{
    struct api_call call = DRIVER_CALL(cuCtxSetCurrent);
    if (context)
        cudaSetDevice((int)context - 1);
    return api_call_end(&call);
}

int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    *flags = 0;
    *active = device == device_current();
    return 0;
}

int cudaDriverGetVersion(int *version)
{
    *version = DRIVER_VERSION;
    return 0;
}
ALIAS(cuDriverGetVersion, cudaDriverGetVersion)
ALIAS(cudaRuntimeGetVersion, cudaDriverGetVersion)

int cuDeviceGetName(char *name, int size)
{
    snprintf(name, size, GPU_MODEL);
    return 0;
}

int cuDeviceGetUuid(cudaUUID_t *uuid, int device)
{
    for (size_t i = 0; i < sizeof uuid->bytes; i++)
        uuid->bytes[i] = (char)(16 * i + device);
    return 0;
}
ALIAS(cuDeviceGetUuid_v2, cuDeviceGetUuid)

int cudaDeviceGetPCIBusId(char *address, int size, int device)
{
    snprintf(address, size, "0000:%02x:00.0", FIRST_PCI_BUS + device);
    return 0;
}
ALIAS(cuDeviceGetPCIBusId, cudaDeviceGetPCIBusId)

int cudaDeviceGetByPCIBusId(int *device, const char *address)
{
    *device = device_at_pci_address(address);
    return 0;
}

int cudaDeviceGetAttribute(int *value, int attribute)
{
    *value = attribute == cudaDevAttrComputeCapabilityMajor         ? 8
             : attribute == cudaDevAttrMultiProcessorCount          ? MULTIPROCESSORS
             : attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin ? MAX_SHARED_MEMORY
                                                                    : 0;
    return 0;
}
ALIAS(cuDeviceGetAttribute, cudaDeviceGetAttribute)

int cudaDeviceCanAccessPeer(int *can)
{
    *can = 0;
    return 0;
}

/* CUDA 12's struct is longer, and NCCL reads no more of it than the two have in common. */
int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device)
{
    *properties = (struct cudaDeviceProp){.name = GPU_MODEL,
                                          .totalGlobalMem = UINT64_C(16) << 30,
                                          .sharedMemPerBlock = 48 << 10,
                                          .sharedMemPerBlockOptin = MAX_SHARED_MEMORY,
                                          .warpSize = 32,
                                          .maxThreadsPerBlock = 1024,
                                          .maxThreadsDim = {1024, 1024, 64},
                                          .maxGridSize = {INT32_MAX, UINT16_MAX, UINT16_MAX},
                                          .major = 8,
                                          .multiProcessorCount = MULTIPROCESSORS,
                                          .maxThreadsPerMultiProcessor = 2048,
                                          .pciBusID = FIRST_PCI_BUS + device};
    return cuDeviceGetUuid(&properties->uuid, device);
}
ALIAS(cudaGetDeviceProperties_v2, cudaGetDeviceProperties)

int cudaGetDriverEntryPoint(const char *name, void **function, unsigned long long flags,
                            int *status)
{
    (void)flags;
    *function = rig_function_named(name);
    if (status)
        *status = cudaDriverEntryPointSuccess;
    return cuInit();
}

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status)
{
    (void)version;
    return cudaGetDriverEntryPoint(name, function, flags, status);
}

const char *cudaGetErrorString(void)
{
    return "not supported by the simulated GPU";
}
ALIAS(cudaGetErrorName, cudaGetErrorString)

int cuGetErrorString(int error, const char **text)
{
    (void)error;
    *text = cudaGetErrorString();
    return 0;
}
ALIAS(cuGetErrorName, cuGetErrorString)

SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaPeekAtLastError)
SUCCEEDS(cudaDeviceSetLimit)
RETURNS(cuDeviceGetCliqueCount, cudaErrorNotSupported)
RETURNS(cuMemGetAllocationGranularity, cudaErrorNotSupported)
RETURNS(cuLogsRegisterCallback, cudaErrorNotSupported)
