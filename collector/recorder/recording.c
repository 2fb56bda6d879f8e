#include "collector/recorder/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/shm.h>
#include <unistd.h>

#include "collector/channel.h"
#include "collector/recorder/heartbeat.h"
#include "collector/recorder/identity.h"
#include "collector/recorder/recording_end.h"
#include "trace/format/rank_format_life.h"

/* So that a SIGKILL to everything costs less than a second. */
#define FLUSH_INTERVAL (400 * MILLISECOND)
#define HEARTBEAT_INTERVAL SECOND
/* Each look at a path is a request to a file server that thousands of ranks may share. */
#define LOOK_INTERVAL (2 * SECOND)
#define BUSY_PAUSE_MS 1
#define CALM_PAUSE_MS 25
#define LONGEST_PAUSE_MS 200
/* More than a training loop writes. A bare loop of MPI calls can write ten times as much. */
#define TRAINING_BYTES_PER_MS 20000
#define MAX_GPUS 32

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

static bool has_launchers_clock(const struct recording_setup *setup)
{
    return abs64(setup->clock_offset) <= setup->clock_error;
}

static bool has_launchers_date(const struct recording_setup *setup)
{
    return has_launchers_clock(setup) && abs64(setup->epoch - setup->launcher_epoch) < MICROSECOND;
}

static void relate_clocks(struct recording *recording, const struct recording_setup *setup)
{
    bool one_clock = has_launchers_clock(setup);
    recording->launcher_epoch = setup->launcher_epoch;
    recording->to_file_time = has_launchers_date(setup) ? setup->launcher_epoch : setup->epoch;
    recording->from_launcher = recording->to_file_time + (one_clock ? 0 : setup->clock_offset);
    recording->clock_error = one_clock ? 0 : setup->clock_error;
}

static char *file_stem(const struct recording *recording, const struct job_key *key, int rank)
{
    char date[32];
    struct tm parts;
    strftime(date, sizeof date, "%Y%m%d-%H%M%S", gmtime_r(&recording->opened, &parts));
    return xformat("%s/%s-%s-rank%d", recording->folder, date, key->name, rank);
}

static void adopt_identity(struct recording *recording, const struct recording_setup *setup)
{
    recording->rank = setup->rank;
    recording->world_size = setup->world_size;
    recording->key = setup->key;
    recording->is_assumed = setup->assumed;
    recording->is_starting = setup->is_starting;
}

static bool create_file(struct recording *recording, const struct recording_setup *setup)
{
    char *stem = file_stem(recording, &setup->key, setup->rank),
         *identity = identity_describe(setup);
    bool created = rank_writer_open(
        &recording->writer, stem,
        (struct disk_limit){setup->config->max_file_mb << 20, setup->config->drop_oldest},
        &(struct record){RECORD_IDENTITY, recording_now(recording), .text = identity,
                         .text_length = strlen(identity)});
    if (!created)
        say("rank %d is not recorded: cannot create %s: %s", setup->rank, recording->writer.path,
            strerror(errno));
    free(identity);
    free(stem);
    return created;
}

/* Call when a step ends, and when the window opens or closes. */
static void note_detail(struct recording *recording, int64_t time, int64_t step)
{
    rank_history *history = &recording->history;
    enum detail detail =
        plan_detail(&recording->window->config->plan, step, recording->window_was_open);
    if (history->count ? detail != VEC_LAST(*history).detail : detail == DETAIL_OFF)
        rank_writer_add(&recording->writer,
                        &(struct record){RECORD_DETAIL, time, DETAIL_FIELDS, .fields = {detail}});
    recording->was_ever_on |= detail != DETAIL_OFF;
    history_add(history, (struct detail_change){time, step, detail});
}

static void follow_window(struct recording *recording)
{
    const rank_history *history = &recording->history;
    if (history->count && recording->window_was_open == recording->window->is_open)
        return;
    recording->window_was_open = recording->window->is_open;
    if (recording->reader.ring)
        recording->reader.ring->window_opened = recording->window_was_open;
    note_detail(recording, recording_now(recording), history->count ? VEC_LAST(*history).step : 0);
}

