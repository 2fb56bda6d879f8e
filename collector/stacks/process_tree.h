/* What /proc says of a process's ids and children. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/memory.h"

/* Its id in its own pid namespace. */
pid_t process_own_pid(pid_t pid);

/* How often its first thread has gone to sleep. */
int64_t process_times_blocked(pid_t pid);

/* Adds the children of its first thread. */
void process_first_children(pid_t pid, int_vec *children);

/* Adds the children of all its threads. Returns how many files it had to read. */
size_t process_all_children(pid_t pid, int_vec *children);
