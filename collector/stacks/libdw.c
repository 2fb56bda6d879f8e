#include "collector/stacks/libdw.h"

#include <dlfcn.h>

#define AS_LOOKUP(result, name, ...) &&(*(void **)&libdw->name = dlsym(library, #name))

bool libdw_load(struct libdw *libdw, struct error *error)
{
    void *library = dlopen("libdw.so.1", RTLD_NOW);
    return (library LIBDW_FUNCTIONS(AS_LOOKUP)) ||
           FAIL(error, "libdw.so.1 is %s", library ? "too old" : "not installed");
}
