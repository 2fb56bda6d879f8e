/* Finds the function that a hook stands in front of. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Where a program or library is loaded. */
struct loaded_object {
    uintptr_t begin, end;
    const char *name;
};

/* All zeroes if nothing holds that address. */
struct loaded_object object_at(const void *address);

/* The first whose file's name starts so, or all zeroes. */
struct loaded_object object_named(const char *prefix);

static inline bool object_holds(const struct loaded_object *object, const void *address)
{
    return (uintptr_t)address >= object->begin && (uintptr_t)address < object->end;
}

/* A symbol as that object or its dependencies define it, or NULL. Keeps the object loaded. */
void *object_symbol(const struct loaded_object *object, const char *symbol);

/* Whether the address is in this library. */
bool is_own_code(const void *address);

bool is_python(void);

/* Through the kernel, which returns an error for a bad pointer where we would crash the job. */
bool read_safely(void *to, const void *from, size_t size);

#define HOOK_CALLERS 6

/* One for each hooked symbol, static, with only `symbol` set. */
struct hook {
    const char *symbol;
    _Atomic unsigned claimed;
    struct {
        struct loaded_object caller;
        void *_Atomic target;
    } known[HOOK_CALLERS];
};

/* The definition that `caller` would have reached without us, or NULL. Python loads libraries in
 * scopes of their own, where RTLD_NEXT does not look, and two of them may each bring a copy. */
void *hook_target(struct hook *hook, const void *caller);
