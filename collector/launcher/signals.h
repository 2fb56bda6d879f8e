/* Passes each signal on to the command exactly once.
 *
 * The command stays in the launcher's process group, as if it had been started directly. A signal
 * sent to the group, as by mpirun or Ctrl-C, reaches it without us, and a second copy would cut
 * short its clean-up. The recorder is in the group too, so it serves as a witness: what it did not
 * get was sent to the supervisor alone. */
#pragma once

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct signal_relay {
    pid_t recorder;      /* the caller sets it */
    int recorder_status; /* if it was reaped with the orphans */
    sigset_t relayed, original_mask;
    struct sigaction original_child_action;
    int own_signal; /* which is not relayed; or 0 */
    int64_t command_start;
    _Atomic int64_t *witnessed; /* by signal: when the recorder last got it; in shared memory */
};

/* Call before forking. Blocks the signals. The command starts out ignoring `own_signal`, as
 * mpirun sends to the whole group. */
void signal_relay_init(struct signal_relay *relay, int own_signal);

/* In the recorder. */
void signal_relay_witness(struct signal_relay *relay);

/* In the command: restores what the launcher was started with. */
void signal_relay_undo(const struct signal_relay *relay);

/* In the supervisor: relays until the command ends, or returns false at our own signal. */
bool signal_relay_run(struct signal_relay *relay, pid_t command, int *wait_status);

/* Ends this process by that signal, without a core dump to overwrite the command's. */
void die_of_signal(int signal_number);
