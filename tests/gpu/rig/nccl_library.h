/* The real libnccl in this process. It links the CUDA runtime statically, so preloading cannot
 * replace that. But its wheels keep their symbol table, by which each function can be patched. */
#pragma once

#include <stddef.h>

/* Makes NCCL's CUDA calls jump to ours. Does nothing if no libnccl is loaded, or a second time. */
void nccl_library_redirect(void);

/* The rig's function of that name, or one that fails and says that it is missing. */
void *rig_function_named(const char *name);

/* Of a kernel's stub on the host, which has the kernel's own mangled name; or NULL. */
const char *nccl_library_name_of(const void *stub);

void *nccl_library_symbol(const char *name);
