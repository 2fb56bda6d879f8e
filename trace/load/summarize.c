#include "trace/load/summarize.h"

#include "trace/ddpt/rank_reader.h"
#include "trace/ddpt/rank_scanner.h"
#include "trace/file_kind.h"
#include "trace/kineto/profiler_reader.h"
#include "trace/summary_pack.h"
#include "trace/text/table_text.h"

struct order {
    struct trace_source source;
    int64_t last;
    struct summary_needs needs;
};

static void pack_order(struct pack *pack, struct order *order)
{
    PACK(pack, *order);
    trace_source_pack(pack, &order->source);
}

/* By each rank's own clock, as nothing relates them yet. */
static void keep_recent(struct trace_source *source, int64_t length)
{
    string_vec *parts = &source->earlier_parts;
    source->since = max64(rank_file_last_time(source->path), 0) - length;
    /* One more than is wanted, for the calls that were entered in it. */
    size_t skipped = 0;
    while (skipped + 1 < parts->count &&
           rank_file_last_time(parts->items[skipped + 1]) < source->since)
        free(parts->items[skipped++]);
    source->skips_parts =
        parts->count && rank_file_last_time(parts->items[skipped]) < source->since;
    if (skipped)
        memmove(parts->items, parts->items + skipped, (parts->count -= skipped) * sizeof(char *));
}

/* Takes over the order's source. */
static bool read_file(struct rank_summary *summary, struct order *order, string_vec *warnings)
{
    const char *path = order->source.path;
    bool is_recorded = order->source.format == FORMAT_RANK_FILE;
    struct error error;
    if (order->last && is_recorded)
        keep_recent(&order->source, order->last);
    summary_init(summary);
    summary->needs = order->needs;
    VEC_PUSH(summary->sources, order->source);
    bool read = (is_recorded ? rank_file_summarize : profiler_summarize)(summary, warnings, &error);
    if (read && summary->event_count == 0)
        read = FAIL(&error, "%s: the trace holds no events", path);
    if (!read && !is_recorded && !file_seems_a_trace(path) && is_text_with_tables(path))
        WARN(warnings, "%s: " TABLES_HAVE_NO_TIMES ".", path);
    else if (!read)
        WARN(warnings, "%s.", error.text);

    return read;
}

/* Returns `read`, as packed. */
static bool pack_reply(struct pack *pack, bool read, struct rank_summary *summary,
                       string_vec *warnings)
{
    PACK(pack, read);
    pack_warnings(pack, warnings);
    if (read)
        summary_pack(pack, summary);
    return read;
}

static void summarize_file(const void *context, struct pack *request, struct result_queue *results)
{
    struct order order = {0};
    struct rank_summary summary;
    string_vec warnings = {0};
    byte_vec message = {0};
    (void)context;
    pack_order(request, &order);
    pack_reply(&(struct pack){.out = &message}, read_file(&summary, &order, &warnings), &summary,
               &warnings);
    summary_free(&summary);
    string_vec_free(&warnings);
    result_queue_send(results, &message);
}

const struct task_kind summarize_task = {"digest", .run = summarize_file};

static bool take_summary(void *receiver, size_t index, struct pack *message, struct error *error)
{
    struct job *job = receiver;
    struct rank_summary summary = {0};
    (void)index, (void)error;
    if (pack_reply(message, false, &summary, &job->warnings))
        VEC_PUSH(job->ranks, summary);
    return true;
}

bool summarize_run(struct job *job, struct run *run, struct summary_needs needs,
                   struct error *error)
{
    struct task_batch batch = {&summarize_task, .verb = "Reading", .receive = take_summary, job};
    VEC_EACH (source, run->sources) {
        struct pack request = batch_add(&batch, source->locality, source->size);
        pack_order(&request, &(struct order){*source, job->last, needs});
    }
    return scheduler_run(job->scheduler, &batch, error);
}
