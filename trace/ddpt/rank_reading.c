#include "trace/ddpt/rank_reading.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "trace/ddpt/earlier_parts.h"
#include "trace/ddpt/rank_identity.h"
#include "trace/ddpt/rank_pieces.h"

/* A file with no end that was written within this time is taken to be still growing. */
#define RECENT_WRITE (30 * SECOND)
#define RECORDS_BETWEEN_LOOKS 32

void rank_reading_begin(struct rank_reading *reading, struct rank_summary *summary,
                        const struct event_sink *timeline, string_vec *warnings)
{
    struct rank_events *events = &reading->events;
    *reading = (struct rank_reading){
        summary,
        warnings,
        {summary, timeline ? *timeline : (struct event_sink){0}, timeline != NULL,
         summary->sources.items->since, .detail = DETAIL_FULL},
        .calls.events = events,
        .life.events = events,
        .gpu = {events, .nccl = &reading->nccl},
        .nvtx.events = events,
        .stacks.events = events,
        .pieces.size = timeline || summary->needs.pieces ? series_piece_size() : 0,
        .last_host_reading = UNKNOWN};
}

static bool take_identity(struct rank_reading *reading, const struct record *record)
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
    reading->process = identity.process;
    identity.host = identity.affinity = identity.process = NULL;
    rank_identity_free(&identity);
    if (record->fields[IDENTITY_PART] == 0)
        rank_events_instant(&reading->events, "start", reading->life.window_start,
                            (struct text){record->text, record->text_length});
    return true;
}

/* Each part of a recording repeats the notes, so each is given once. */
static void take_note(struct rank_reading *reading, const struct record *record)
{
    struct text sentence = {record->text ? record->text : "", record->text_length};
    size_t known = names_count(&reading->notes);
    if (names_intern(&reading->notes, sentence) == known)
        WARN(reading->warnings, "%s: %.*s", summary_path(reading->summary), (int)sentence.length,
             sentence.bytes);
}

static void take_heartbeat(struct rank_reading *reading, const struct record *record)
{
    const int64_t *fields = record->fields;
    struct final_state *final = &reading->summary->final;
    int64_t age = min64(max64(fields[HEARTBEAT_PHASE_AGE], 0), MAX_DURATION / MILLISECOND);
    bool in_phase = fields[HEARTBEAT_PHASE] > 0 && fields[HEARTBEAT_PHASE] <= SPAN_KIND_COUNT;
    final->phase = in_phase ? (int)fields[HEARTBEAT_PHASE] - 1 : -1;
    final->phase_start = in_phase ? record->time - age * MILLISECOND : UNKNOWN;
    reading->last_heartbeat = record->time;
    reading->open_span_name = fields[HEARTBEAT_SPAN_NAME];
    int64_t work_age = min64(fields[HEARTBEAT_WORK_AGE], MAX_DURATION / MILLISECOND);
    if (work_age > 0 && rank_events_wants(&reading->events, record->time, false))
        VEC_PUSH(final->work_ends, record->time - (work_age - 1) * MILLISECOND);
    if (fields[HEARTBEAT_STATE] && fields[HEARTBEAT_STATE] != 'Z')
        final->process_state = (char)fields[HEARTBEAT_STATE];
    reading->wall_offset = min64(max64(fields[HEARTBEAT_WALL_OFFSET], -MAX_TIME), MAX_TIME);
}

static void take_detail(struct rank_reading *reading, const struct record *record)
{
    struct rank_events *events = &reading->events;
    if (events->detail == DETAIL_OFF) {
        reading->summary->final.last_pause = record->time;
        intervals_add(&reading->summary->untraced, events->detail_since, record->time);
    }
    events->detail = (enum detail)min64(max64(record->fields[DETAIL_LEVEL], 0), DETAIL_FULL);
    events->detail_since = record->time;
}

static void take_probe(struct rank_reading *reading, const struct record *record)
{
    const int64_t *fields = record->fields;
    bool repeats =
        reading->summary->probes.count && VEC_LAST(reading->summary->probes).time == record->time;
    if (!repeats && fields[PROBE_ERROR] >= 0 && fields[PROBE_ERROR] < MAX_DURATION &&
        fields[PROBE_OFFSET] > -MAX_TIME && fields[PROBE_OFFSET] < MAX_TIME)
        VEC_PUSH(reading->summary->probes, (struct probe){record->time, fields[PROBE_OFFSET],
                                                          fields[PROBE_ERROR], fields[PROBE_HUB]});
}

