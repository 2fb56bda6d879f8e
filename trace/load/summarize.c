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
    struct digest_needs needs;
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
static bool read_file(struct digest *digest, struct order *order, string_vec *warnings)
{
    const char *path = order->source.path;
    bool is_recorded = order->source.format == FORMAT_RANK_FILE;
    struct error error;
    if (order->last && is_recorded)
        keep_recent(&order->source, order->last);
    digest_init(digest);
    digest->needs = order->needs;
    VEC_PUSH(digest->sources, order->source);
    bool read = (is_recorded ? rank_file_digest : profiler_digest)(digest, warnings, &error);
    if (read && digest->event_count == 0)
        read = FAIL(&error, "%s: the trace holds no events", path);
    if (!read && !is_recorded && !file_seems_a_trace(path) && is_text_with_tables(path))
        WARN(warnings, "%s: " TABLES_HAVE_NO_TIMES ".", path);
    else if (!read)
        WARN(warnings, "%s.", error.text);

    return read;
}

/* Returns `read`, as packed. */
static bool pack_reply(struct pack *pack, bool read, struct digest *digest, string_vec *warnings)
{
    PACK(pack, read);
    pack_warnings(pack, warnings);
    if (read)
        digest_pack(pack, digest);
    return read;
}

static void digest_file(const void *context, struct pack *request, struct outbox *outbox)
{
    struct order order = {0};
    struct digest digest;
    string_vec warnings = {0};
    byte_vec parcel = {0};
    (void)context;
    pack_order(request, &order);
    pack_reply(&(struct pack){.out = &parcel}, read_file(&digest, &order, &warnings), &digest,
               &warnings);
    digest_free(&digest);
    string_vec_free(&warnings);
    outbox_send(outbox, &parcel);
}

const struct errand_kind first_pass_errand = {"digest", .run = digest_file};

static bool take_digest(void *receiver, size_t index, struct pack *parcel, struct error *error)
{
    struct job *job = receiver;
    struct digest digest = {0};
    (void)index, (void)error;
    if (pack_reply(parcel, false, &digest, &job->warnings))
        VEC_PUSH(job->ranks, digest);
    return true;
}

bool first_pass_run(struct job *job, struct run *run, struct digest_needs needs,
                    struct error *error)
{
    struct batch batch = {&first_pass_errand, .verb = "Reading", .receive = take_digest, job};
    VEC_EACH (source, run->sources) {
        struct pack request = batch_add(&batch, source->site, source->size);
        pack_order(&request, &(struct order){*source, job->last, needs});
    }
    return crew_run(job->crew, &batch, error);
}
