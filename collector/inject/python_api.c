/* What collector/python calls, through ctypes. */
#include "collector/gpu/cupti.h"
#include "collector/inject/gloo_groups.h"

EXPORT void ddptrace_hooks_installed(void)
{
    session_saw(SAW_PYTHON_HOOK);
    cupti_look_again();
}

EXPORT int64_t ddptrace_now(void)
{
    return monotonic_ns();
}

EXPORT int64_t ddptrace_span_start(int kind)
{
    return emit_span_start(kind);
}

EXPORT void ddptrace_leave_cupti(void)
{
    cupti_hand_over("torch.profiler");
}

/* A negative rank takes the launcher's. */
EXPORT int ddptrace_join(int rank, int world_size)
{
    return rank < 0 ? session_join_as_launched() : session_join(rank, world_size);
}

EXPORT void ddptrace_group_begin(void)
{
    gloo_groups_begin();
}

EXPORT void ddptrace_group_end(const int *members, int size)
{
    gloo_groups_name(members, size);
}

/* Returns whether this process is being recorded. */
EXPORT int ddptrace_span(int kind, int64_t start, int64_t end, int64_t value)
{
    emit_span(kind, start, end, value);
    return session_ring != NULL;
}

EXPORT void ddptrace_step(int64_t start, int64_t end)
{
    emit_step(start, end);
}

EXPORT void ddptrace_note(const char *sentence)
{
    emit_note(sentence);
}

static struct {
    int (*compare)(void *string, const char *with);
    void *(*get_item)(void *dictionary, const char *key);
    long (*as_long)(void *number);
} python;

/* PyUnicode_CompareWithASCIIString, PyDict_GetItemString and PyLong_AsLong. */
EXPORT void ddptrace_use_python(void *compare, void *get_item, void *as_long)
{
    python.compare = compare;
    python.get_item = get_item;
    python.as_long = as_long;
}

/* For gc.callbacks. It must not be Python code: a signal handler that came due during the
 * collection would run inside it, where the interpreter discards SystemExit and Ctrl-C. */
EXPORT void ddptrace_on_gc(void *phase, void *info)
{
    static _Atomic int64_t start;
    if (python.compare(phase, "start") == 0) {
        start = emit_span_start(SPAN_GC);
        return;
    }
    void *generation = python.get_item(info, "generation");
    if (start && generation)
        emit_span(SPAN_GC, start, monotonic_ns(), python.as_long(generation));
}
