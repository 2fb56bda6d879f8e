/* What /proc says about a process. */
#pragma once

#include <sys/types.h>

enum process_fate {
    PROCESS_ELSEWHERE, /* on another machine or in another container, so nothing is known */
    PROCESS_ALIVE,
    PROCESS_GONE
};

/* Its letter in ps, such as 'T' when stopped, and 'Z' from when it starts to exit. 0 if there is no
 * such process. */
char process_state(pid_t pid);

/* A text that no other process has had, on any machine. NULL if there is none. Free it. */
char *process_unique_id(pid_t pid);

enum process_fate process_fate(const char *mark);
