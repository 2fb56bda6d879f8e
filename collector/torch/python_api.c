/* What collector/python calls: through ctypes, or where each step pays for it, as built-ins. */
#include <dlfcn.h>

#include "collector/gpu/cupti.h"
#include "collector/inject/definitions.h"
#include "collector/torch/gloo_groups.h"
#include "collector/torch/phases.h"

EXPORT void ddptrace_hooks_installed(void)
{
    session_saw(SAW_PYTHON_HOOK);
    cupti_look_again();
}

EXPORT void ddptrace_leave_cupti(void)
{
    cupti_hand_over();
}

EXPORT int ddptrace_join(int rank, int world_size)
{
    return session_join(rank, world_size);
}

EXPORT void ddptrace_group_begin(void)
{
    gloo_groups_begin();
}

EXPORT void ddptrace_group_end(const int *members, int size)
{
    gloo_groups_name(members, size);
}

EXPORT void ddptrace_note(const char *sentence)
{
    definitions_warn("%s", sentence);
}

/* For programs without PyTorch. The times are CLOCK_MONOTONIC's. */
EXPORT void ddptrace_step(int64_t start, int64_t end)
{
    phase_mark_step(start, end);
}

/* All of this is in CPython's stable ABI, so one build serves every version. */
enum {
    TAKES_TUPLE = 1,
    TAKES_NOTHING = 4,
    TAKES_ONE = 8
};

struct method {
    const char *name;
    void *(*function)(void *self, void *arguments);
    int takes;
    const char *documentation;
};

static struct {
    void *(*from_long)(long number);
    long (*as_long)(void *number);
    void *(*tuple_item)(void *tuple, intptr_t index);
    void *(*dictionary_item)(void *dictionary, const char *key);
    int (*compare)(void *string, const char *with);
} python;

static enum span_kind kind_in(void *number)
{
    return (unsigned long)python.as_long(number) % SPAN_KIND_COUNT;
}

static void *begin(void *self, void *kind)
{
    (void)self;
    return python.from_long(phase_begin(kind_in(kind)));
}

static void *end(void *self, void *kind)
{
    (void)self;
    phase_end(kind_in(kind));
    return python.from_long(0);
}

static void *set_input_size(void *self, void *size)
{
    (void)self;
    phase_set_input_size(python.as_long(size));
    return python.from_long(0);
}

static void *end_step(void *self, void *nothing)
{
    (void)self, (void)nothing;
    phase_end_step();
    return python.from_long(0);
}

/* For gc.callbacks. It must not be Python code: a signal handler that came due during the
 * collection would run inside it, where the interpreter discards SystemExit and Ctrl-C. */
static void *on_gc(void *self, void *arguments)
{
    static _Atomic int64_t start;
    (void)self;
    void *info = python.tuple_item(arguments, 1);
    if (!info)
        return NULL;
    void *generation = NULL;
    if (python.compare(python.tuple_item(arguments, 0), "start") == 0)
        start = emit_span_start(SPAN_GC);
    else if (start && (generation = python.dictionary_item(info, "generation")))
        emit_span(SPAN_GC, start, monotonic_ns(), python.as_long(generation));
    return python.from_long(0);
}

/* A new built-in function, by its place in the table. */
EXPORT void *ddptrace_builtin(int index)
{
    static struct method methods[] = {{"begin", begin, TAKES_ONE, NULL},
                                      {"end", end, TAKES_ONE, NULL},
                                      {"end_step", end_step, TAKES_NOTHING, NULL},
                                      {"on_gc", on_gc, TAKES_TUPLE, NULL},
                                      {"set_input_size", set_input_size, TAKES_ONE, NULL}};
    void *(*create)(struct method *, void *, void *) = dlsym(RTLD_DEFAULT, "PyCFunction_NewEx");
    python.from_long = dlsym(RTLD_DEFAULT, "PyLong_FromLong");
    python.as_long = dlsym(RTLD_DEFAULT, "PyLong_AsLong");
    python.tuple_item = dlsym(RTLD_DEFAULT, "PyTuple_GetItem");
    python.dictionary_item = dlsym(RTLD_DEFAULT, "PyDict_GetItemString");
    python.compare = dlsym(RTLD_DEFAULT, "PyUnicode_CompareWithASCIIString");
    return create ? create(&methods[index], NULL, NULL) : NULL;
}
