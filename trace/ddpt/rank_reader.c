/* Reads the rank files that `ddptrace record` writes. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/process.h"
#include "trace/ddpt/gpu_events.h"
#include "trace/ddpt/nccl_calls.h"
#include "trace/ddpt/nvtx_events.h"
#include "trace/ddpt/rank_identity.h"
#include "trace/ddpt/rank_life.h"
#include "trace/ddpt/rank_scanner.h"
#include "trace/ddpt/stack_records.h"
#include "trace/reader.h"

/* A file with no end that was written within this time is taken to be still growing. */
#define RECENT_WRITE (30 * SECOND)

struct reading {
    struct rank_summary *summary;
    string_vec *warnings;
    struct rank_events events;
    struct rank_calls calls;
    struct rank_life life;
    struct nccl_join nccl;
    struct gpu_events gpu;
    struct nvtx_events nvtx;
    struct stack_records stacks;
    struct names notes;
    enum process_liveness liveness;
    int64_t next_part, wall_offset, open_span_name;
    int64_t lost[LOSS_REASON_COUNT];
    size_t unknown_records;
};

static bool take_identity(struct reading *reading, const struct record *record)
{
    struct rank_identity identity;
    if (!rank_identity_parse(record, &identity))
        return false;
    struct rank_summary *summary = reading->summary;
    summary->rank = identity.rank;
    summary->world_size = identity.world_size;
    summary->host = identity.host;
    summary->affinity = identity.affinity;
    summary->final.time = summary->final.started = record->time;
    summary->final.pid = identity.pid;
    reading->life.is_starting = identity.is_starting;
    /* The time before it joined is no part of its window. */
    reading->life.window_start =
        record->time + min64(max64(record->fields[IDENTITY_JOINED], 0), MAX_DURATION);
    identity.host = identity.affinity = NULL;
    reading->liveness = process_liveness(identity.process);
    rank_identity_free(&identity);
    if (record->fields[IDENTITY_PART] == 0)
        rank_events_instant(&reading->events, "start", reading->life.window_start,
                            (struct text){record->text, record->text_length});
    return true;
}

/* Each part of a recording repeats the notes, so each is given once. */
static void take_note(struct reading *reading, const struct record *record)
{
    struct text sentence = {record->text ? record->text : "", record->text_length};
    size_t known = names_count(&reading->notes);
    if (names_intern(&reading->notes, sentence) == known)
        WARN(reading->warnings, "%s: %.*s", summary_path(reading->summary), (int)sentence.length,
             sentence.bytes);
}

static void take_heartbeat(struct reading *reading, const struct record *record)
{
    const int64_t *fields = record->fields;
    struct final_state *final = &reading->summary->final;
    int64_t age = min64(max64(fields[HEARTBEAT_PHASE_AGE], 0), MAX_DURATION / MILLISECOND);
    bool in_phase = fields[HEARTBEAT_PHASE] > 0 && fields[HEARTBEAT_PHASE] <= SPAN_KIND_COUNT;
    final->phase = in_phase ? (int)fields[HEARTBEAT_PHASE] - 1 : -1;
    final->phase_start = in_phase ? record->time - age * MILLISECOND : UNKNOWN;
    reading->open_span_name = fields[HEARTBEAT_SPAN_NAME];
    int64_t work_age = min64(fields[HEARTBEAT_WORK_AGE], MAX_DURATION / MILLISECOND);
    if (work_age > 0 && rank_events_wants(&reading->events, record->time, false))
        VEC_PUSH(final->work_ends, record->time - (work_age - 1) * MILLISECOND);
    if (fields[HEARTBEAT_STATE] && fields[HEARTBEAT_STATE] != 'Z')
        final->process_state = (char)fields[HEARTBEAT_STATE];
    reading->wall_offset = min64(max64(fields[HEARTBEAT_WALL_OFFSET], -MAX_TIME), MAX_TIME);
}

