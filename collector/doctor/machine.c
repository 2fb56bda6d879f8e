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

void examination_add(struct examination *examination, const char *topic, enum grade grade,
                     const char *advice, const char *format, ...)
{
    char fact[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(fact, sizeof fact, format, arguments);
    va_end(arguments);
    VEC_PUSH(examination->findings,
             (struct finding){topic, grade, make_printable(xstrdup(fact)), advice});
}

void examination_free(struct examination *examination)
{
    VEC_EACH (finding, examination->findings)
        free(finding->fact);
    VEC_FREE(examination->findings);
    free(examination->torch_cupti);
    free(examination->torch_nccl);
}

void examine_installation(struct examination *examination)
{
    char *library = installation_path("lib/" LIBRARY_NAME);
    char *hooks = installation_path("share/ddptrace/python/sitecustomize.py");
    const char *missing = access(library, R_OK) ? library : access(hooks, R_OK) ? hooks : NULL;
    int memory = shmget(IPC_PRIVATE, examination->config->buffer_kb * 1024, 0600);
    if (missing)
        examination_add(examination, "ddptrace", GRADE_BROKEN,
                        "Keep lib/ and share/ beside the bin/ that holds ddptrace.",
                        "%s is missing", missing);
    else if (memory < 0)
        examination_add(examination, "ddptrace", GRADE_BROKEN,
                        "Allow System V shared memory, or lower buffer_kb.", "no shared memory: %s",
                        strerror(errno));
    else
        examination_add(examination, "ddptrace", GRADE_OK, NULL,
                        "version " DDPTRACE_VERSION ", with %s", library);
    shmctl(memory, IPC_RMID, NULL);
    free(hooks);
    free(library);
}

/* Tries the nearest folder that exists, so that nothing is left behind. */
void examine_folder(struct examination *examination)
{
    char *existing =
        xformat("%s%s", examination->folder[0] == '/' ? "/" : "./", examination->folder);
    while (access(existing, F_OK) != 0 && errno == ENOENT && strrchr(existing, '/') > existing)
        *strrchr(existing, '/') = 0;
    char *trial = xformat("%s/.ddptrace-doctor-XXXXXX", existing);
    struct statvfs disk = {0};
    int file = mkstemp(trial);
    bool writable = file >= 0 && write(file, "", 1) == 1 && fstatvfs(file, &disk) == 0;
    int64_t room = (int64_t)(disk.f_bavail * disk.f_frsize);
    int64_t most = (examination->config->max_file_mb << 20) * examination->placement.world_size;
    if (!writable)
        examination_add(examination, "output", GRADE_BROKEN, "Choose another folder with -o.",
                        "%s cannot be written: %s", examination->folder, strerror(errno));
    else
        examination_add(examination, "output", room < most ? GRADE_PARTLY : GRADE_OK,
                        room < most ? "Lower max_file_mb, or the job's own files may find no room."
                                    : NULL,
                        "%s has %s free; %d rank%s may write %s", examination->folder,
                        format_bytes(room).text, examination->placement.world_size,
                        plural(examination->placement.world_size), format_bytes(most).text);
    if (file >= 0) {
        close(file);
        unlink(trial);
    }
    free(trial);
    free(existing);
}

static bool describe_offset(struct examination *examination, struct clock_sync *sync,
                            const clock_sample_vec *samples)
{
    struct probe_target target;
    if (samples->count) {
        const struct clock_sample *sample = &VEC_LAST(*samples);
        if (sample->error == 0 && sample->offset == 0) {
            examination_add(examination, "clock", GRADE_OK, NULL, "the same clock as rank 0's");
            return false;
        }
        examination_add(examination, "clock", GRADE_OK, NULL,
                        "%s%s +/- %s from rank 0's, which is corrected for",
                        sample->offset > 0 ? "+" : "", format_duration(sample->offset).text,
                        format_duration(sample->error).text);
    } else if (clock_sync_look(sync, &target)) {
        examination_add(
            examination, "clock", GRADE_PARTLY,
            "Allow UDP between the hosts. Until then, clocks come from the collectives.",
            "rank 0 does not answer clock probes");
    } else {
        examination_add(
            examination, "clock", GRADE_PARTLY,
            "Give -o a folder that all hosts share. Until then, clocks come from the collectives.",
            "nothing came from rank 0 through %s", examination->folder);
    }
    return true;
}

bool examine_clock(struct examination *examination)
{
    const struct placement *placement = &examination->placement;
    if (placement->world_size == 1 || !examination->config->probe_clocks) {
        examination_add(examination, "clock", GRADE_NONE,
                        placement->world_size == 1
                            ? "Run this under mpirun or srun to compare the hosts' clocks."
                            : NULL,
                        placement->world_size == 1 ? "one process" : "the config turns probes off");
        return false;
    }
    struct job_key key = job_key_with(job_key_find(environ, placement->world_size, 0), "doctor");
    int64_t patience = max64(examination->config->rendezvous_timeout_s, 1) * SECOND;
    struct clock_sync *sync =
        clock_sync_new(examination->folder, examination->config, wall_clock_epoch());
    bool is_own = true, is_new = placement->rank == 0 && access(examination->folder, F_OK) != 0;
    if (placement->rank == 0) {
        make_folder(examination->folder);
        clock_sync_lead(sync, &key, 0);
        examination_add(examination, "clock", GRADE_OK, NULL, "the reference for %d ranks",
                        placement->world_size);
    } else {
        clock_sample_vec samples = {0};
        clock_sync_follow(sync, &key, false);
        for (int64_t deadline = monotonic_ns() + patience;
             !samples.count && monotonic_ns() < deadline; poll(NULL, 0, 10))
            clock_sync_take(sync, &samples);
        is_own = describe_offset(examination, sync, &samples);
        clock_sync_measure(sync, PROBE_LEAVING);
        VEC_FREE(samples);
    }
    clock_sync_free(sync, placement->rank == 0 ? placement->world_size - 1 : 0, patience);
    if (is_new)
        rmdir(examination->folder);
    return is_own;
}
