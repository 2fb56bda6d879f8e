#include "collector/gpu/cupti_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/channel.h"
#include "collector/inject/hook.h"
#include "collector/inject/lasting.h"

static void *open_installed(const char *name)
{
    const char *toolkits[] = {getenv("CUDA_HOME"), "/usr/local/cuda"};
    const char *const folders[] = {"lib64", "extras/CUPTI/lib64"};
    void *library = dlopen(name, RTLD_NOW);
    for (int i = 0; i < 4 && !library; i++) {
        char path[PATH_MAX];
        if (toolkits[i / 2] &&
            snprintf(path, sizeof path, "%s/%s/%s", toolkits[i / 2], folders[i % 2], name) > 0)
            library = dlopen(path, RTLD_NOW);
    }
    return library;
}

/* Of the CUDA runtime that is loaded, or else the newest that the driver can serve. */
static void *open_matching(void)
{
    const char *const runtime_prefix = "libcudart.so.";
    struct loaded_object runtime = object_named(runtime_prefix),
                         driver = object_named("libcuda.so");
    int (*get_driver_version)(int *) = object_symbol(&driver, "cuDriverGetVersion");
    int newest = 13, oldest = 11, driver_version;
    if (runtime.name)
        newest = oldest = (int)strtol(basename(runtime.name) + strlen(runtime_prefix), NULL, 10);
    else if (get_driver_version && get_driver_version(&driver_version) == 0)
        newest = (int)min64(newest, driver_version / 1000);
    void *library = NULL;
    for (int major = newest; major >= oldest && !library; major--) {
        char name[32];
        snprintf(name, sizeof name, "libcupti.so.%d%s", major, major == 11 ? ".8" : "");
        library = open_installed(name);
    }
    return library;
}

void *cupti_library_open(void)
{
    struct loaded_object loaded = object_named("libcupti");
    const char *chosen = getenv(CUPTI_LIBRARY_VARIABLE);
    void *library = NULL;
    if (loaded.name)
        library = dlopen(loaded.name, RTLD_LAZY | RTLD_NOLOAD);
    else if (chosen)
        library = dlopen(chosen, RTLD_NOW);
    /* Python may yet import a package with a libcupti of its own, and would be given ours. */
    else if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized"))
        library = open_matching();
    dlerror();
    return library;
}

bool cupti_library_bind(void *library, struct cupti_api *api)
{
    *api = (struct cupti_api){
        .get_version = dlsym(library, "cuptiGetVersion"),
        .subscribe = dlsym(library, "cuptiSubscribe"),
        .register_callbacks = dlsym(library, "cuptiActivityRegisterCallbacks"),
        .enable = dlsym(library, "cuptiActivityEnable"),
        .flush_all = dlsym(library, "cuptiActivityFlushAll"),
        .next_record = dlsym(library, "cuptiActivityGetNextRecord"),
        .unsubscribe = dlsym(library, "cuptiUnsubscribe"),
        .disable = dlsym(library, "cuptiActivityDisable"),
        .set_thread_id_type = dlsym(library, "cuptiSetThreadIdType"),
        .count_dropped = dlsym(library, "cuptiActivityGetNumDroppedRecords"),
        .enable_driver_call = dlsym(library, "cuptiActivityEnableDriverApi"),
        .enable_runtime_call = dlsym(library, "cuptiActivityEnableRuntimeApi"),
    };
    dlerror();
    uint32_t version = 0;
    if (api->get_version && api->subscribe && api->register_callbacks && api->enable &&
        api->flush_all && api->next_record && api->get_version(&version) == RESULT_OK &&
        version >= OLDEST_CUPTI && version < FIRST_UNKNOWN_CUPTI)
        return true;
    lasting_note("kernels are not recorded: the process's CUPTI (version %u) is not one of CUDA "
                 "11.8 to 13.",
                 version);
    return false;
}