static void take_detail(struct reading *reading, const struct record *record)
{
    struct rank_events *events = &reading->events;
    if (events->detail == DETAIL_OFF) {
        reading->summary->final.last_pause = record->time;
        intervals_add(&reading->summary->untraced, events->detail_since, record->time);
    }
    events->detail = (enum detail)min64(max64(record->fields[DETAIL_LEVEL], 0), DETAIL_FULL);
    events->detail_since = record->time;
}

static void take_probe(struct reading *reading, const struct record *record)
{
    const int64_t *fields = record->fields;
    bool repeats =
        reading->summary->probes.count && VEC_LAST(reading->summary->probes).time == record->time;
    if (!repeats && fields[PROBE_ERROR] >= 0 && fields[PROBE_ERROR] < MAX_DURATION &&
        fields[PROBE_OFFSET] > -MAX_TIME && fields[PROBE_OFFSET] < MAX_TIME)
        VEC_PUSH(reading->summary->probes, (struct probe){record->time, fields[PROBE_OFFSET],
                                                          fields[PROBE_ERROR], fields[PROBE_HUB]});
}

static bool take_loss(struct reading *reading, const struct record *record)
{
    int64_t reason = record->fields[LOSS_REASON];
    if (reason < 0 || reason >= LOSS_REASON_COUNT)
        return false;
    if (rank_events_wants(&reading->events, record->time, false))
        reading->lost[reason] += min64(max64(record->fields[LOSS_COUNT], 0), INT32_MAX);
    /* What CUPTI loses is never an entry or an exit. */
    if (reason < LOSS_CUPTI_DROPPED)
        reading->summary->final.last_loss = record->time;
    return true;
}

/* False if this version cannot interpret it. */
static bool take_record(struct reading *reading, const struct record *record)
{
    switch (record->kind) {
    case RECORD_NOTE:
        take_note(reading, record);
        return true;
    case RECORD_STEP:
        reading->life.last_step = record->time;
        return rank_events_span(&reading->events, record);
    case RECORD_SPAN:
        return rank_events_span(&reading->events, record);
    case RECORD_SPAN_NAME:
        rank_events_name_span(&reading->events, record);
        return true;
    case RECORD_PROBE:
        take_probe(reading, record);
        return true;
    case RECORD_LOSS:
        return take_loss(reading, record);
    case RECORD_SETUP:
    case RECORD_SETUP_END:
    case RECORD_EXCEPTION:
    case RECORD_END:
        rank_life_take(&reading->life, record);
        return true;
    case RECORD_HEARTBEAT:
        take_heartbeat(reading, record);
        nccl_join_forget(&reading->nccl, reading->events.since);
        return true;
    case RECORD_DETAIL:
        take_detail(reading, record);
        return true;
    case RECORD_HOST:
        if (rank_events_wants(&reading->events, record->time, false))
            host_readings_add(&reading->summary->host_readings, record);
        return true;
    case RECORD_RANGE:
        nvtx_events_take(&reading->nvtx, record);
        return true;
    case RECORD_NCCL_OP:
    case RECORD_NCCL_PLAN:
    case RECORD_NCCL_CHANNEL:
        nccl_join_take(&reading->nccl, record);
        return true;
    case RECORD_FORCED_FLUSH:
        nccl_join_take(&reading->nccl, record);
        return gpu_events_take(&reading->gpu, record);
    default:
        return rank_calls_take(&reading->calls, record) || gpu_events_take(&reading->gpu, record) ||
               stack_records_take(&reading->stacks, record);
    }
}

static void note_part(struct reading *reading, const char *path, int64_t part)
{
    struct rank_summary *summary = reading->summary;
    summary->final.lacks_start |= part > 0 && reading->next_part == 0;
    if (part > reading->next_part && reading->next_part > 0) {
        WARN(reading->warnings, "%s: the part of the recording before this one is missing.", path);
        summary->final.last_loss = summary->final.time;
    } else if (part > reading->next_part && !summary->sources.items->skips_parts) {
        WARN(reading->warnings,
             "%s: the recording's %" PRId64 " oldest part%s gone, as \"drop_oldest\" deletes them.",
             path, part, part == 1 ? " is" : "s are");
    }
    reading->next_part = min64(part, INT32_MAX) + 1;
}

