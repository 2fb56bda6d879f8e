/* The functions of the job's CPython that we call. All but one are in its stable ABI, and that one
 * has not changed since 3.8, so one build serves every version. */
#pragma once

#include <stdint.h>

#define PYTHON_FUNCTIONS(X)                                                                        \
    X(void *, PyCFunction_NewEx, void *method, void *self, void *module)                           \
    X(void *, PyLong_FromLong, long number)                                                        \
    X(long, PyLong_AsLong, void *number)                                                           \
    X(void *, PyTuple_GetItem, void *tuple, intptr_t index)                                        \
    X(void *, PyDict_GetItemString, void *dictionary, const char *key)                             \
    X(int, PyUnicode_CompareWithASCIIString, void *string, const char *with)                       \
    X(void *, PyObject_CallFunctionObjArgs, void *function, ...)                                   \
    X(void, Py_IncRef, void *object)                                                               \
    X(void, Py_DecRef, void *object)                                                               \
    X(void, PyErr_Clear, void)                                                                     \
    X(void, PyErr_Fetch, void **type, void **value, void **traceback)                              \
    X(void, PyErr_NormalizeException, void **type, void **value, void **traceback)                 \
    X(void, PyErr_Restore, void *type, void *value, void *traceback)                               \
    X(int, PyException_SetTraceback, void *exception, void *traceback)                             \
    X(int, PySys_AddAuditHook, int (*hook)(const char *, void *, void *), void *context)

#define AS_POINTER(result, name, ...) result (*name)(__VA_ARGS__);
struct python_functions {
    PYTHON_FUNCTIONS(AS_POINTER)
};
