#include "base/libarchive.h"

#include <dlfcn.h>
#include <pthread.h>

struct libarchive libarchive;

static struct error failure;

static void load(void)
{
#ifdef LINK_LIBARCHIVE
#define TAKE(name) libarchive.name = archive_##name;
    LIBARCHIVE_FUNCTIONS(TAKE)
#else
    void *library = dlopen("libarchive.so.13", RTLD_NOW);
#define FIND(name) &&(libarchive.name = dlsym(library, "archive_" #name))
    if (!(library LIBARCHIVE_FUNCTIONS(FIND)))
        error_set(&failure, "unpack it first, as libarchive cannot be loaded (%s)", dlerror());
#endif
}

struct archive *libarchive_new_reader(struct error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (failure.text[0]) {
        *error = failure;
        return NULL;
    }
    struct archive *archive = libarchive.read_new();
    if (!archive)
        out_of_memory();
    return archive;
}

const char *libarchive_problem(struct archive *archive)
{
    const char *words = libarchive.error_string(archive);
    return words ? words : "no reason given";
}