static void read_records(struct reading *reading, struct rank_scanner *scanner, const char *path)
{
    struct rank_summary *summary = reading->summary;
    size_t damage_seen = 0;
    for (struct record record; rank_scanner_next(scanner, &record); summary->event_count++) {
        summary->final.time = max64(summary->final.time, record.time);
        if (scanner->damaged_bytes > damage_seen)
            summary->final.last_loss = summary->final.time;
        damage_seen = scanner->damaged_bytes;
        reading->unknown_records += !take_record(reading, &record);
    }
    if (scanner->damaged_bytes)
        WARN(reading->warnings, "%s: skipped %zu bytes that are cut off or corrupt.", path,
             scanner->damaged_bytes);
    if (scanner->input.fault[0])
        WARN(reading->warnings, "%s: reading stopped early: %s.", path, scanner->input.fault);
}

static bool read_part(struct reading *reading, const char *path, struct error *error)
{
    struct rank_scanner scanner;
    struct record record;
    if (!rank_scanner_open(&scanner, path, error))
        return false;
    bool is_first = reading->summary->rank < 0;
    bool identified =
        rank_scanner_next(&scanner, &record) && (!is_first || take_identity(reading, &record));
    if (identified) {
        reading->summary->event_count++;
        note_part(reading, path, record.fields[IDENTITY_PART]);
        read_records(reading, &scanner, path);
    }
    rank_scanner_close(&scanner);
    return identified || FAIL(error, "%s: the record that names the rank is cut or corrupt", path);
}

static bool still_runs(const struct reading *reading, const char *path)
{
    const struct rank_summary *summary = reading->summary;
    if (summary->ending || reading->liveness != PROCESS_ELSEWHERE)
        return !summary->final.has_end && reading->liveness != PROCESS_GONE;
    struct stat status;
    int64_t written = stat(path, &status) == 0 ? status.st_mtime * SECOND : 0;
    return max64(written, summary->final.time + reading->wall_offset) >
           clock_now_ns(CLOCK_REALTIME) - RECENT_WRITE;
}

static void warn_of_losses(const struct reading *reading)
{
    const char *path = summary_path(reading->summary);
    string_vec *warnings = reading->warnings;
    if (!reading->summary->ending)
        WARN(warnings, "%s: no end record: %s.", path,
             reading->liveness == PROCESS_ALIVE ? "the rank still runs"
             : reading->liveness == PROCESS_GONE
                 ? "the rank was killed together with its launcher, or its file was cut"
                 : "the rank still runs, was killed together with its launcher, or its file was "
                   "cut");
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (reading->lost[reason])
            WARN(warnings, "%s: %" PRId64 " records were lost because %s.", path,
                 reading->lost[reason], loss_reason_text(reason));
    if (reading->unknown_records)
        WARN(warnings, "%s: skipped %zu record%s of a kind that only a newer ddptrace knows.", path,
             reading->unknown_records, plural(reading->unknown_records));
}

static void finish_open_span(struct reading *reading)
{
    struct final_state *final = &reading->summary->final;
    const char *name = rank_events_span_name(&reading->events, reading->open_span_name);
    if (final->phase == SPAN_NAMED) {
        free(final->range);
        final->range = name ? xstrdup(name) : NULL;
    }
    rank_events_open_pause(&reading->events);
}

static void finish(struct reading *reading)
{
    if (reading->events.detail == DETAIL_OFF)
        reading->summary->final.last_pause = reading->summary->final.time;
    gpu_events_end(&reading->gpu);
    nvtx_events_finish(&reading->nvtx);
    finish_open_span(reading);
    nccl_join_resolve(&reading->nccl, reading->summary);
    intervals_normalise(&reading->summary->unsampled);
    intervals_normalise(&reading->summary->untraced);
    nccl_calls_add(&reading->calls, &reading->nccl, reading->warnings);
    nccl_join_free(&reading->nccl);
    gpu_events_finish(&reading->gpu, reading->warnings);
    rank_calls_finish(&reading->calls, reading->warnings);
    rank_life_finish(&reading->life, reading->warnings);
    stack_records_finish(&reading->stacks, reading->warnings);
    rank_events_free(&reading->events);
    names_free(&reading->notes);
}

