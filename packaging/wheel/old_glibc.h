/* What the program uses and glibc 2.17 lacks. A wheel's build puts this before each source file. */
#pragma once

#include <sys/types.h>

ssize_t getrandom(void *bytes, size_t length, unsigned flags);
int memfd_create(const char *name, unsigned flags);
void *reallocarray(void *items, size_t count, size_t size);
