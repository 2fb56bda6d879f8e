#include "trace/load/summarize.h"

#include "base/tasks/parallel.h"
#include "trace/kineto/chrome_stream.h"
#include "trace/load/file_kind.h"
#include "trace/load/file_names.h"
#include "trace/load/layouts.h"
#include "trace/load/readers.h"
#include "trace/series_blocks.h"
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

/* A message holds a piece of the file's series, or else the reply, which is the last. */
enum message_kind {
    MESSAGE_PIECE,
    MESSAGE_REPLY
};

static void send_piece(void *results, const struct rank_summary *summary,
                       struct rank_summary *piece)
{
    byte_vec message = {0};
    pack_count(&(struct pack){.out = &message}, &(size_t){MESSAGE_PIECE});
    pack_count(&(struct pack){.out = &message}, &(size_t){(size_t)summary->sources.items->process});
    series_blocks_encode(&message, piece);
    series_free(piece);
    result_queue_send(results, &message);
}

static void read_file(struct summarize_request *request, struct summarize_reply *reply)
{
    const struct reader *reader = reader_at(request->source.reader);
    const char *path = request->source.path;
    struct error error;
    size_t events = 0;
    if (request->last && reader->keep_recent)
        reader->keep_recent(&request->source, request->last);
    bool read = reader->summarize(&request->source, &request->needs, &reply->ranks,
                                  &reply->warnings, &error);
    VEC_EACH (summary, reply->ranks)
        events += summary->event_count;
    if (read && (events || FAIL(&error, "%s: the trace holds no events", path)))
        return;
    summaries_free(&reply->ranks);
    bool is_unclaimed = request->source.reader + 1 == reader_count() && !file_seems_a_trace(path);
    if (is_unclaimed && table_text_is_found_in(path))
        WARN(&reply->warnings, "%s: " TABLES_HAVE_NO_TIMES ".", path);
    else if (is_unclaimed && file_name_is_of_log(path) && string_ends(error.text, NO_TRACE_AT_ALL))
        WARN(&reply->warnings, "%s: " LOG_TELLS_OF_NO_FAILURE ".", path);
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
    request.needs.pieces = &(struct piece_sink){send_piece, results};
    read_file(&request, &reply);
    pack_count(&(struct pack){.out = &message}, &(size_t){MESSAGE_REPLY});
    PACK(&(struct pack){.out = &message}, summarize_reply, &reply);
    trace_source_free(&request.source);
    summaries_free(&reply.ranks);
    string_vec_free(&reply.warnings);
    result_queue_send(results, &message);
}

const struct task_kind summarize_task = {"summarize", .run = summarize_file, .streams = true};

struct receiver {
    struct job *job;
    struct names processes; /* of the file that is arriving */
    index_vec stored;       /* their pieces; or 0 */
    size_t size_held;       /* of the series in the job's summaries */
    size_t steps;           /* of all files */
    bool is_long, is_large;
};

static size_t *stored_of(struct receiver *receiver, size_t process)
{
    size_t index =
        names_intern(&receiver->processes, (struct text){(const char *)&process, sizeof process});
    if (index == receiver->stored.count)
        VEC_PUSH(receiver->stored, 0);
    return &receiver->stored.items[index];
}

static void forget_processes(struct receiver *receiver)
{
    names_free(&receiver->processes);
    VEC_FREE(receiver->stored);
}

/* Few steps are analysed together however large they are, so storing them would gain nothing. */
static void note_length(struct receiver *receiver, const struct rank_summary *summary)
{
    const struct series_store *store = receiver->job->store;
    const struct reader *reader = reader_at(summary->sources.items->reader);
    if (reader->combine && !reader->combine_ignores_series)
        return;
    size_t steps = series_store_count(store, summary, SERIES_STEPS);
    /* A rank's steps may be spread over many files. */
    receiver->steps += steps;
    receiver->is_long |=
        steps >= LONG_RUN_STEPS ||
        receiver->steps / (size_t)max64(summary->world_size, 1) >= LONG_RUN_STEPS ||
        series_store_count(store, summary, SERIES_CALLS) >= LONG_RUN_CALLS ||
        series_store_count(store, summary, SERIES_P2P) >= LONG_RUN_CALLS;
}

static void note_size(struct receiver *receiver)
{
    if (receiver->is_large ||
        receiver->size_held + series_store_size(receiver->job->store) <= series_window_size())
        return;
    receiver->is_large = true;
    allocator_keep_large_buffers(false);
}

static void take_summary(struct receiver *receiver, struct rank_summary *summary)
{
    struct job *job = receiver->job;
    size_t *stored = stored_of(receiver, (size_t)summary->sources.items->process);
    summary->sources.items->stored = *stored;
    *stored = 0;
    note_length(receiver, summary);
    if (receiver->is_long && receiver->size_held + series_size(summary) > series_window_size())
        series_store_take(job->store, summary);
    receiver->size_held += series_size(summary);
    VEC_PUSH(job->ranks, *summary);
    note_size(receiver);
}

static bool receive_message(void *context, size_t index, struct pack *message, struct error *error)
{
    struct receiver *receiver = context;
    struct job *job = receiver->job;
    struct summarize_reply reply = {0};
    size_t kind = 0;
    (void)index, (void)error;
    pack_count(message, &kind);
    if (kind == MESSAGE_PIECE) {
        size_t process = 0;
        pack_count(message, &process);
        series_store_add(job->store, stored_of(receiver, process), message->in);
        note_size(receiver);
        return true;
    }
    PACK(message, summarize_reply, &reply);
    VEC_EACH (summary, reply.ranks)
        take_summary(receiver, summary);
    forget_processes(receiver);
    VEC_EACH (warning, reply.warnings)
        VEC_PUSH(job->warnings, *warning);
    VEC_FREE(reply.ranks);
    VEC_FREE(reply.warnings);
    return true;
}

static void join_pieces(void *context, size_t index)
{
    struct job *job = context;
    struct rank_summary *summary = &job->ranks.items[index], pieces = {0};
    if (!summary->sources.items->stored)
        return;
    series_store_load(job->store, summary, &(struct series_query){EVERY_SERIES, .span = ALL_TIME},
                      &pieces);
    series_move(&pieces, summary);
    series_move(summary, &pieces);
    series_sort(summary);
}

/* The series of a run that is analysed whole go back into its summaries. */
static void settle_store(const struct receiver *receiver)
{
    struct job *job = receiver->job;
    if (receiver->is_long && receiver->is_large)
        return;
    parallel_for(job->threads, job->ranks.count, join_pieces, job);
    series_store_free(job->store);
    job->store = NULL;
}

bool summarize_run(struct job *job, struct run *run, struct summary_needs needs,
                   struct error *error)
{
    struct receiver receiver = {.job = job};
    struct task_batch batch = {&summarize_task, .verb = "Reading", .receive = receive_message,
                               &receiver};
    VEC_EACH (source, run->sources) {
        struct summarize_request request = {*source, job->last, needs};
        struct pack pack = task_batch_add(&batch, source->locality, source->size);
        PACK(&pack, summarize_request, &request);
    }
    job->store = series_store_new();
    allocator_keep_large_buffers(true);
    bool is_read = scheduler_run(job->scheduler, &batch, error);
    settle_store(&receiver);
    forget_processes(&receiver);
    return is_read;
}
