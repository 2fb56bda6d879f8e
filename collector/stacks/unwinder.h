/* Prints the native stack of a process's first thread. It is a process of its own, so that neither
 * libdw's memory nor a crash in it can reach the recorder. */
#pragma once

#include <sys/types.h>

/* Of the ddptrace program. It is not for users, so the help leaves it out. */
#define UNWINDER_COMMAND "unwind-for-recorder"

/* Writes each frame, innermost first, as its line, a space, its function_text and a zero byte. On
 * failure it writes the reason instead. Returns the exit status. */
int unwinder_run(pid_t pid);
