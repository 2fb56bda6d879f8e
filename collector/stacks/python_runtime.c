#include "collector/stacks/python_runtime.h"

#include <stdio.h>
#include <string.h>

#include "collector/stacks/modules.h"

/* Py_Version came with 3.11. Before, a function that each version added tells it. */
static int minor_version(pid_t pid, const address_vec *modules)
{
    uint64_t version = modules_symbol(pid, modules, "Py_Version");
    if (version)
        return (int)(remote_pointer(pid, version) >> 16 & 0xff);
    if (modules_symbol(pid, modules, "Py_NewRef"))
        return 10;
    return modules_symbol(pid, modules, "PyFrame_GetBack") ? 9 : 0;
}

static bool find_layout(struct python_runtime *runtime, int minor)
{
    uint64_t words[DEBUG_OFFSETS_WORDS];
    return python_layout_of_version(&runtime->layout, minor) ||
           (remote_read(runtime->pid, runtime->address, words, sizeof words) &&
            python_layout_of_runtime(&runtime->layout, words));
}

enum python_presence python_runtime_find(struct python_runtime *runtime, pid_t pid)
{
    address_vec modules = {0};
    enum python_presence presence = PYTHON_ABSENT;
    modules_find(pid, "python", &modules);
    /* This is asked first, as the loader may be mapping Python right now. It is a function, as a
     * program may have copies of a library's variables before the library is loaded. */
    bool is_loaded = modules_symbol(pid, &modules, "Py_GetVersion");
    *runtime = (struct python_runtime){pid, modules_symbol(pid, &modules, "_PyRuntime"),
                                       .code_type = modules_symbol(pid, &modules, "PyCode_Type")};
    if (is_loaded && runtime->code_type)
        presence = find_layout(runtime, minor_version(pid, &modules)) && runtime->address
                       ? PYTHON_FOUND
                       : PYTHON_UNKNOWN;
    VEC_FREE(modules);
    return presence;
}

bool python_seems_present(pid_t pid)
{
    address_vec modules = {0};
    char path[64], program[4096] = "";
    bool has_module = modules_find(pid, "python", &modules);
    VEC_FREE(modules);
    snprintf(path, sizeof path, "/proc/%d/cmdline", (int)pid);
    FILE *file = has_module ? NULL : fopen(path, "re");
    if (!file)
        return has_module;
    bool is_named = fgets(program, sizeof program, file) && strstr(basename(program), "python");
    fclose(file);
    return is_named;
}
