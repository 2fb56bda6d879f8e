/* NVML, loaded at run time. Its calls can block for long when a GPU is sick. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Each is -1 if NVML does not give it. */
struct gpu_reading {
    int64_t sm_mhz, celsius, throttle;
};

struct nvml {
    int (*find_device)(const char *pci_address, void **device);
    int (*get_clock)(void *device, int which, unsigned *mhz);
    int (*get_temperature)(void *device, int sensor, unsigned *celsius);
    int (*get_throttle)(void *device, unsigned long long *reasons);
};

bool nvml_load(struct nvml *nvml, struct error *error);
bool nvml_find(const struct nvml *nvml, const char *pci_address, void **device,
               struct error *error);
struct gpu_reading nvml_read(const struct nvml *nvml, void *device);
