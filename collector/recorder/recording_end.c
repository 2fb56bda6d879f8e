#include "collector/recorder/recording_end.h"

#include <sys/shm.h>
#include <sys/wait.h>

#include "base/process.h"

#define SLOWEST_DEATH (30 * SECOND)

bool recording_is_attached(const struct recording *recording)
{
    struct shmid_ds status;
    return recording->reader.ring && shmctl(recording->memory_id, IPC_STAT, &status) == 0 &&
           status.shm_nattch > 1;
}

/* A killed process can take seconds to release its memory and GPU. That is not part of a hang. */
void recording_watch_for_death(struct recording *recording, int64_t now)
{
    char state = process_state(recording->pid);
    end_watch_update(&recording->end, state);
    if (state && state != 'Z' && !recording->end.has_ended)
        recording->died = 0;
    else if (!recording->died && (state || !recording_is_attached(recording)))
        recording->died = now;
}

bool recording_process_is_gone(const struct recording *recording)
{
    if (!recording->reader.ring)
        return recording->end.has_ended;
    return recording->joined &&
           (!recording_is_attached(recording) || recording->reader.ring->abandoned);
}

int64_t recording_dead_for(const struct recording *recording)
{
    return recording->died ? recording_now(recording) - recording->died : 0;
}

/* A process lets go of its memory before it has a status. */
bool recording_is_over(const struct recording *recording)
{
    return recording_process_is_gone(recording) &&
           (recording->end.has_ended || process_is_alive(recording->pid) ||
            recording_dead_for(recording) > SLOWEST_DEATH);
}

static const int *known_status(const struct recording *recording, const int *wait_status)
{
    return wait_status                 ? wait_status
           : recording->end.has_status ? &recording->end.wait_status
                                       : NULL;
}

bool recording_has_failed(const struct recording *recording)
{
    const int *status = known_status(recording, NULL);
    return status ? *status != 0 : recording->has_exception;
}

bool recording_was_killed(const struct recording *recording, const int *wait_status)
{
    wait_status = known_status(recording, wait_status);
    return wait_status && WIFSIGNALED(*wait_status);
}

struct record recording_end_record(const struct recording *recording, const int *wait_status)
{
    wait_status = known_status(recording, wait_status);
    const struct ring *ring = recording->reader.ring;
    int exit_status = ring ? ring->exit_status : -1;
    int64_t now = recording_now(recording);
    /* A process whose first thread has ended looks dead too, and may live on. */
    struct record end = {RECORD_END, now - recording->died < SLOWEST_DEATH ? recording->died : now,
                         END_FIELDS, .fields = {END_VANISHED}};
    if (ring && ring->has_finished) {
        end.fields[END_HOW] = END_EXITED;
    } else if (wait_status && WIFSIGNALED(*wait_status)) {
        end.fields[END_HOW] = END_SIGNALLED;
        end.fields[END_CODE] = WTERMSIG(*wait_status);
        end.fields[END_OUT_OF_MEMORY] =
            WTERMSIG(*wait_status) == SIGKILL && end_watch_saw_oom_kill(&recording->end);
    } else if (wait_status || exit_status >= 0) {
        end.fields[END_HOW] = END_EXITED;
        end.fields[END_CODE] = wait_status ? WEXITSTATUS(*wait_status) : exit_status;
    } else if (ring ? recording_is_attached(recording) : !recording->died) {
        end.fields[END_HOW] = END_LEFT;
    }
    return end;
}
