#include "collector/gpu/cupti_library.h"

#include "collector/channel.h"
#include "collector/gpu/cupti_search.h"
#include "collector/inject/definitions.h"
#include "collector/inject/hook.h"

/* Of the CUDA runtime that is loaded, or else the newest that the driver can serve. */
static void *open_matching(void)
{
    const char *const runtime_prefix = "libcudart.so.";
    struct loaded_object runtime = object_named(runtime_prefix),
                         driver = object_named("libcuda.so");
    int (*get_driver_version)(int *) = object_symbol(&driver, "cuDriverGetVersion");
    int newest = NEWEST_CUDA, oldest = OLDEST_CUDA, driver_version;
    if (runtime.name)
        newest = oldest = (int)strtol(basename(runtime.name) + strlen(runtime_prefix), NULL, 10);
    else if (get_driver_version && get_driver_version(&driver_version) == 0)
        newest = (int)min64(newest, driver_version / 1000);
    return cupti_search(newest, oldest);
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
    else if (!is_python())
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
        api->disable && api->flush_all && api->next_record &&
        api->get_version(&version) == RESULT_OK && version >= OLDEST_CUPTI &&
        version < FIRST_UNKNOWN_CUPTI)
        return true;
    definitions_warn(
        "kernels are not recorded: the process's CUPTI (version %u) is not one of CUDA "
        "11.8 to 13.",
        version);
    return false;
}
