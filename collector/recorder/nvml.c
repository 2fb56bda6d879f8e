#include "collector/recorder/nvml.h"

#include <dlfcn.h>

#define NVML_LIBRARY "libnvidia-ml.so.1"

enum {
    NVML_OK = 0,
    NVML_SM_CLOCK = 1,
    NVML_DIE_SENSOR = 0
};

bool nvml_load(struct nvml *nvml, struct error *error)
{
    void *library = dlopen(NVML_LIBRARY, RTLD_NOW);
    if (!library)
        return FAIL(error, NVML_LIBRARY " does not load");
    int (*initialise)(void) = dlsym(library, "nvmlInit_v2");
    *nvml = (struct nvml){dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2"),
                          dlsym(library, "nvmlDeviceGetClockInfo"),
                          dlsym(library, "nvmlDeviceGetTemperature"),
                          dlsym(library, "nvmlDeviceGetCurrentClocksEventReasons")};
    if (!nvml->get_throttle) /* its name in older drivers */
        nvml->get_throttle = dlsym(library, "nvmlDeviceGetCurrentClocksThrottleReasons");
    if (!initialise || !nvml->find_device)
        return FAIL(error, NVML_LIBRARY " is too old");
    int result = initialise();
    return result == NVML_OK || FAIL(error, "NVML does not start (error %d)", result);
}

bool nvml_find(const struct nvml *nvml, const char *pci_address, void **device, struct error *error)
{
    int result = nvml->find_device(pci_address, device);
    return result == NVML_OK ||
           FAIL(error, "NVML does not find the GPU at %s (error %d)", pci_address, result);
}

struct gpu_reading nvml_read(const struct nvml *nvml, void *device)
{
    struct gpu_reading reading = {-1, -1, -1};
    unsigned value;
    unsigned long long reasons;
    if (nvml->get_clock && nvml->get_clock(device, NVML_SM_CLOCK, &value) == NVML_OK)
        reading.sm_mhz = value;
    if (nvml->get_temperature && nvml->get_temperature(device, NVML_DIE_SENSOR, &value) == NVML_OK)
        reading.celsius = value;
    if (nvml->get_throttle && nvml->get_throttle(device, &reasons) == NVML_OK)
        reading.throttle = (int64_t)(reasons & INT64_MAX);
    return reading;
}
