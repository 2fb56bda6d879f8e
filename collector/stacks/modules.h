/* The programs and libraries that another process has loaded, and the symbols that they export.
 * All is read from its memory, so it does not matter where their files are, or if they still are.
 */
#pragma once

#include "collector/stacks/remote.h"

/* Adds where the program starts, and then each library with `part` in its file's name. Returns
 * whether any of them has it there. */
bool modules_find(pid_t pid, const char *part, address_vec *starts);

/* The address of a symbol in the first of these modules that defines it, or 0. */
uint64_t modules_symbol(pid_t pid, const address_vec *starts, const char *name);
