#include "trace/load/summarize.h"

#include "trace/load/file_kind.h"
#include "trace/load/layouts.h"
#include "trace/load/readers.h"
#include "trace/text/table_text.h"

struct summarize_request {
    struct trace_source source;
    int64_t last;
    struct summary_needs needs;
};
LAYOUT(summarize_request, STRUCT(source, trace_source), NUMBER(last), STRUCT(needs, summary_needs));

struct summarize_reply {
    summary_vec ranks; /* empty if the file cannot be used */
    string_vec warnings;
};
LAYOUT(summarize_reply, STRUCTS(ranks, rank_summary), STRINGS(warnings));

static void hold_piece(void *held, const struct rank_summary *summary, struct rank_summary *piece)
{
    (void)summary;
    series_move(held, piece);
}

static void read_file(struct summarize_request *request, struct summarize_reply *reply)
{
    const struct reader *reader = reader_at(request->source.reader);
    const char *path = request->source.path;
    struct error error;
    size_t events = 0;
    if (request->last && reader->keep_recent)
        reader->keep_recent(&request->source, request->last);
    struct rank_summary held = {0};
    request->needs.pieces = &(struct piece_sink){hold_piece, &held};
    bool read = reader->summarize(&request->source, &request->needs, &reply->ranks,
                                  &reply->warnings, &error);
    if (series_size(&held) && reply->ranks.count) {
        series_move(&held, reply->ranks.items);
        series_move(reply->ranks.items, &held);
        series_sort(reply->ranks.items);
    }
    series_free(&held);
    VEC_EACH (summary, reply->ranks)
        events += summary->event_count;
    if (read && (events || FAIL(&error, "%s: the trace holds no events", path)))
        return;
    summaries_free(&reply->ranks);
    if (!file_seems_a_trace(path) && table_text_is_found_in(path))
        WARN(&reply->warnings, "%s: " TABLES_HAVE_NO_TIMES ".", path);
    else
        WARN(&reply->warnings, "%s.", error.text);
}

static void summarize_file(const void *context, struct pack *packed, struct result_queue *results)
{
    struct summarize_request request = {0};
    struct summarize_reply reply = {0};
    byte_vec message = {0};
    (void)context;
    PACK(packed, summarize_request, &request);
    read_file(&request, &reply);
    PACK(&(struct pack){.out = &message}, summarize_reply, &reply);
    trace_source_free(&request.source);
    summaries_free(&reply.ranks);
    string_vec_free(&reply.warnings);
    result_queue_send(results, &message);
}

const struct task_kind summarize_task = {"summarize", .run = summarize_file};

static bool receive_reply(void *receiver, size_t index, struct pack *message, struct error *error)
{
    struct job *job = receiver;
    struct summarize_reply reply = {0};
    (void)index, (void)error;
    PACK(message, summarize_reply, &reply);
    VEC_EACH (summary, reply.ranks)
        VEC_PUSH(job->ranks, *summary);
    VEC_EACH (warning, reply.warnings)
        VEC_PUSH(job->warnings, *warning);
    VEC_FREE(reply.ranks);
    VEC_FREE(reply.warnings);
    return true;
}

bool summarize_run(struct job *job, struct run *run, struct summary_needs needs,
                   struct error *error)
{
    struct task_batch batch = {&summarize_task, .verb = "Reading", .receive = receive_reply, job};
    VEC_EACH (source, run->sources) {
        struct summarize_request request = {*source, job->last, needs};
        struct pack pack = task_batch_add(&batch, source->locality, source->size);
        PACK(&pack, summarize_request, &request);
    }
    return scheduler_run(job->scheduler, &batch, error);
}
