#include "collector/gpu/devices.h"

#include <dlfcn.h>
#include <stdio.h>

#include "collector/inject/definitions.h"
#include "collector/inject/hook.h"
#include "trace/format/rank_format_gpu.h"

#define MAX_DEVICES 32
#define UUID_BYTES 16

static _Atomic uint32_t seen, announced;
static int (*_Atomic get_capture_status)(void *stream, int *status);

static void *driver_function(const char *name)
{
    struct loaded_object driver = object_named("libcuda.so");
    void *function = object_symbol(&driver, name);
    dlerror();
    return function;
}

void devices_saw(uint32_t ordinal)
{
    if (ordinal < MAX_DEVICES && !(seen >> ordinal & 1))
        seen |= 1U << ordinal;
}

/* As nvidia-smi shows it. */
static void format_uuid(char *text, const unsigned char *bytes)
{
    text += sprintf(text, "GPU");
    for (int i = 0; i < UUID_BYTES; i++)
        text +=
            sprintf(text, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", bytes[i]);
}

static void announce(int ordinal)
{
    int (*get_device)(int *, int) = driver_function("cuDeviceGet");
    int (*get_address)(char *, int, int) = driver_function("cuDeviceGetPCIBusId");
    int (*get_uuid)(unsigned char *, int) = driver_function("cuDeviceGetUuid");
    int (*get_model)(char *, int, int) = driver_function("cuDeviceGetName");
    int device;
    unsigned char bytes[UUID_BYTES];
    char address[32] = "", uuid[48], model[96] = "", text[192];
    if (!get_device || !get_address || !get_uuid || !get_model || get_device(&device, ordinal) ||
        get_address(address, sizeof address - 1, device) || get_uuid(bytes, device) ||
        get_model(model, sizeof model - 1, device))
        return;
    format_uuid(uuid, bytes);
    snprintf(text, sizeof text, "%s %s %s", address, uuid, model);
    definitions_add(RECORD_GPU, ordinal, text);
}

void devices_announce(void)
{
    uint32_t all = seen, fresh = all & ~atomic_fetch_or(&announced, all);
    for (int ordinal = 0; ordinal < MAX_DEVICES; ordinal++)
        if (fresh >> ordinal & 1)
            announce(ordinal);
}

void devices_announce_current(void)
{
    int (*get_current)(int *) = driver_function("cuCtxGetDevice");
    int device;
    get_capture_status = driver_function("cuStreamIsCapturing");
    if (get_current && get_current(&device) == 0) {
        devices_saw(device);
        devices_announce();
    }
}

bool devices_is_capturing(void *stream)
{
    int (*get_status)(void *, int *) = get_capture_status;
    int status = 0;
    return get_status && get_status(stream, &status) == 0 && status != 0;
}
