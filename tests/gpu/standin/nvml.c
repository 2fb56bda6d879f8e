/* libnvidia-ml. The GPU that STANDIN_HOT_GPU names is hot, and clocked down for it. */
#include <nvml.h>
#include <string.h>

#include "tests/gpu/standin/standin.h"

static bool is_hot[2] = {false, true};

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
nvmlReturn_t nvmlInit_v2(void)
{
    return setting("STANDIN_NVML_FAILS", 0) ? NVML_ERROR_DRIVER_NOT_LOADED : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByPciBusId_v2(const char *address, nvmlDevice_t *device)
{
    long ordinal = strtol(strchr(address, ':') + 1, NULL, 16) - 0x10;
    *device = (nvmlDevice_t)&is_hot[ordinal == setting("STANDIN_HOT_GPU", -1)];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t clock, unsigned *mhz)
{
    *mhz = *(bool *)device ? 1100 : 1980;
    return clock == NVML_CLOCK_SM ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensor,
                                      unsigned *celsius)
{
    *celsius = *(bool *)device ? 89 : 61;
    return sensor == NVML_TEMPERATURE_GPU ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
                                                    unsigned long long *reasons)
{
    *reasons =
        *(bool *)device ? nvmlClocksEventReasonSwThermalSlowdown : nvmlClocksEventReasonGpuIdle;
    return NVML_SUCCESS;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
