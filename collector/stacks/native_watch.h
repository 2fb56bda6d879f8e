/* Has the native stack of a rank taken while it seems stuck. */
#pragma once

#include <sys/types.h>

#include "collector/stacks/stack_log.h"

struct native_watch {             /* all zeroes to start with */
    pid_t unwinder;               /* or 0 */
    int answer;                   /* the file that it writes */
    int64_t started, stuck_since; /* of the last attempt */
    int64_t taken;                /* when the last one that succeeded started */
    int64_t debt;                 /* of processor time, when it last started */
};

/* Does not wait for the unwinder. */
void native_watch_advance(struct native_watch *watch, pid_t pid, int64_t stuck_since, int64_t now,
                          struct stack_log *log);

void native_watch_stop(struct native_watch *watch);
