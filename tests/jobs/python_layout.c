/* Holds collector/stacks/python_layout.c to the headers of the Python that this is compiled with,
 * and prints what differs. */
#if __has_include(<internal/pycore_runtime.h>)
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#elif PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif
#include <dlfcn.h>
#include <stddef.h>

#include "collector/stacks/python_layout.h"

#define EXPECT(name, value)                                                                        \
    (layout.name == (value) ||                                                                     \
     (wrong += printf("%s is %zu, not %zu\n", #name, (size_t)(value), (size_t)layout.name)))
#define OFFSET(name, type, member) EXPECT(name, offsetof(type, member))

/* Called by that Python, through ctypes. */
int count_wrong_offsets(void)
{
    struct python_layout layout;
    int wrong = 0;
    if (!python_layout_of_version(&layout, PY_MINOR_VERSION) &&
        !python_layout_of_runtime(&layout, dlsym(RTLD_DEFAULT, "_PyRuntime")))
        return -1;
    OFFSET(runtime_interpreters, _PyRuntimeState, interpreters.head);
    OFFSET(interpreter_next, PyInterpreterState, next);
    OFFSET(thread_next, PyThreadState, next);
    OFFSET(thread_interpreter, PyThreadState, interp);
    OFFSET(thread_pthread, PyThreadState, thread_id);
    OFFSET(gil_holder, struct _gil_runtime_state, last_holder);
    OFFSET(gil_locked, struct _gil_runtime_state, locked);
    OFFSET(code_file, PyCodeObject, co_filename);
    OFFSET(code_name, PyCodeObject, co_name);
    OFFSET(code_first_line, PyCodeObject, co_firstlineno);
    OFFSET(object_type, PyObject, ob_type);
    OFFSET(object_size, PyBytesObject, ob_base.ob_size);
    OFFSET(bytes_data, PyBytesObject, ob_sval);
    OFFSET(string_length, PyASCIIObject, length);
    OFFSET(string_state, PyASCIIObject, state);
    EXPECT(string_ascii_data, sizeof(PyASCIIObject));
    EXPECT(string_wide_data, sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION == 9
    OFFSET(code_lines, PyCodeObject, co_lnotab);
#else
    OFFSET(code_lines, PyCodeObject, co_linetable);
#endif
#if PY_MINOR_VERSION <= 11
    OFFSET(gil, _PyRuntimeState, ceval.gil);
#else
    OFFSET(gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION <= 10
    OFFSET(interpreter_threads, PyInterpreterState, tstate_head);
    OFFSET(thread_frame, PyThreadState, frame);
    OFFSET(frame_caller, PyFrameObject, f_back);
    OFFSET(frame_code, PyFrameObject, f_code);
    OFFSET(frame_instruction, PyFrameObject, f_lasti);
#else
    OFFSET(interpreter_threads, PyInterpreterState, threads.head);
    OFFSET(thread_tid, PyThreadState, native_thread_id);
    OFFSET(frame_caller, _PyInterpreterFrame, previous);
    OFFSET(frame_owner, _PyInterpreterFrame, owner);
    OFFSET(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
    OFFSET(thread_frame, PyThreadState, cframe);
    OFFSET(cframe_frame, _PyCFrame, current_frame);
    OFFSET(frame_code, _PyInterpreterFrame, f_code);
    OFFSET(frame_instruction, _PyInterpreterFrame, prev_instr);
#elif PY_MINOR_VERSION >= 13
    OFFSET(thread_frame, PyThreadState, current_frame);
    OFFSET(frame_code, _PyInterpreterFrame, f_executable);
    OFFSET(frame_instruction, _PyInterpreterFrame, instr_ptr);
#endif
#if PY_MINOR_VERSION >= 14 && defined(Py_GIL_DISABLED)
    OFFSET(frame_copy, _PyInterpreterFrame, tlbc_index);
    OFFSET(code_copies, PyCodeObject, co_tlbc);
#endif
    return wrong;
}
#endif
