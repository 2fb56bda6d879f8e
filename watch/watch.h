/* Follows the newest run in a folder, and keeps a state of it. The caller has the clock. */
#pragma once

#include "watch/windows.h"

struct watch_options {
    int64_t hang_after;
    int64_t linger; /* how long a run that has ended waits for a restart; UNKNOWN for the usual */
    bool is_once;   /* the first refresh is the last */
    bool is_unhurried; /* for a simulated clock: processor time does not count */
};

/* Set `options` and the folder's path, needs and `recent`; the rest starts as zeroes. */
struct watch {
    struct watch_options options;
    struct folder folder;
    struct watch_state state;

    struct step_windows windows;
    watch_finding_vec hidden;                /* the findings, while a hang replaces them */
    int64_t started, steps_due, trouble_due; /* on the caller's clock */
    int64_t hang_due;         /* when the wait at hand becomes a hang; 0 without one */
    int64_t crashed_at;       /* when it first showed the crash; or 0 */
    int64_t hung_at, sure_at; /* when it last hung, or 0; and last left no doubt */
    bool has_finished, has_told_crash;
    struct names warnings; /* that have been told, without their figures */
};

/* Reads what is new, and brings the state and its events up to date. */
void watch_refresh(struct watch *watch, int64_t now);

/* The time of the next refresh, which is sooner than `usual` when a hang is about to be told. */
int64_t watch_next_refresh(const struct watch *watch, int64_t now, int64_t usual);

/* Whether the run had ended before the first refresh. */
bool watch_came_late(const struct watch *watch);

/* Whether the run has ended, and no other has followed. */
bool watch_is_done(const struct watch *watch, int64_t now);

void watch_free(struct watch *watch);
