#include "collector/launcher/recording.h"

#include <cJSON.h>
#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "base/version.h"
#include "collector/channel.h"
#include "collector/ranges.h"

/* So that a SIGKILL to everything costs less than a second. */
#define FLUSH_INTERVAL (400 * MILLISECOND)
#define HEARTBEAT_INTERVAL SECOND
#define MOST_CPUS 8192

static int64_t file_time_now(const struct recording *recording)
{
    return monotonic_ns() + recording->from_launcher;
}

static void add_affinity(cJSON *json, pid_t pid)
{
    cpu_set_t cpus[MOST_CPUS / CPU_SETSIZE];
    int numbers[MOST_CPUS], count = 0;
    if (sched_getaffinity(pid, sizeof cpus, cpus) != 0)
        return;
    for (int cpu = 0; cpu < MOST_CPUS; cpu++)
        if (CPU_ISSET_S(cpu, sizeof cpus, cpus))
            numbers[count++] = cpu;
    char *list = xcalloc(RANGES_SIZE(count), 1);
    write_ranges(list, numbers, count);
    cJSON_AddStringToObject(json, "affinity", list);
    free(list);
}

static void add_nccl_settings(cJSON *json, char *const *environment)
{
    cJSON *settings = cJSON_AddObjectToObject(json, "nccl");
    for (; *environment; environment++) {
        const char *equals = strchr(*environment, '=');
        if (!equals || !text_starts(text_of(*environment), "NCCL_"))
            continue;
        char *name = xstrndup(*environment, equals - *environment);
        cJSON_AddStringToObject(settings, name, equals + 1);
        free(name);
    }
}

static void write_identity(struct recording *recording, const struct recording_setup *setup)
{
    char host[HOST_SIZE] = "";
    gethostname(host, sizeof host - 1);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "rank", setup->rank);
    cJSON_AddNumberToObject(json, "world_size", setup->world_size);
    cJSON_AddBoolToObject(json, "rank_is_assumed", setup->assumed);
    cJSON_AddStringToObject(json, "job", setup->key.name);
    cJSON_AddBoolToObject(json, "job_is_unique", setup->key.unique);
    cJSON_AddStringToObject(json, "launcher", setup->launcher_id);
    cJSON_AddStringToObject(json, "host", host);
    cJSON_AddNumberToObject(json, "pid", setup->pid);
    add_affinity(json, setup->pid);
    add_nccl_settings(json, setup->environment);
    cJSON_AddStringToObject(json, "detail",
                            setup->config->plan.inside == DETAIL_FULL ? "full" : "light");
    cJSON_AddStringToObject(json, "ddptrace", DDPTRACE_VERSION);
    char *text = cJSON_PrintUnformatted(json);
    rank_writer_add(&recording->writer,
                    &(struct record){RECORD_IDENTITY, file_time_now(recording), .text = text,
                                     .text_length = text ? strlen(text) : 0});
    cJSON_free(text);
    cJSON_Delete(json);
}

/* System V memory, because it is no file: it needs no descriptor in the job, no file-size limit
 * applies to it, and the kernel counts who has it attached. */
static bool create_ring(struct recording *recording, const struct record_config *config)
{
    size_t size = sizeof(struct ring) + (size_t)config->buffer_kb * 1024;
    int id = shmget(IPC_PRIVATE, size, 0600);
    if (id < 0)
        return false;
    struct ring *ring = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL); /* Linux keeps it, open to others, until the last has left */
    if ((intptr_t)ring == -1)
        return false;
    ring_init(ring, size, config->plan);
    recording->memory_id = id;
    recording->reader = (struct ring_reader){.ring = ring, .capacity = ring->capacity};
    return true;
}

static void relate_clocks(struct recording *recording, const struct recording_setup *setup)
{
    bool one_clock = abs64(setup->clock_offset) <= setup->clock_error;
    bool one_date = one_clock && abs64(setup->epoch - setup->launcher_epoch) < MICROSECOND;
    recording->launcher_epoch = setup->launcher_epoch;
    recording->to_file_time = one_date ? setup->launcher_epoch : setup->epoch;
    recording->from_launcher = recording->to_file_time + (one_clock ? 0 : setup->clock_offset);
    recording->clock_error = one_clock ? 0 : setup->clock_error;
}

static bool create_file(struct recording *recording, const struct recording_setup *setup)
{
    char date[32];
    struct tm parts;
    time_t now = time(NULL);
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", gmtime_r(&now, &parts));
    char *stem = xformat("%s/%s-%s-rank%d", setup->folder, date, setup->key.name, setup->rank);
    bool created = rank_writer_open(&recording->writer, stem, setup->config->max_file_mb << 20);
    if (!created)
        say("rank %d is not recorded: cannot create %s: %s", setup->rank, recording->writer.path,
            strerror(errno));
    free(stem);
    return created;
}

struct recording *recording_open(const struct recording_setup *setup, bool with_ring)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    recording->rank = setup->rank;
    recording->world_size = setup->world_size;
    recording->pid = setup->pid;
    recording->memory_id = -1;
    recording->has_window = setup->config->plan.first_step > 0;
    recording->expects_collectives = setup->world_size > 1 && !setup->assumed;
    relate_clocks(recording, setup);
    if (!create_file(recording, setup)) {
        free(recording->writer.path);
        free(recording);
        return NULL;
    }
    write_identity(recording, setup);
    if (with_ring && !create_ring(recording, setup->config)) {
        char *sentence = xformat("nothing was captured: no shared memory: %s.", strerror(errno));
        recording_add_note(recording, sentence);
        free(sentence);
    }
    return recording;
}

