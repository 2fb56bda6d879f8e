#include "collector/inject/hook.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

struct query {
    const void *address;   /* find the object that holds this, ... */
    const char *file_name; /* ... or whose file's name starts so, ... */
    int skipped;           /* ... or with neither, the one after so many others */
    struct loaded_object found;
};

static bool is_wanted(struct query *query, const struct loaded_object *object)
{
    if (query->file_name)
        return strncmp(basename(object->name), query->file_name, strlen(query->file_name)) == 0;
    return query->address ? object_holds(object, query->address) : query->skipped-- == 0;
}

static int visit_object(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)size;
    struct query *query = context;
    struct loaded_object object = {UINTPTR_MAX, 0, info->dlpi_name};
    for (int i = 0; i < info->dlpi_phnum; i++) {
        uintptr_t begin = info->dlpi_addr + info->dlpi_phdr[i].p_vaddr;
        uintptr_t end = begin + info->dlpi_phdr[i].p_memsz;
        if (info->dlpi_phdr[i].p_type == PT_LOAD) {
            object.begin = begin < object.begin ? begin : object.begin;
            object.end = end > object.end ? end : object.end;
        }
    }
    if (!is_wanted(query, &object))
        return 0;
    query->found = object;
    return 1;
}

static struct loaded_object find_object(struct query query)
{
    dl_iterate_phdr(visit_object, &query);
    return query.found;
}

struct loaded_object object_at(const void *address)
{
    return address ? find_object((struct query){.address = address}) : (struct loaded_object){0};
}

struct loaded_object object_named(const char *prefix)
{
    return find_object((struct query){.file_name = prefix});
}

bool is_own_code(const void *address)
{
    /* The linker defines these around every object. */
    extern const char __ehdr_start[] __attribute__((visibility("hidden"))); // NOLINT
    extern const char _end[] __attribute__((visibility("hidden")));         // NOLINT
    return (uintptr_t)address >= (uintptr_t)__ehdr_start && (uintptr_t)address < (uintptr_t)_end;
}

bool is_python(void)
{
    bool found = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    dlerror();
    return found;
}

bool read_safely(void *to, const void *from, size_t size)
{
    int saved_errno = errno;
    struct iovec local = {to, size}, remote = {(void *)from, size};
    bool read = process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == (ssize_t)size;
    errno = saved_errno;
    return read;
}

void *object_symbol(const struct loaded_object *object, const char *symbol)
{
    if (!object->name || !object->name[0])
        return NULL;
    void *handle = dlopen(object->name, RTLD_LAZY | RTLD_NOLOAD);
    void *address = handle ? dlsym(handle, symbol) : NULL;
    if (address && !is_own_code(address))
        return address;
    if (handle)
        dlclose(handle);
    return NULL;
}

/* Sets `caller` to all the code that the answer holds for. */
static void *resolve(const char *symbol, const void *return_address, struct loaded_object *caller)
{
    *caller = (struct loaded_object){.end = UINTPTR_MAX};
    void *target = dlsym(RTLD_NEXT, symbol);
    if (target)
        return target;
    *caller = object_at(return_address);
    target = object_symbol(caller, symbol);
    /* A call through a pointer can come from code that does not link the library at all. */
    for (int i = 0; !target; i++) {
        struct loaded_object other = find_object((struct query){.skipped = i});
        if (!other.name)
            break;
        target = object_symbol(&other, symbol);
    }
    dlerror();
    return target;
}

void *hook_target(struct hook *hook, const void *caller)
{
    for (int i = 0; i < HOOK_CALLERS; i++) {
        void *target = atomic_load_explicit(&hook->known[i].target, memory_order_acquire);
        if (target && object_holds(&hook->known[i].caller, caller))
            return target;
    }
    int saved_errno = errno;
    struct loaded_object object;
    void *target = resolve(hook->symbol, caller, &object);
    unsigned slot =
        target && object.end && hook->claimed < HOOK_CALLERS ? hook->claimed++ : HOOK_CALLERS;
    if (slot < HOOK_CALLERS) {
        hook->known[slot].caller = object;
        atomic_store_explicit(&hook->known[slot].target, target, memory_order_release);
    }
    errno = saved_errno;
    return target;
}