struct recording *recording_open(const struct recording_setup *setup)
{
    struct recording *recording = xcalloc(1, sizeof *recording);
    adopt_identity(recording, setup);
    recording->pid = setup->pid;
    recording->folder = setup->folder;
    recording->opened = time(NULL);
    recording->memory_id = -1;
    recording->window = setup->window;
    recording->device_log = (struct device_log){&recording->writer, &recording->history,
                                                .comm_kernels = &setup->config->comm_kernels};
    relate_clocks(recording, setup);
    if (!create_file(recording, setup)) {
        free(recording->writer.path);
        free(recording);
        return NULL;
    }
    follow_window(recording);
    host_counters_open(&recording->counters, "", setup->pid);
    end_watch_open(&recording->end, "", setup->pid);
    recording->sampler = sampler_start(setup->pid, setup->config);
    recording->last_progress = monotonic_ns();
    return recording;
}

void recording_add_ring(struct recording *recording)
{
    if (create_ring(recording, recording->window->config)) {
        recording->reader.ring->window_opened = recording->window_was_open;
        recording->was_ever_on = VEC_LAST(recording->history).detail != DETAIL_OFF;
        return;
    }
    char *sentence = xformat("nothing was captured: no shared memory: %s.", strerror(errno));
    recording_add_note(recording, sentence);
    free(sentence);
}

static void take_step(struct recording *recording, const struct record *step)
{
    int64_t number = step->fields[STEP_NUMBER];
    if (plan_detail(&recording->window->config->plan, number, recording->window_was_open) !=
        DETAIL_OFF)
        rank_writer_add(&recording->writer, step);
    note_detail(recording, step->time + step->fields[STEP_DURATION], number + 1);
}

static void watch_gpu(struct recording *recording, const struct record *gpu)
{
    struct gpu_watch *watch = recording->gpus.count < MAX_GPUS ? gpu_watch_start(gpu) : NULL;
    if (watch)
        VEC_PUSH(recording->gpus, watch);
}

static void write_record(struct recording *recording, const struct record *record)
{
    if (record->kind == RECORD_NOTE && recording->rank == 0)
        say("rank 0: %.*s", (int)record->text_length, record->text);
    rank_writer_add(&recording->writer, record);
}

static void follow_life(struct recording *recording, const struct record *record)
{
    int kind = record->kind;
    recording->works |= kind == RECORD_GROUP || kind == RECORD_STEP || kind == RECORD_NCCL_OP;
    recording->has_exception |= kind == RECORD_EXCEPTION;
    if (kind == RECORD_SETUP || kind == RECORD_SETUP_END)
        recording->is_in_setup = kind == RECORD_SETUP || record->fields[SETUP_END_FAILED];
    /* At once, since a launcher may kill everything when one rank fails. */
    if (kind == RECORD_EXCEPTION)
        recording->last_flush = 0;
}

void recording_take(struct recording *recording, struct record *record)
{
    record->time += recording->from_launcher;
    recording->last_progress = monotonic_ns();
    follow_life(recording, record);
    write_record(recording, record);
}

static void take_from_job(void *context, struct record *record)
{
    struct recording *recording = context;
    record->time = (int64_t)((uint64_t)record->time + recording->to_file_time);
    recording->collectives += record->kind == RECORD_ENTER || record->kind == RECORD_NCCL_OP;
    follow_life(recording, record);
    if (record->kind == RECORD_GPU)
        watch_gpu(recording, record);
    if (record->kind == RECORD_STEP)
        take_step(recording, record);
    else if (!device_log_take(&recording->device_log, record))
        write_record(recording, record);
}

static void take_from_watch(void *context, struct record *record)
{
    struct recording *recording = context;
    record->time += recording->from_launcher;
    if (record_is_definition(record->kind) || recording->is_starting ||
        VEC_LAST(recording->history).detail != DETAIL_OFF)
        write_record(recording, record);
}

/* What the recorder finds out from outside the job. */
static void collect_from_watches(struct recording *recording)
{
    struct record counters;
    VEC_EACH (watch, recording->gpus)
        gpu_watch_collect(*watch, take_from_watch, recording);
    if (recording->reader.ring)
        recording->counters.training_thread = (pid_t)recording->reader.ring->training_thread;
    if (recording->sampler) {
        sampler_follow_thread(recording->sampler, recording->counters.training_thread);
        sampler_collect(recording->sampler, recording->last_progress, take_from_watch, recording);
    }
    if (host_counters_read(&recording->counters, monotonic_ns(), &counters))
        take_from_watch(recording, &counters);
}

