/* Offers NCCL only the version ONLY_VERSION of ddptrace's plugin, so that NCCL converts to it. */
#include <dlfcn.h>

#include "tests/gpu/nccl_events.h"

#define JOINED(a, b) a##b
#define TABLE(version) JOINED(ncclProfiler_v, version)
#define QUOTED(name) #name
#define NAME_OF(name) QUOTED(name)

struct profiler TABLE(ONLY_VERSION);

__attribute__((constructor)) static void copy_table(void)
{
    void *library = dlopen("libddptrace.so", RTLD_NOW | RTLD_NOLOAD);
    TABLE(ONLY_VERSION) = *(struct profiler *)dlsym(library, NAME_OF(TABLE(ONLY_VERSION)));
}