static void take_record(void *context, struct record *record)
{
    struct recording *recording = context;
    record->time = (int64_t)((uint64_t)record->time + recording->to_file_time);
    recording->collectives += record->kind == RECORD_ENTER;
    recording->steps += record->kind == RECORD_STEP;
    if (record->kind == RECORD_NOTE && recording->rank == 0)
        say("rank 0: %.*s", (int)record->text_length, record->text);
    rank_writer_add(&recording->writer, record);
}

static uint64_t drain(struct recording *recording, bool gone)
{
    struct ring *ring = recording->reader.ring;
    if (!ring)
        return 0;
    uint64_t words = ring_drain(&recording->reader, gone, take_record, recording);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        rank_writer_lose(&recording->writer, reason,
                         (int64_t)(atomic_exchange(&ring->lost[reason], 0) & INT32_MAX));
    return words;
}

bool recording_advance(struct recording *recording)
{
    bool busy = drain(recording, false) > recording->reader.capacity / 16;
    int64_t now = file_time_now(recording);
    if (now - recording->last_heartbeat >= HEARTBEAT_INTERVAL) {
        int64_t wall_offset = wall_clock_epoch() - recording->launcher_epoch;
        rank_writer_add(
            &recording->writer,
            &(struct record){RECORD_HEARTBEAT, now, HEARTBEAT_FIELDS, .fields = {wall_offset}});
        recording->last_heartbeat = now;
    }
    if (now - recording->last_flush >= FLUSH_INTERVAL) {
        rank_writer_flush(&recording->writer, now);
        recording->last_flush = now;
    }
    return busy;
}

void recording_add_sample(struct recording *recording, const struct clock_sample *sample)
{
    int64_t ahead_of_launcher = recording->from_launcher - recording->launcher_epoch;
    rank_writer_add(
        &recording->writer,
        &(struct record){RECORD_PROBE, sample->time + recording->from_launcher, PROBE_FIELDS,
                         .fields = {[PROBE_OFFSET] = sample->offset + ahead_of_launcher,
                                    [PROBE_ERROR] = sample->error + recording->clock_error,
                                    [PROBE_HUB] = sample->hub}});
}

void recording_add_note(struct recording *recording, const char *sentence)
{
    say("rank %d: %s", recording->rank, sentence);
    rank_writer_add(&recording->writer,
                    &(struct record){RECORD_NOTE, file_time_now(recording), .text = sentence,
                                     .text_length = strlen(sentence)});
}

static bool is_attached(const struct recording *recording)
{
    struct shmid_ds status;
    return recording->reader.ring && shmctl(recording->memory_id, IPC_STAT, &status) == 0 &&
           status.shm_nattch > 1;
}

bool recording_is_deserted(const struct recording *recording)
{
    return recording->joined && (!is_attached(recording) || recording->reader.ring->abandoned);
}

static struct record end_record(const struct recording *recording, const int *wait_status)
{
    const struct ring *ring = recording->reader.ring;
    int exit_status = ring ? ring->exit_status : -1;
    struct record end = {RECORD_END, file_time_now(recording), END_FIELDS,
                         .fields = {END_VANISHED}};
    if (wait_status && WIFSIGNALED(*wait_status)) {
        end.fields[END_HOW] = END_SIGNALLED;
        end.fields[END_CODE] = WTERMSIG(*wait_status);
    } else if (wait_status || exit_status >= 0) {
        end.fields[END_HOW] = END_EXITED;
        end.fields[END_CODE] = wait_status ? WEXITSTATUS(*wait_status) : exit_status;
    } else if (is_attached(recording)) {
        end.fields[END_HOW] = END_LEFT;
    }
    return end;
}

static void explain_gaps(struct recording *recording, bool failed)
{
    if (recording->reader.corrupt)
        recording_add_note(recording, "the job overwrote the trace buffer, and recording stopped.");
    else if (!recording->reader.ring || recording->collectives)
        return;
    else if (recording->has_window && recording->steps == 0)
        recording_add_note(recording, "nothing was captured: the job never reached the window's "
                                      "first step. Steps are those of a PyTorch optimizer.");
    else if (recording->expects_collectives && !failed)
        recording_add_note(recording, "no collective was captured: the rank made none through "
                                      "gloo or MPI, or through a copy that is linked statically.");
}

void recording_close(struct recording *recording, const int *wait_status)
{
    struct rank_writer *writer = &recording->writer;
    drain(recording, !is_attached(recording));
    struct record end = end_record(recording, wait_status);
    explain_gaps(recording, end.fields[END_CODE] != 0);
    rank_writer_close(writer, &end);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (writer->lost[reason])
            say("%s: %" PRId64 " records were lost because %s", writer->path, writer->lost[reason],
                loss_reason_text(reason));
    if (writer->write_errno)
        say("%s: %s", writer->path, strerror(writer->write_errno));
    if (recording->reader.ring)
        shmdt(recording->reader.ring);
    free(writer->path);
    free(recording);
}