static uint64_t drain(struct recording *recording, bool gone)
{
    struct ring *ring = recording->reader.ring;
    if (!ring)
        return 0;
    uint64_t words = ring_drain(&recording->reader, gone, take_from_job, recording);
    parked_calls_drain(ring->parked, take_from_job, recording);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        rank_writer_lose(&recording->writer, reason,
                         (int64_t)(atomic_exchange(&ring->lost[reason], 0) & INT32_MAX));
    ring->file_is_full =
        !recording->writer.limit.drops_oldest && recording->writer.lost[LOSS_SIZE_LIMIT];
    return words;
}

static bool relabel(struct recording *recording, const struct job_key *key, int rank,
                    char *identity)
{
    char *stem = file_stem(recording, key, rank);
    bool moved = rank_writer_relabel(&recording->writer, stem, identity);
    free(identity);
    free(stem);
    return moved;
}

bool recording_confirm(struct recording *recording, const struct recording_setup *setup)
{
    struct record *identity = &recording->writer.identity;
    drain(recording, false);
    /* Its collectives so far were then those of some other job. */
    if (recording->collectives &&
        (recording->rank != setup->rank || recording->world_size != setup->world_size))
        return false;
    if (!recording->reader.ring) {
        /* The file so far has the launcher's clock, and its probes are of that job's hub. */
        if (!has_launchers_date(setup) || recording->key.number != setup->key.number)
            return false;
        identity->fields[IDENTITY_JOINED] = recording_now(recording) - identity->time;
    }
    if (!relabel(recording, &setup->key, setup->rank, identity_describe(setup)))
        return false;
    adopt_identity(recording, setup);
    return true;
}

void recording_assume_rank(struct recording *recording, struct job_key key)
{
    recording->key = key;
    recording->is_starting = false;
    relabel(recording, &recording->key, recording->rank,
            identity_assume_rank(&recording->writer.identity, &recording->key));
}

/* On a host whose cores are all in use, each time that the recorder wakes costs the job. */
static int pause_after(const struct recording *recording, uint64_t drained_words)
{
    uint64_t capacity = recording->reader.capacity;
    if (recording->end.has_ended || !recording->reader.ring)
        return recording->died && recording_dead_for(recording) < SECOND ? CALM_PAUSE_MS
                                                                         : LONGEST_PAUSE_MS;
    if (drained_words > capacity / 16)
        return BUSY_PAUSE_MS;
    if (VEC_LAST(recording->history).step == 0 || drained_words > capacity / 64)
        return CALM_PAUSE_MS;
    int64_t until_half_full = (int64_t)(capacity * sizeof(uint64_t) / 2 / TRAINING_BYTES_PER_MS);
    return (int)min64(max64(until_half_full, CALM_PAUSE_MS), LONGEST_PAUSE_MS);
}

/* A script may delete it again and again, so the file gets one note only. */
static void write_anew_if_deleted(struct recording *recording, int64_t now)
{
    struct rank_writer *writer = &recording->writer;
    bool lacked_file = recording->lacks_file;
    recording->last_look_at_file = now;
    recording->lacks_file = !rank_writer_replace_deleted(writer, now);
    if (recording->lacks_file && !lacked_file)
        say("rank %d: %s was deleted or moved, and no new file can be made yet: %s",
            recording->rank, writer->path, strerror(writer->write_errno));
    if (!writer->deleted_path)
        return;
    char *sentence =
        xformat("%s was deleted or moved while the job ran. The recording goes on in a "
                "new file, with a summary of the earlier steps.",
                writer->deleted_path);
    if (recording->was_deleted)
        say("rank %d: %s", recording->rank, sentence);
    else
        recording_add_note(recording, sentence);
    recording->was_deleted = true;
    free(sentence);
    free(writer->deleted_path);
    writer->deleted_path = NULL;
}

