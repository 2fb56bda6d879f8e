#include "collector/recorder/recording.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "collector/channel.h"
#include "collector/recorder/identity.h"
#include "trace/format/rank_format_life.h"

/* So that a SIGKILL to everything costs less than a second. */
#define FLUSH_INTERVAL (400 * MILLISECOND)
#define HEARTBEAT_INTERVAL SECOND
/* While batches and passes are all that a rank does, as in an evaluation at light detail. */
#define WORK_INTERVAL (200 * MILLISECOND)
/* Each look at a path is a request to a file server that thousands of ranks may share. */
#define LOOK_INTERVAL (2 * SECOND)
#define BUSY_PAUSE_MS 1
#define CALM_PAUSE_MS 25
#define LONGEST_PAUSE_MS 200
/* More than a training loop writes. A bare loop of MPI calls can write ten times as much. */
#define TRAINING_BYTES_PER_MS 20000
#define MAX_GPUS 32
#define SLOWEST_DEATH (30 * SECOND)

static int64_t file_time_now(const struct recording *recording)
{
    return monotonic_ns() + recording->from_launcher;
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
        &(struct record){RECORD_IDENTITY, file_time_now(recording), .text = identity,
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
    note_detail(recording, file_time_now(recording), history->count ? VEC_LAST(*history).step : 0);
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
    if (recording->sampler)
        sampler_collect(recording->sampler, recording->last_progress, take_from_watch, recording);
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
        identity->fields[IDENTITY_JOINED] = file_time_now(recording) - identity->time;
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

/* The end of a batch or pass that no heartbeat has told of, or 0. */
static int64_t untold_work(const struct recording *recording)
{
    int64_t work = recording->reader.ring ? recording->reader.ring->last_work : 0;
    return work > 0 && work != recording->told_work ? work : 0;
}

/* With what the rank is doing, which is all that there is to know of one that is stuck. */
static void write_heartbeat(struct recording *recording, int64_t now)
{
    struct record beat = {
        RECORD_HEARTBEAT, now, HEARTBEAT_FIELDS,
        .fields = {[HEARTBEAT_WALL_OFFSET] = wall_clock_epoch() - recording->launcher_epoch,
                   [HEARTBEAT_STATE] = process_state(recording->pid)}};
    const struct ring *ring = recording->reader.ring;
    int64_t latest = 0;
    bool is_paused = false;
    /* The innermost, but a pause says more than what runs inside it. */
    for (int kind = 0; ring && kind < SPAN_KIND_COUNT; kind++) {
        int64_t start = ring->open_spans[kind];
        if (start > 0 && (span_is_pause(kind) == is_paused ? start > latest : !is_paused)) {
            latest = start;
            is_paused = span_is_pause(kind);
            beat.fields[HEARTBEAT_PHASE] = kind + 1;
            beat.fields[HEARTBEAT_PHASE_AGE] =
                (now - recording->to_file_time - start) / MILLISECOND;
            beat.fields[HEARTBEAT_SPAN_NAME] = kind == SPAN_NAMED ? ring->open_span_name : 0;
        }
    }
    int64_t work = untold_work(recording);
    if (work) {
        beat.fields[HEARTBEAT_WORK_AGE] =
            max64(now - recording->to_file_time - work, 0) / MILLISECOND + 1;
        recording->told_work = work;
        recording->work_told_at = now;
    }
    rank_writer_add(&recording->writer, &beat);
}

static bool is_attached(const struct recording *recording)
{
    struct shmid_ds status;
    return recording->reader.ring && shmctl(recording->memory_id, IPC_STAT, &status) == 0 &&
           status.shm_nattch > 1;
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

/* A killed process can take seconds to release its memory and GPU. That is not part of a hang. */
static void watch_for_death(struct recording *recording, int64_t now)
{
    char state = process_state(recording->pid);
    end_watch_update(&recording->end, state);
    if (state && state != 'Z' && !recording->end.has_ended)
        recording->died = 0;
    else if (!recording->died && (state || !is_attached(recording)))
        recording->died = now;
}

static void write_anew_if_deleted(struct recording *recording, int64_t now)
{
    recording->last_look_at_file = now;
    if (!rank_writer_is_deleted(&recording->writer))
        return;
    if (!recording->was_deleted) {
        char *sentence = xformat("%s was deleted while the job ran. The recording goes on in a new "
                                 "file, with a summary of what was lost.",
                                 recording->writer.path);
        recording_add_note(recording, sentence);
        free(sentence);
    }
    recording->was_deleted = true;
    rank_writer_start_part(&recording->writer, now);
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
    int64_t now = file_time_now(recording);
    if (words <= recording->reader.capacity / 64)
        watch_for_death(recording, now);
    if (now - recording->last_heartbeat >= HEARTBEAT_INTERVAL) {
        write_heartbeat(recording, now);
        recording->last_heartbeat = now;
        if (!recording->died)
            end_watch_count_oom_kills(&recording->end);
        device_log_write_totals(&recording->device_log);
    } else if (untold_work(recording) && now - recording->work_told_at >= WORK_INTERVAL &&
               monotonic_ns() - recording->last_progress >= WORK_INTERVAL) {
        write_heartbeat(recording, now);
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
                    &(struct record){RECORD_NOTE, file_time_now(recording), .text = sentence,
                                     .text_length = strlen(sentence)});
}

bool recording_process_is_gone(const struct recording *recording)
{
    if (!recording->reader.ring)
        return recording->end.has_ended;
    return recording->joined && (!is_attached(recording) || recording->reader.ring->abandoned);
}

int64_t recording_dead_for(const struct recording *recording)
{
    return recording->died ? file_time_now(recording) - recording->died : 0;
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

static struct record end_record(const struct recording *recording, const int *wait_status)
{
    const struct ring *ring = recording->reader.ring;
    int exit_status = ring ? ring->exit_status : -1;
    int64_t now = file_time_now(recording);
    /* A process whose first thread has ended looks dead too, and may live on. */
    struct record end = {RECORD_END, now - recording->died < SLOWEST_DEATH ? recording->died : now,
                         END_FIELDS, .fields = {END_VANISHED}};
    if (wait_status && WIFSIGNALED(*wait_status)) {
        end.fields[END_HOW] = END_SIGNALLED;
        end.fields[END_CODE] = WTERMSIG(*wait_status);
        end.fields[END_OUT_OF_MEMORY] =
            WTERMSIG(*wait_status) == SIGKILL && end_watch_saw_oom_kill(&recording->end);
    } else if (wait_status || exit_status >= 0) {
        end.fields[END_HOW] = END_EXITED;
        end.fields[END_CODE] = wait_status ? WEXITSTATUS(*wait_status) : exit_status;
    } else if (ring ? is_attached(recording) : !recording->died) {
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
    write_anew_if_deleted(recording, file_time_now(recording));
    drain(recording, !is_attached(recording));
    collect_from_watches(recording);
    device_log_close(&recording->device_log);
    write_heartbeat(recording, file_time_now(recording));
    struct record end = end_record(recording, known_status(recording, wait_status));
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
