/* Notices a C++ exception that passes through a hook. Catching it would tie this library to one
 * libgcc_s and force that on the job. */
#pragma once

#include <stdint.h>

/* Returns function(object, argument). If that throws, calls on_throw(value) as the exception goes
 * by. A function that takes or returns less may be passed too. */
uintptr_t call_noticing_throws(void *function, void *object, int64_t argument,
                               void (*on_throw)(int64_t value), int64_t value);
