/* libnvidia-ml, for NCCL, PyTorch and the recorder. A handle is the device's ordinal plus one. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS /* or the header would rename the older calls */
#include <dlfcn.h>
#include <nvml.h>

#include "tests/gpu/rig/rig.h"

#define UNSUPPORTED(name) RETURNS(name, NVML_ERROR_NOT_SUPPORTED)
/* Defines a function under NVML's name, with a prototype of our own. */
#define CALL(name, ...)                                                                            \
    int name##_answer(__VA_ARGS__) __asm__(#name);                                                 \
    int name##_answer(__VA_ARGS__)

static int reading(unsigned *place, intptr_t handle, unsigned usual, unsigned when_hot)
{
    *place = device_is_hot((int)handle - 1) ? when_hot : usual;
    return setting("RIG_NO_READINGS", 0) ? NVML_ERROR_NOT_SUPPORTED : 0;
}

/* NCCL cannot do without NVML, so the failure is for the recorder alone. */
CALL(nvmlInit_v2, void)
{
    bool has_nccl = dlopen("libnccl.so.2", RTLD_LAZY | RTLD_NOLOAD);
    return !has_nccl && setting("RIG_NVML_FAILS", 0) ? NVML_ERROR_DRIVER_NOT_LOADED : 0;
}

CALL(nvmlDeviceGetCount_v2, unsigned *count)
{
    *count = (unsigned)setting("RIG_GPUS", GPU_COUNT);
    return 0;
}

CALL(nvmlDeviceGetHandleByIndex, unsigned index, intptr_t *handle)
{
    *handle = (intptr_t)index + 1;
    return index < GPU_COUNT ? 0 : NVML_ERROR_NOT_FOUND;
}

CALL(nvmlDeviceGetHandleByPciBusId_v2, const char *address, intptr_t *handle)
{
    return nvmlDeviceGetHandleByIndex_answer(device_at_pci_address(address), handle);
}

CALL(nvmlDeviceGetIndex, intptr_t handle, unsigned *index)
{
    *index = (unsigned)handle - 1;
    return 0;
}

CALL(nvmlDeviceGetCudaComputeCapability, intptr_t handle, int *major, int *minor)
{
    (void)handle;
    *major = 8;
    *minor = 0;
    return 0;
}

CALL(nvmlDeviceGetP2PStatus, intptr_t handle, intptr_t other, int capability, int *status)
{
    (void)handle, (void)other, (void)capability;
    *status = NVML_P2P_STATUS_NOT_SUPPORTED;
    return 0;
}

CALL(nvmlDeviceGetCurrPcieLinkGeneration, intptr_t handle, unsigned *generation)
{
    reading(generation, handle, 4, 4);
    return 0;
}

CALL(nvmlDeviceGetCurrPcieLinkWidth, intptr_t handle, unsigned *width)
{
    reading(width, handle, 16, 16);
    return 0;
}

CALL(nvmlDeviceGetClockInfo, intptr_t handle, int clock, unsigned *mhz)
{
    return clock == NVML_CLOCK_SM ? reading(mhz, handle, 1980, 1100) : NVML_ERROR_INVALID_ARGUMENT;
}

CALL(nvmlDeviceGetTemperature, intptr_t handle, int sensor, unsigned *celsius)
{
    return sensor == NVML_TEMPERATURE_GPU ? reading(celsius, handle, 61, 89)
                                          : NVML_ERROR_INVALID_ARGUMENT;
}

CALL(nvmlDeviceGetCurrentClocksEventReasons, intptr_t handle, unsigned long long *reasons)
{
    unsigned bits;
    int result = reading(&bits, handle, nvmlClocksEventReasonGpuIdle,
                         nvmlClocksEventReasonSwThermalSlowdown);
    *reasons = bits;
    return result;
}

const char *nvmlErrorString(nvmlReturn_t result)
{
    (void)result;
    return "not supported by the simulated GPU";
}

CALL(nvmlDeviceGetHandleByPciBusId, const char *address, intptr_t *handle)
{
    return nvmlDeviceGetHandleByPciBusId_v2_answer(address, handle);
}

SUCCEEDS(nvmlInit)
SUCCEEDS(nvmlShutdown)
/* NCCL and PyTorch call some of these without checking that they exist. */
UNSUPPORTED(nvmlDeviceGetNvLinkState)
UNSUPPORTED(nvmlDeviceGetNvLinkCapability)
UNSUPPORTED(nvmlDeviceGetNvLinkRemoteDeviceType)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo)
UNSUPPORTED(nvmlDeviceGetNvLinkRemotePciInfo_v2)
UNSUPPORTED(nvmlDeviceGetFieldValues)
UNSUPPORTED(nvmlDeviceGetPciInfo_v3)
UNSUPPORTED(nvmlDeviceGetPciInfoExt)
UNSUPPORTED(nvmlDeviceGetPcieLinkMaxSpeed)
UNSUPPORTED(nvmlDeviceGetComputeRunningProcesses)
UNSUPPORTED(nvmlSystemGetCudaDriverVersion_v2)
