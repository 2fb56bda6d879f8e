/* Works out which rank of the job each fact is of. */
#pragma once

#include "trace/watchdog/log_facts.h"

/* By labels, and by numbers in groups. Drops what only repeats, and exceptions that were caught. */
void writers_find(struct job_log *log);

/* Within one attempt: gives tracebacks with no rank to the rank that torchrun saw exit, and sees
 * whether the ranks that were assumed can be right. */
void writers_settle(struct job_log *log);
