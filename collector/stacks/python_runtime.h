/* Finds CPython in another process, and tells its version. */
#pragma once

#include "collector/stacks/python_layout.h"
#include "collector/stacks/remote.h"

enum python_presence {
    PYTHON_ABSENT,
    PYTHON_FOUND,
    PYTHON_UNKNOWN, /* of a version whose layout is not known */
};

struct python_runtime {
    pid_t pid;
    uint64_t address, code_type; /* of _PyRuntime and PyCode_Type */
    struct python_layout layout;
};

/* For PYTHON_UNKNOWN, `layout.minor` is the version, or 0 if it is older than any known. */
enum python_presence python_runtime_find(struct python_runtime *runtime, pid_t pid);

/* By the names of its files, for a process whose memory cannot be read. */
bool python_seems_present(pid_t pid);
