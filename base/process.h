/* What /proc says about a process. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

enum process_liveness {
    PROCESS_ELSEWHERE, /* on another machine or in another container, so nothing is known */
    PROCESS_ALIVE,
    PROCESS_GONE
};

/* Its letter in ps, such as 'T' when stopped, and 'Z' from when it starts to exit. 0 if there is no
 * such process. */
char process_state(pid_t pid);

bool process_is_alive(pid_t pid);

/* 0 if there is no such process. */
pid_t process_parent(pid_t pid);

/* What wait() will give its parent. False unless it has ended, and has not been reaped. */
bool process_zombie_status(pid_t pid, int *wait_status);

/* An id that no other process has had, on any machine. NULL if none can be made. Free it. */
char *process_unique_id(pid_t pid);

enum process_liveness process_liveness(const char *unique_id);
