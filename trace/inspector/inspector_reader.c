/* The reader of the JSON lines that NCCL's Inspector plugin writes. */
#include <inttypes.h>

#include "trace/inspector/inspector_run.h"
#include "trace/inspector/inspector_times.h"

/* Small collectives at the start may have no record. */
#define MAX_NUMBER_AT_START 8
#define FREE_RANKS_IN_FILE 16
#define MAX_RECORDS_REREAD 50000000

static void add_call(struct rank_summary *summary, const struct inspector_record *record)
{
    struct call call = {.start = inspector_start(record),
                        .end = record->end,
                        .issued = record->issued,
                        .bytes = record->bytes,
                        .sequence = inspector_sequence(record->op, record->number),
                        .step = UNKNOWN,
                        .group = record->comm,
                        .peer = record->peer,
                        .op = record->op,
                        .flags = record->flags};
    call.flags |= call.flags & CALL_END_IS_BOUND ? 0 : CALL_ROUGH;
    VEC_PUSH(*(call.op == OP_SEND_RECV ? &summary->p2p : &summary->calls), call);
    summary_add_event(summary, &(struct trace_event){.phase = 'X',
                                                     .start = call.issued,
                                                     .duration = call.end - call.issued});
    summary->event_count++;
}

static void fill_summary(struct rank_summary *summary, struct inspector_rank *rank)
{
    summary->host = xstrdup(rank->host);
    summary->origin.process = (uint64_t)rank->pid;
    summary->integrity = rank->lacks_comms  ? FILE_UNUSABLE
                         : rank->is_damaged ? FILE_DAMAGED
                                            : FILE_INTACT;
    summary->provides = (summary->needs.is_literal ? KEEPS_OWN_TIMES : 0) |
                        (rank->may_omit_small ? MAY_OMIT_SMALL_CALLS : 0) |
                        (inspector_place_records(rank) ? 0 : HAS_ONE_DUMP);
    VEC_EACH (comm, rank->comms)
        VEC_PUSH(summary->groups, (struct group){.name = xformat("nccl group %s", comm->id),
                                                 .size = comm->size,
                                                 .named = true,
                                                 .on_device = true,
                                                 .own_index = comm->index,
                                                 .last_order = UNKNOWN,
                                                 .last_entry = UNKNOWN});
    VEC_EACH (record, rank->records)
        add_call(summary, record);
}

/* The second pass reads a file once for each of its ranks. */
static bool check_rereading(const char *path, const inspector_rank_vec *ranks, struct error *error)
{
    size_t records = 0;
    VEC_EACH (rank, *ranks)
        records += rank->records.count;
    return ranks->count <= FREE_RANKS_IN_FILE || records <= MAX_RECORDS_REREAD / ranks->count ||
           FAIL(error,
                "%s: it joins %zu processes and %zu records, too many for a timeline or tables; "
                "give the files as the Inspector wrote them",
                path, ranks->count, records);
}

static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *summaries, string_vec *warnings, struct error *error)
{
    inspector_rank_vec ranks = {0};
    bool read = inspector_log_read(source->path, &ranks, warnings, error), lacks_comms = false;
    read = read && (!needs->is_literal || check_rereading(source->path, &ranks, error));
    VEC_EACH (rank, ranks) {
        lacks_comms |= rank->lacks_comms;
        if (!read || !rank->records.count)
            continue;
        struct rank_summary *summary = summary_begin(summaries, source, needs);
        summary->sources.items->process = rank - ranks.items;
        fill_summary(summary, rank);
        summary_finish(summary, 0, warnings);
    }
    if (lacks_comms)
        WARN(warnings,
             "%s: one process drives several GPUs, so communicators that hold only some of them "
             "cannot be tied to a GPU, and are left out.",
             source->path);
    inspector_ranks_free(&ranks);
    return read;
}

static bool begins_with_job(const struct rank_summary *summary)
{
    return summary->calls.count && inspector_number(summary->calls.items) <= MAX_NUMBER_AT_START;
}

static bool combine(summary_vec *ranks, unsigned *provides, string_vec *warnings,
                    struct error *error)
{
    if (ranks->count >= MAX_RANKS)
        return FAIL(error, "%s and the others hold over a million processes",
                    summary_path(ranks->items));
    summary_vec run = inspector_find_newest_run(ranks, warnings);
    inspector_check_coverage(&run, warnings);
    *provides |= HAS_JOB_START | MAY_LACK_MESSAGES;
    VEC_EACH (summary, run) {
        if (!begins_with_job(summary))
            *provides &= ~(unsigned)HAS_JOB_START;
        if (summary->p2p.count)
            *provides &= ~(unsigned)MAY_LACK_MESSAGES;
    }
    inspector_join_calls(&run);
    inspector_infer_compute(&run);
    return true;
}

static void send_record(const struct inspector_comm *comm, const struct inspector_record *record,
                        const struct event_sink *sink)
{
    char name[32], thread[64], args[320], bytes[40] = "", peer[32] = "";
    snprintf(name, sizeof name, "nccl:%s",
             call_name(&(struct call){.op = record->op, .flags = record->flags}));
    snprintf(thread, sizeof thread, "nccl group %s", comm->id);
    if (record->bytes != UNKNOWN)
        snprintf(bytes, sizeof bytes, ",\"bytes\":%" PRId64, record->bytes);
    if (record->peer >= 0)
        snprintf(peer, sizeof peer, ",\"peer\":%d", record->peer);
    snprintf(args, sizeof args,
             "{\"group\":\"%s\",\"group_rank\":%d,\"nccl_sequence\":%" PRId64
             "%s%s,\"placed_by\":\"%s\"}",
             thread, comm->index, record->number, bytes, peer,
             record->flags & CALL_END_IS_BOUND ? "dump" : "event trace");
    sink->accept(sink->context, &(struct trace_event){.phase = 'X',
                                                      .name = text_of(name),
                                                      .category = text_of("collective"),
                                                      .process = text_of("NCCL Inspector"),
                                                      .thread = text_of(thread),
                                                      .args = text_of(args),
                                                      .start = inspector_start(record),
                                                      .duration = record->duration});
}

static bool stream(const struct trace_source *source, const struct event_sink *sink,
                   struct error *error)
{
    inspector_rank_vec ranks = {0};
    string_vec repeated_warnings = {0};
    bool read = inspector_log_read(source->path, &ranks, &repeated_warnings, error) &&
                ((size_t)source->process < ranks.count ||
                 FAIL(error, "%s: it changed while it was read", source->path));
    if (read) {
        struct inspector_rank *rank = &ranks.items[source->process];
        inspector_place_records(rank);
        VEC_EACH (record, rank->records)
            send_record(&rank->comms.items[record->comm], record, sink);
    }
    string_vec_free(&repeated_warnings);
    inspector_ranks_free(&ranks);
    return read;
}

static void take_op(void *events, const struct trace_event *event)
{
    op_events_add(events, event, KIND_COLLECTIVE, event->name);
}

static bool read_ops(const struct trace_source *source, struct op_events *events,
                     string_vec *warnings, struct error *error)
{
    (void)warnings; /* the first pass has given them */
    return stream(source, &(struct event_sink){take_op, events}, error);
}

const struct reader inspector_reader = {
    .name = "inspector",
    .description = "NCCL Inspector log",
    .provides = HAS_EXACT_SEQUENCE | HAS_COMM_INDICES | HAS_TIMELINE_EVENT_COUNT | LACKS_COMPUTE,
    .recognizes = inspector_log_begins,
    .summarize = summarize,
    .stream = stream,
    .combine = combine,
    .read_ops = read_ops,
};
