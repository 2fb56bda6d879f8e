/* The checks that load no foreign code. */
#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/output.h"
#include "base/text.h"
#include "base/version.h"
#include "collector/channel.h"
#include "collector/clock/clock_sync.h"
#include "collector/config/installation.h"
#include "collector/doctor/doctor.h"

void doctor_add(struct doctor *doctor, const char *topic, enum grade grade, const char *advice,
                const char *format, ...)
{
    char fact[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fact, sizeof fact, format, arguments);
    va_end(arguments);
    VEC_PUSH(doctor->results,
             (struct check_result){topic, grade, make_printable(xstrdup(fact)), advice});
}

void doctor_free(struct doctor *doctor)
{
    VEC_EACH (check_result, doctor->results)
        free(check_result->fact);
    VEC_FREE(doctor->results);
    free(doctor->torch_cupti);
    free(doctor->torch_nccl);
}

void doctor_check_installation(struct doctor *doctor)
{
    char *library = installation_path(LIBRARY_FOLDER "/" LIBRARY_NAME);
    char *hooks = installation_path("share/ddptrace/python/sitecustomize.py");
    const char *missing = access(library, R_OK) ? library : access(hooks, R_OK) ? hooks : NULL;
    int memory = shmget(IPC_PRIVATE, doctor->config->buffer_kb * 1024, 0600);
    if (missing)
        doctor_add(doctor, "ddptrace", GRADE_BROKEN,
                   "Keep " LIBRARY_FOLDER "/ and share/ beside the bin/ that holds ddptrace.",
                   "%s is missing", missing);
    else if (memory < 0)
        doctor_add(doctor, "ddptrace", GRADE_BROKEN,
                   "Allow System V shared memory, or lower buffer_kb.", "no shared memory: %s",
                   strerror(errno));
    else
        doctor_add(doctor, "ddptrace", GRADE_OK, NULL, "version " DDPTRACE_VERSION ", with %s",
                   library);
    shmctl(memory, IPC_RMID, NULL);
    free(hooks);
    free(library);
}

/* Tries the nearest folder that exists, so that nothing is left behind. */
void doctor_check_folder(struct doctor *doctor)
{
    char *existing = xformat("%s%s", doctor->folder[0] == '/' ? "/" : "./", doctor->folder);
    while (access(existing, F_OK) != 0 && errno == ENOENT && strrchr(existing, '/') > existing)
        *strrchr(existing, '/') = 0;
    char *test_path = xformat("%s/.ddptrace-doctor-XXXXXX", existing);
    struct statvfs disk = {0};
    int file = mkstemp(test_path);
    bool writable = file >= 0 && write(file, "", 1) == 1 && fstatvfs(file, &disk) == 0;
    int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize);
    int64_t most = (doctor->config->max_file_mb << 20) * doctor->placement.world_size;
    if (!writable)
        doctor_add(doctor, "output", GRADE_BROKEN, "Choose another folder with -o.",
                   "%s cannot be written: %s", doctor->folder, strerror(errno));
    else
        doctor_add(doctor, "output", room < most ? GRADE_PARTLY : GRADE_OK,
                   room < most ? "Lower max_file_mb, or the job's own files may find no room."
                               : NULL,
                   "%s has %s free; %d rank%s may write %s", doctor->folder,
                   format_bytes(room).text, doctor->placement.world_size,
                   plural(doctor->placement.world_size), format_bytes(most).text);
    if (file >= 0) {
        close(file);
        unlink(test_path);
    }
    free(test_path);
    free(existing);
}

static bool describe_offset(struct doctor *doctor, struct clock_sync *sync,
                            const clock_sample_vec *samples)
{
    struct probe_target target;
    if (samples->count) {
        const struct clock_sample *sample = &VEC_LAST(*samples);
        if (sample->error == 0 && sample->offset == 0) {
            doctor_add(doctor, "clock", GRADE_OK, NULL, "the same clock as rank 0's");
            return false;
        }
        doctor_add(doctor, "clock", GRADE_OK, NULL,
                   "%s%s +/- %s from rank 0's, which is corrected for",
                   sample->offset > 0 ? "+" : "", format_duration(sample->offset).text,
                   format_duration(sample->error).text);
    } else if (clock_sync_look(sync, &target)) {
        doctor_add(doctor, "clock", GRADE_PARTLY,
                   "Allow UDP between the hosts. Until then, clocks come from the collectives.",
                   "rank 0 does not answer clock probes");
    } else {
        doctor_add(
            doctor, "clock", GRADE_PARTLY,
            "Give -o a folder that all hosts share. Until then, clocks come from the collectives.",
            "nothing came from rank 0 through %s", doctor->folder);
    }
    return true;
}

bool doctor_check_clock(struct doctor *doctor)
{
    const struct placement *placement = &doctor->placement;
    if (placement->world_size == 1 || !doctor->config->probe_clocks) {
        doctor_add(doctor, "clock", GRADE_NONE,
                   placement->world_size == 1
                       ? "Run this under mpirun or srun to compare the hosts' clocks."
                       : NULL,
                   placement->world_size == 1 ? "one process" : "the config turns probes off");
        return false;
    }
    struct job_key key = job_key_with(job_key_find(environ, placement->world_size, 0), "doctor");
    int64_t timeout = max64(doctor->config->rendezvous_timeout_s, 1) * SECOND;
    struct clock_sync *sync = clock_sync_new(doctor->folder, doctor->config, wall_clock_epoch());
    bool is_own = true, is_new = placement->rank == 0 && access(doctor->folder, F_OK) != 0;
    if (placement->rank == 0) {
        make_folder(doctor->folder);
        clock_sync_lead(sync, &key, 0);
        doctor_add(doctor, "clock", GRADE_OK, NULL, "the reference for %d ranks",
                   placement->world_size);
    } else {
        clock_sample_vec samples = {0};
        clock_sync_follow(sync, &key, false);
        for (int64_t deadline = monotonic_ns() + timeout;
             !samples.count && monotonic_ns() < deadline; poll(NULL, 0, 10))
            clock_sync_take(sync, &samples);
        is_own = describe_offset(doctor, sync, &samples);
        clock_sync_measure(sync, PROBE_LEAVING);
        VEC_FREE(samples);
    }
    clock_sync_free(sync, placement->rank == 0 ? placement->world_size - 1 : 0, timeout);
    if (is_new)
        rmdir(doctor->folder);
    return is_own;
}