int recording_advance(struct recording *recording)
{
    uint64_t words = drain(recording, false);
    follow_window(recording);
    /* The ring is silent then, though the rank is not stuck. */
    bool is_muted = recording->reader.ring && (recording->reader.ring->file_is_full ||
                                               VEC_LAST(recording->history).detail == DETAIL_OFF);
    recording->last_progress = words || is_muted ? monotonic_ns() : recording->last_progress;
    collect_from_watches(recording);
    int64_t now = recording_now(recording);
    if (words <= recording->reader.capacity / 64)
        recording_watch_for_death(recording, now);
    if (now - recording->last_heartbeat >= HEARTBEAT_INTERVAL) {
        heartbeat_write(recording, now);
        recording->last_heartbeat = now;
        if (!recording->died)
            end_watch_count_oom_kills(&recording->end);
        device_log_write_totals(&recording->device_log);
    } else if (heartbeat_has_news(recording, now)) {
        heartbeat_write(recording, now);
    }
    if (now - recording->last_flush >= FLUSH_INTERVAL) {
        rank_writer_flush(&recording->writer, now);
        recording->last_flush = now;
    }
    if (now - recording->last_look_at_file >= LOOK_INTERVAL)
        write_anew_if_deleted(recording, now);
    return pause_after(recording, words);
}

void recording_add_sample(struct recording *recording, const struct clock_sample *sample)
{
    int64_t ahead_of_launcher = recording->from_launcher - recording->launcher_epoch;
    struct record probe = {RECORD_PROBE, sample->time + recording->from_launcher, PROBE_FIELDS,
                           .fields = {[PROBE_OFFSET] = sample->offset + ahead_of_launcher,
                                      [PROBE_ERROR] = sample->error + recording->clock_error,
                                      [PROBE_HUB] = sample->hub}};
    rank_writer_add(&recording->writer, &probe);
}

void recording_add_note(struct recording *recording, const char *sentence)
{
    say("rank %d: %s", recording->rank, sentence);
    rank_writer_add(&recording->writer,
                    &(struct record){RECORD_NOTE, recording_now(recording), .text = sentence,
                                     .text_length = strlen(sentence)});
}

static void explain_gaps(struct recording *recording, bool failed)
{
    if (recording->reader.corrupt)
        recording_add_note(recording, "the job overwrote the trace buffer, and recording stopped.");
    else if (!recording->reader.ring || recording->collectives)
        return;
    else if (!recording->was_ever_on)
        recording_add_note(recording,
                           recording->window->config->plan.first_step == INT64_MAX
                               ? "nothing was captured: the window never opened."
                               : "nothing was captured: the job never reached the window's "
                                 "first step. Steps are those of a PyTorch optimizer.");
    else if (recording->world_size > 1 && !recording->is_assumed && !failed)
        recording_add_note(recording,
                           "no collective was captured: the rank made none through "
                           "NCCL, gloo or MPI, or through a copy that is linked statically.");
}

static void free_recording(struct recording *recording)
{
    end_watch_close(&recording->end);
    if (recording->reader.ring)
        shmdt(recording->reader.ring);
    VEC_EACH (watch, recording->gpus)
        gpu_watch_stop(*watch);
    VEC_FREE(recording->gpus);
    if (recording->sampler)
        sampler_stop(recording->sampler);
    host_counters_close(&recording->counters);
    VEC_FREE(recording->history);
    free(recording->writer.path);
    free(recording);
}

void recording_close(struct recording *recording, const int *wait_status)
{
    struct rank_writer *writer = &recording->writer;
    write_anew_if_deleted(recording, recording_now(recording));
    drain(recording, !recording_is_attached(recording));
    collect_from_watches(recording);
    device_log_close(&recording->device_log);
    heartbeat_write(recording, recording_now(recording));
    struct record end = recording_end_record(recording, wait_status);
    explain_gaps(recording, end.fields[END_CODE] != 0);
    rank_writer_close(writer, &end);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (writer->lost[reason])
            say("%s: %" PRId64 " records were lost because %s", writer->path, writer->lost[reason],
                loss_reason_text(reason));
    if (writer->write_errno)
        say("%s: %s", writer->path, strerror(writer->write_errno));
    free_recording(recording);
}

void recording_discard(struct recording *recording)
{
    device_log_close(&recording->device_log);
    rank_writer_discard(&recording->writer);
    free_recording(recording);
}
