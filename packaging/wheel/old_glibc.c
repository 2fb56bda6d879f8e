/* What the program and its static libraries call, and glibc 2.17 lacks. */
#include "packaging/wheel/old_glibc.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t getrandom(void *bytes, size_t length, unsigned flags)
{
    return syscall(SYS_getrandom, bytes, length, flags);
}

int memfd_create(const char *name, unsigned flags)
{
    return (int)syscall(SYS_memfd_create, name, flags);
}

void *reallocarray(void *items, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        errno = ENOMEM;
        return NULL;
    }
    return realloc(items, bytes);
}

pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

/* In glibc from 2.18 on. Without it, threads only reserve more addresses. */
int pthread_setattr_default_np(const pthread_attr_t *attributes)
{
    int (*newer)(const pthread_attr_t *) = dlsym(RTLD_NEXT, "pthread_setattr_default_np");
    return newer ? newer(attributes) : ENOSYS;
}

/* For SQLite. On 64 bits it is fcntl, whose third argument fits a pointer. */
#undef fcntl64
int fcntl64(int file, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    return fcntl(file, command, argument);
}