static bool take_loss(struct rank_reading *reading, const struct record *record)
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
static bool take_record(struct rank_reading *reading, const struct record *record)
{
    switch (record->kind) {
    case RECORD_CARRIED:
        return earlier_parts_take_carried(reading, record, take_record);
    case RECORD_HISTORY:
        return earlier_parts_take_history(reading, record);
    case RECORD_NOTE:
        take_note(reading, record);
        return true;
    case RECORD_STEP:
        reading->life.last_step = record->time;
        reading->summary->history.last_step = record->fields[STEP_NUMBER];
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
        return true;
    case RECORD_DETAIL:
        take_detail(reading, record);
        return true;
    case RECORD_HOST:
        if (record->time > reading->last_host_reading &&
            rank_events_wants(&reading->events, record->time, false))
            host_readings_add(&reading->summary->host_readings, record);
        reading->last_host_reading = max64(reading->last_host_reading, record->time);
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

static void note_part(struct rank_reading *reading, const char *path, int64_t part)
{
    struct rank_summary *summary = reading->summary;
    summary->final.lacks_start |= part > 0 && reading->next_part == 0;
    if (part > reading->next_part && reading->next_part > 0) {
        WARN(reading->warnings, "%s: the part of the recording before this one is missing.", path);
        summary->final.last_loss = summary->final.time;
    }
    reading->next_part = min64(part, INT32_MAX) + 1;
}

bool rank_reading_take_part(struct rank_reading *reading, const struct record *identity,
                            const char *path)
{
    if (reading->summary->rank < 0 && !take_identity(reading, identity))
        return false;
    reading->summary->event_count++;
    note_part(reading, path, identity->fields[IDENTITY_PART]);
    return true;
}

void rank_reading_take(struct rank_reading *reading, const struct record *record)
{
    struct rank_summary *summary = reading->summary;
    summary->final.time = max64(summary->final.time, record->time);
    reading->unknown_records += !take_record(reading, record);
    if (++summary->event_count % RECORDS_BETWEEN_LOOKS == 0)
        rank_pieces_send_if_due(reading);
}

void rank_reading_lose(struct rank_reading *reading, int64_t time)
{
    reading->summary->final.last_loss = max64(reading->summary->final.time, time);
}

static bool still_runs(const struct rank_reading *reading, enum process_liveness liveness,
                       const char *path)
{
    const struct rank_summary *summary = reading->summary;
    if (summary->ending || liveness != PROCESS_ELSEWHERE)
        return !summary->final.has_end && liveness != PROCESS_GONE;
    struct stat status;
    int64_t recently = clock_now_ns(CLOCK_REALTIME) - RECENT_WRITE;
    return summary->final.time + reading->wall_offset > recently ||
           (stat(path, &status) == 0 && status.st_mtime * SECOND > recently);
}

static void warn_of_open_end(const struct rank_reading *reading, enum process_liveness liveness,
                             string_vec *warnings)
{
    const char *path = summary_path(reading->summary);
    if (!reading->summary->ending)
        WARN(warnings, "%s: no end record: %s.", path,
             liveness == PROCESS_ALIVE ? "the rank still runs"
             : liveness == PROCESS_GONE
                 ? "the rank was killed together with its launcher, or its file was cut"
                 : "the rank still runs, was killed together with its launcher, or its file was "
                   "cut");
}

void rank_reading_warn_of_losses(const struct rank_reading *reading, string_vec *warnings)
{
    const char *path = summary_path(reading->summary);
    for (int reason = 0; reason < LOSS_REASON_COUNT; reason++)
        if (reading->lost[reason])
            WARN(warnings, "%s: %" PRId64 " records were lost because %s.", path,
                 reading->lost[reason], loss_reason_text(reason));
    if (reading->unknown_records)
        WARN(warnings, "%s: skipped %zu record%s of a kind that only a newer ddptrace knows.", path,
             reading->unknown_records, plural(reading->unknown_records));
}

static void finish_open_span(struct rank_reading *reading)
{
    struct final_state *final = &reading->summary->final;
    const char *name = rank_events_span_name(&reading->events, reading->open_span_name);
    if (final->phase == SPAN_NAMED) {
        free(final->range);
        final->range = name ? xstrdup(name) : NULL;
    }
    rank_events_open_pause(&reading->events);
}

/* Changes nothing of the reading but its summary. */
static void finish(struct rank_reading *reading, string_vec *warnings)
{
    struct rank_summary *summary = reading->summary;
    struct rank_calls calls = reading->calls;
    struct nccl_tally tally = nccl_tally_copy(&reading->tally);
    size_t held = reading->events.held.list.count;
    if (reading->events.detail == DETAIL_OFF)
        summary->final.last_pause = summary->final.time;
    rank_pieces_recall_steps(reading);
    gpu_events_add_pause(&reading->gpu);
    nvtx_events_finish(&reading->nvtx);
    finish_open_span(reading);
    intervals_normalise(&summary->untraced);
    nccl_calls_add_rest(&calls, &reading->nccl, &tally, warnings);
    held_events_give(&reading->events.held, summary);
    reading->events.held.list.count = held;
    nccl_calls_add_others(&tally, warnings);
    nccl_tally_free(&tally);
    gpu_events_finish(&reading->gpu, warnings);
    rank_calls_finish(&calls, warnings);
    rank_life_finish(&reading->life, warnings);
    stack_records_finish(&reading->stacks, warnings);
    if (summary->window.start > summary->window.end)
        summary->window = (struct interval){summary->final.time, summary->final.time};
    if (!reading->events.for_timeline)
        rank_pieces_sum_up(reading, summary->window.end, warnings);
}

void rank_reading_finish(struct rank_reading *reading, struct rank_summary *summary,
                         const char *path, enum process_liveness liveness, string_vec *warnings)
{
    struct rank_summary *own = reading->summary;
    reading->summary = reading->events.summary = summary;
    summary->final.is_running = still_runs(reading, liveness, path);
    warn_of_open_end(reading, liveness, warnings);
    rank_reading_warn_of_losses(reading, warnings);
    finish(reading, warnings);
    reading->summary = reading->events.summary = own;
}

void rank_reading_free(struct rank_reading *reading)
{
    rank_calls_free(&reading->calls);
    rank_life_free(&reading->life);
    nccl_join_free(&reading->nccl);
    nccl_tally_free(&reading->tally);
    gpu_events_free(&reading->gpu);
    nvtx_events_free(&reading->nvtx);
    stack_records_free(&reading->stacks);
    rank_events_free(&reading->events);
    names_free(&reading->notes);
    VEC_FREE(reading->pieces.earlier);
    free(reading->process);
}
