/* Prints the offsets that collector/stacks/python_layout.c must have for the Python whose headers
 * this is compiled with. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#include <stddef.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#endif

#define SHOW(name, type, member) printf("%s %zu\n", #name, offsetof(type, member))

int main(void)
{
    SHOW(runtime_interpreters, _PyRuntimeState, interpreters.head);
    SHOW(interpreter_next, PyInterpreterState, next);
    SHOW(thread_next, PyThreadState, next);
    SHOW(thread_interpreter, PyThreadState, interp);
    SHOW(thread_pthread, PyThreadState, thread_id);
    SHOW(gil_holder, struct _gil_runtime_state, last_holder);
    SHOW(gil_locked, struct _gil_runtime_state, locked);
    SHOW(code_file, PyCodeObject, co_filename);
    SHOW(code_name, PyCodeObject, co_name);
    SHOW(code_first_line, PyCodeObject, co_firstlineno);
    SHOW(object_type, PyObject, ob_type);
    SHOW(bytes_size, PyBytesObject, ob_base.ob_size);
    SHOW(bytes_data, PyBytesObject, ob_sval);
    SHOW(string_length, PyASCIIObject, length);
    SHOW(string_state, PyASCIIObject, state);
    printf("string_ascii_data %zu\nstring_wide_data %zu\n", sizeof(PyASCIIObject),
           sizeof(PyCompactUnicodeObject));
#if PY_MINOR_VERSION <= 11
    SHOW(gil, _PyRuntimeState, ceval.gil);
#else
    SHOW(gil, PyInterpreterState, ceval.gil);
#endif
#if PY_MINOR_VERSION <= 10
    SHOW(interpreter_threads, PyInterpreterState, tstate_head);
    SHOW(thread_frame, PyThreadState, frame);
    SHOW(frame_caller, PyFrameObject, f_back);
    SHOW(frame_code, PyFrameObject, f_code);
    SHOW(frame_instruction, PyFrameObject, f_lasti);
#else
    SHOW(interpreter_threads, PyInterpreterState, threads.head);
    SHOW(thread_tid, PyThreadState, native_thread_id);
    SHOW(thread_frame, PyThreadState, cframe);
    SHOW(cframe_frame, _PyCFrame, current_frame);
    SHOW(frame_caller, _PyInterpreterFrame, previous);
    SHOW(frame_code, _PyInterpreterFrame, f_code);
    SHOW(frame_instruction, _PyInterpreterFrame, prev_instr);
    SHOW(frame_owner, _PyInterpreterFrame, owner);
    SHOW(code_instructions, PyCodeObject, co_code_adaptive);
#endif
#if PY_MINOR_VERSION == 9
    SHOW(code_lines, PyCodeObject, co_lnotab);
#else
    SHOW(code_lines, PyCodeObject, co_linetable);
#endif
    return 0;
}
