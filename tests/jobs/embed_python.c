/* embed_python LIBRARY SCRIPT: a rank that has been looked at before it loads Python. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    int (*join)(int, int) = dlsym(RTLD_DEFAULT, "ddptrace_join");
    if (argc != 3 || !join)
        return 2;
    join(0, 1);
    usleep(300000);
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    void (*initialize)(void) = library ? dlsym(library, "Py_Initialize") : NULL;
    int (*run)(const char *) = library ? dlsym(library, "PyRun_SimpleString") : NULL;
    if (!initialize || !run)
        return 1;
    initialize();
    puts("ready");
    fflush(stdout);
    return run(argv[2]);
}