static bool read_source(struct rank_summary *summary, struct event_sink sink, bool for_timeline,
                        string_vec *warnings, struct error *error)
{
    const struct trace_source *source = summary->sources.items;
    struct reading reading = {
        summary, warnings,
        .events = {summary, sink, for_timeline, source->since, .detail = DETAIL_FULL}};
    reading.calls.events = reading.gpu.events = reading.nvtx.events = reading.stacks.events =
        &reading.events;
    reading.life.events = &reading.events;
    reading.gpu.nccl = &reading.nccl;
    size_t part_count = source->earlier_parts.count + 1;
    for (size_t i = 0; i < part_count; i++) {
        /* The recorder may have deleted one by now. */
        const char *path = i + 1 < part_count ? source->earlier_parts.items[i] : source->path;
        if (!read_part(&reading, path, error) && (i + 1 < part_count || summary->rank >= 0))
            WARN(warnings, "%s.", error->text);
    }
    summary->final.is_running = still_runs(&reading, source->path);
    if (summary->rank >= 0)
        warn_of_losses(&reading);
    finish(&reading);
    return summary->rank >= 0;
}

static void add_to_summary(void *summary, const struct trace_event *event)
{
    summary_add_event(summary, event);
}

static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error)
{
    struct rank_summary *summary = summary_begin(ranks, source, needs);
    if (!read_source(summary, (struct event_sink){add_to_summary, summary}, false, warnings, error))
        return false;
    if (summary->window.start > summary->window.end)
        summary->window = (struct interval){summary->final.time, summary->final.time};
    /* With no kernels, a rank counts as computing unless it is seen stalled. */
    intervals_add(&summary->host_compute, summary->window.start, summary->window.end);
    summary_finish(summary, 0, warnings);
    return true;
}

static bool stream(const struct trace_source *source, const struct event_sink *sink,
                   struct error *error)
{
    struct rank_summary scratch;
    string_vec repeated_warnings = {0};
    summary_init(&scratch);
    VEC_PUSH(scratch.sources, *source);
    bool read = read_source(&scratch, *sink, true, &repeated_warnings, error);
    scratch.sources.count = 0; /* only borrowed */
    summary_free(&scratch);
    string_vec_free(&repeated_warnings);
    return read;
}

/* By each rank's own clock, as the clocks are not aligned yet. */
static void keep_recent(struct trace_source *source, int64_t length)
{
    string_vec *parts = &source->earlier_parts;
    source->since = max64(rank_scanner_last_time(source->path), 0) - length;
    /* One more part than is wanted is kept, for the calls that were entered in it. */
    size_t skipped = 0;
    while (skipped + 1 < parts->count &&
           rank_scanner_last_time(parts->items[skipped + 1]) < source->since)
        free(parts->items[skipped++]);
    source->skips_parts =
        parts->count && rank_scanner_last_time(parts->items[skipped]) < source->since;
    if (skipped)
        memmove(parts->items, parts->items + skipped, (parts->count -= skipped) * sizeof(char *));
}

static bool recognizes(struct text head)
{
    return text_starts(head, RANK_FILE_MAGIC);
}

/* By name too, so that a file whose start is lost gets this reader's error. */
static bool claims(const char *path, struct text head)
{
    return string_ends(path, RANK_FILE_SUFFIX) ||
           (head.length >= RANK_FILE_HEADER_SIZE && recognizes(head));
}

const struct reader rank_file_reader = {
    .name = "ddpt",
    .description = "rank file (*" RANK_FILE_SUFFIX ")",
    .provides = HAS_EXACT_SEQUENCE | HAS_EXACT_P2P_ORDER | HAS_MONOTONIC_CLOCK | HAS_JOB_START |
                HAS_JOB_END | HAS_OPEN_CALLS | HAS_COMM_INDICES,
    .suffixes = {RANK_FILE_SUFFIX},
    .has_unique_paths = true,
    .recognizes = recognizes,
    .summarize = summarize,
    .stream = stream,
    .claims = claims,
    .identify = rank_identity_read,
    .keep_recent = keep_recent,
};
