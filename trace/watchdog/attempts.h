/* Keeps a log's last attempt apart from those before it, and from other jobs in its folder. */
#pragma once

#include "trace/watchdog/log_facts.h"

/* Drops the facts of files whose names say that they are of an older job, and of files that have
 * nothing to do with a failure. Then puts the rest in order of time. */
void attempts_order(struct job_log *log, string_vec *warnings);

/* Needs the facts in order, and with their ranks. */
void attempts_keep_last(struct job_log *log, string_vec *warnings);
