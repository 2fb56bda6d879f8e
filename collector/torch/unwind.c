#include "collector/torch/unwind.h"

#include "collector/inject/session.h"

/* From the Itanium C++ ABI, which all of Linux's 64-bit targets follow. */
enum {
    UNWIND_CLEANUP_PHASE = 2,
    UNWIND_CONTINUE = 8
};

struct guard {
    void (*on_throw)(int64_t value);
    int64_t value;
    const struct guard *outer;
};

static THREAD_LOCAL const struct guard *innermost;

/* The unwinder calls a frame's "personality" to ask what the frame wants done. */
__attribute__((used)) int unwind_personality(int version, int actions)
{
    const struct guard *guard = innermost;
    (void)version;
    if (actions & UNWIND_CLEANUP_PHASE && guard) {
        innermost = guard->outer;
        guard->on_throw(guard->value);
    }
    return UNWIND_CONTINUE;
}

/* A sanitizer would split the function, or mark its stack as gone. */
__attribute__((noinline, no_sanitize("address", "undefined", "thread"))) uintptr_t
call_noticing_throws(void *function, void *object, int64_t argument,
                     void (*on_throw)(int64_t value), int64_t value)
{
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
    __asm__(".cfi_personality 0x1b, unwind_personality"); /* as a 32-bit relative address */
    const struct guard guard = {on_throw, value, innermost};
    innermost = &guard;
    uintptr_t result = ((uintptr_t(*)(void *, int64_t))function)(object, argument);
    innermost = guard.outer;
    return result;
#else
    (void)on_throw, (void)value;
    return ((uintptr_t(*)(void *, int64_t))function)(object, argument);
#endif
}
