/* A rank that needs only libc. It marks ten steps, and prints the version of its glibc. */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <stdint.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static int64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(void)
{
    void *self = dlopen(NULL, RTLD_NOW);
    int (*join)(int, int) = dlsym(self, "ddptrace_join");
    void (*step)(int64_t, int64_t) = dlsym(self, "ddptrace_step");
    if (!join || !step || !join(0, 1))
        return 1;
    for (int i = 0; i < 10; i++) {
        int64_t start = now();
        usleep(1000);
        step(start, now());
    }
    return puts(gnu_get_libc_version()) < 0;
}
