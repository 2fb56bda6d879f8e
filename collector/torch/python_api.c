/* What collector/python calls: through ctypes, or where each step pays for it, as built-ins. */
#include <dlfcn.h>
#include <unistd.h>

#include "collector/gpu/cupti.h"
#include "collector/inject/definitions.h"
#include "collector/inject/life.h"
#include "collector/torch/gloo_groups.h"
#include "collector/torch/named_spans.h"
#include "collector/torch/phases.h"
#include "collector/torch/python_abi.h"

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

/* These two return what ddptrace_setup_end needs. */
EXPORT int ddptrace_join_begin(int rank, int world_size)
{
    return (int)life_join_begin("init_process_group", rank, world_size);
}

EXPORT int ddptrace_setup_begin(const char *name, const int *members, int size)
{
    uint64_t key = hash_bytes(HASH_SEED, name, strlen(name));
    key = hash_bytes(key, members, (size_t)size * sizeof *members);
    return (int)life_setup_begin(&(struct setup_details){SETUP_GROUP, key, size, members});
}

EXPORT void ddptrace_setup_end(int call, int failed)
{
    life_setup_end(call, failed);
}

EXPORT void ddptrace_exception(const char *text, int length)
{
    life_exception(text, (size_t)length);
}

EXPORT void ddptrace_set_finished(int has_finished)
{
    struct ring *ring = session_ring;
    if (ring)
        ring->has_finished = has_finished;
}

EXPORT void ddptrace_group_begin(void)
{
    gloo_groups_begin();
}

EXPORT void ddptrace_group_end(const int *members, int size)
{
    gloo_groups_name(members, size);
}

EXPORT int ddptrace_span_name(const char *name)
{
    return named_spans_define(name);
}

EXPORT int ddptrace_pause_begin(enum span_kind kind)
{
    return phase_pause_begin(kind);
}

EXPORT void ddptrace_pause_end(enum span_kind kind, int name)
{
    phase_pause_end(kind, name);
}

EXPORT void ddptrace_pause_cancel(enum span_kind kind)
{
    phase_pause_cancel(kind);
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

static struct python_functions python;

static void find_python(void)
{
#define FIND(result, name, ...) python.name = dlsym(RTLD_DEFAULT, #name);
    PYTHON_FUNCTIONS(FIND)
    dlerror();
}

static enum span_kind kind_in(void *number)
{
    return (unsigned long)python.PyLong_AsLong(number) % SPAN_KIND_COUNT;
}

static void *begin(void *self, void *kind)
{
    (void)self;
    return python.PyLong_FromLong(phase_begin(kind_in(kind)));
}

static void *end(void *self, void *kind)
{
    (void)self;
    phase_end(kind_in(kind));
    return python.PyLong_FromLong(0);
}

static void *begin_named(void *self, void *name)
{
    (void)self;
    named_span_begin((int)python.PyLong_AsLong(name));
    return python.PyLong_FromLong(0);
}

static void *end_named(void *self, void *name)
{
    (void)self;
    named_span_end((int)python.PyLong_AsLong(name));
    return python.PyLong_FromLong(0);
}

static void *set_input_size(void *self, void *size)
{
    (void)self;
    phase_set_input_size(python.PyLong_AsLong(size));
    return python.PyLong_FromLong(0);
}

static void *end_step(void *self, void *nothing)
{
    (void)self, (void)nothing;
    phase_end_step();
    return python.PyLong_FromLong(0);
}

static void *end_script_step(void *self, void *earliest)
{
    (void)self;
    phase_end_script_step(python.PyLong_AsLong(earliest));
    return python.PyLong_FromLong(0);
}

/* For gc.callbacks. It must not be Python code: a signal handler that came due during the
 * collection would run inside it, where the interpreter discards SystemExit and Ctrl-C. */
static void *on_gc(void *self, void *arguments)
{
    static _Atomic int64_t start;
    (void)self;
    void *info = python.PyTuple_GetItem(arguments, 1);
    if (!info)
        return NULL;
    void *generation = NULL;
    if (python.PyUnicode_CompareWithASCIIString(python.PyTuple_GetItem(arguments, 0), "start") == 0)
        start = emit_span_start(SPAN_GC);
    else if (start && (generation = python.PyDict_GetItemString(info, "generation")))
        emit_span(SPAN_GC, start, monotonic_ns(), python.PyLong_AsLong(generation));
    return python.PyLong_FromLong(0);
}

static void *exception_recorder;

static void record_exception(void *exception)
{
    void *result = exception && exception_recorder
                       ? python.PyObject_CallFunctionObjArgs(exception_recorder, exception, NULL)
                       : NULL;
    python.Py_DecRef(result);
    python.PyErr_Clear();
}

/* The arguments of that event are the hook, and then the exception's type, value and traceback. */
static int on_audit(const char *event, void *arguments, void *unused)
{
    (void)unused;
    if (event[0] == 's' && strcmp(event, "sys.excepthook") == 0 && session_thread_id() == getpid())
        record_exception(python.PyTuple_GetItem(arguments, 2));
    return 0;
}

/* `recorder` is a Python function that takes an exception. */
EXPORT void ddptrace_watch_exceptions(void *recorder)
{
    find_python();
    python.Py_IncRef(recorder);
    exception_recorder = recorder;
    if (python.PySys_AddAuditHook)
        python.PySys_AddAuditHook(on_audit, NULL);
}

/* Calls two functions in turn, and records what the second raises. */
static void *call_watched(void *self, void *functions)
{
    (void)self;
    python.Py_DecRef(
        python.PyObject_CallFunctionObjArgs(python.PyTuple_GetItem(functions, 0), NULL));
    python.PyErr_Clear();
    void *function = python.PyTuple_GetItem(functions, 1);
    void *result = python.PyObject_CallFunctionObjArgs(function, NULL), *type, *value, *traceback;
    if (result)
        return result;
    python.PyErr_Fetch(&type, &value, &traceback);
    python.PyErr_NormalizeException(&type, &value, &traceback);
    if (value && traceback)
        python.PyException_SetTraceback(value, traceback);
    record_exception(value);
    python.PyErr_Restore(type, value, traceback);
    return NULL;
}

/* A new built-in function. */
EXPORT void *ddptrace_builtin(const char *name)
{
    static struct method methods[] = {{"begin", begin, TAKES_ONE, NULL},
                                      {"end", end, TAKES_ONE, NULL},
                                      {"begin_named", begin_named, TAKES_ONE, NULL},
                                      {"end_named", end_named, TAKES_ONE, NULL},
                                      {"end_step", end_step, TAKES_NOTHING, NULL},
                                      {"end_script_step", end_script_step, TAKES_ONE, NULL},
                                      {"on_gc", on_gc, TAKES_TUPLE, NULL},
                                      {"set_input_size", set_input_size, TAKES_ONE, NULL},
                                      {"call_watched", call_watched, TAKES_TUPLE, NULL}};
    find_python();
    for (size_t i = 0; python.PyCFunction_NewEx && i < sizeof methods / sizeof *methods; i++)
        if (strcmp(methods[i].name, name) == 0)
            return python.PyCFunction_NewEx(&methods[i], NULL, NULL);
    return NULL;
}
