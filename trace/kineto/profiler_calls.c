#include "trace/kineto/profiler_calls.h"

#include "trace/activity_builder.h"
#include "trace/json/json.h"
#include "trace/kineto/profiler_args.h"

struct launch {
    int64_t correlation, time;
    size_t track;
};

/* A kernel or host span, with what it says of its collective. */
struct comm_event {
    size_t track; /* the thread or stream */
    int64_t start, end;
    struct comm_args args;          /* its texts are stale; the next two replace them */
    size_t group_name, group_ranks; /* in `texts`, or NO_TEXT */
    enum collective_op op_by_name;  /* of a kernel */
    const struct launch *launch;    /* of a kernel; may be NULL */
    bool is_p2p;                    /* of a kernel, once it has been added */
};
typedef VEC(struct comm_event) comm_event_vec;

/* What all of a stream's kernels show. */
struct stream {
    struct comm_event example; /* the first that names a group or its size */
    bool has_example, has_several_groups;
    int64_t votes[OP_COUNT]; /* by op_by_name: sends and receives, less collectives */
};

struct profiler_calls {
    struct rank_summary *summary;
    struct profiler_groups *groups;
    comm_event_vec kernels, nccl_spans, comms_spans, gloo_spans, mpi_spans, p2p_operators;
    VEC(struct launch) launches;
    const struct stretch *stretch;
    struct word_cache words;

    /* Of the whole file. */
    size_t all_kernels, all_nccl_spans;
    struct names stream_keys;
    VEC(struct stream) streams;
};

struct profiler_calls *profiler_calls_new(struct profiler_groups *groups)
{
    struct profiler_calls *calls = xcalloc(1, sizeof *calls);
    calls->summary = groups->summary;
    calls->groups = groups;
    return calls;
}

void profiler_calls_shelve(struct profiler_calls *calls, struct shelf *shelf)
{
    SHELF_ADD_KEYED(shelf, calls->kernels, LIST_OF_KERNELS, start, end, args.correlation);
    SHELF_ADD(shelf, calls->launches, LIST_OF_CONTEXT, time, time);
    comm_event_vec *const spans[] = {&calls->nccl_spans, &calls->comms_spans, &calls->gloo_spans,
                                     &calls->mpi_spans, &calls->p2p_operators};
    for (size_t i = 0; i < COUNT_OF(spans); i++)
        SHELF_ADD(shelf, *spans[i], LIST_OF_CONTEXT, start, end);
}

static size_t keep_text(struct profiler_calls *calls, struct text text)
{
    return profiler_groups_keep_text(calls->groups, text);
}

static struct comm_event comm_event_of(struct profiler_calls *calls,
                                       const struct trace_event *event)
{
    struct comm_event comm_event = {.track = keep_text(calls, event->thread),
                                    .start = event->start,
                                    .end = event->start + event->duration,
                                    .args = profiler_args_of_call(&calls->words, event)};
    comm_event.group_name = keep_text(calls, comm_event.args.group_name);
    comm_event.group_ranks = keep_text(calls, comm_event.args.group_ranks);
    return comm_event;
}

void profiler_calls_add_kernel(struct profiler_calls *calls, const struct trace_event *event)
{
    struct comm_event kernel = comm_event_of(calls, event);
    struct json_cursor parts = json_cursor_of(kernel.args.parts);
    kernel.op_by_name = profiler_args_op(&calls->words, event->name);
    if (!json_enter(&parts, '['))
        VEC_PUSH(calls->kernels, kernel);
    while (json_next_element(&parts)) {
        struct comm_event part =
            comm_event_of(calls, &(struct trace_event){.thread = event->thread,
                                                       .args = json_value(&parts),
                                                       .start = event->start,
                                                       .duration = event->duration});
        part.args.correlation = kernel.args.correlation;
        part.op_by_name = kernel.op_by_name;
        VEC_PUSH(calls->kernels, part);
    }
    calls->all_kernels++;
}

void profiler_calls_add_launch(struct profiler_calls *calls, const struct trace_event *event)
{
    if (event->correlation)
        VEC_PUSH(calls->launches, (struct launch){event->correlation - 1, event->start,
                                                  keep_text(calls, event->thread)});
}

void profiler_calls_add_host_span(struct profiler_calls *calls, const struct trace_event *event)
{
    comm_event_vec *spans = text_starts(event->name, "nccl:")   ? &calls->nccl_spans
                            : text_starts(event->name, "gloo:") ? &calls->gloo_spans
                            : text_starts(event->name, "MPI_")  ? &calls->mpi_spans
                                                                : &calls->comms_spans;
    struct comm_event comm_event = comm_event_of(calls, event);
    if (comm_event.args.is_wait)
        return;
    VEC_PUSH(*spans, comm_event);
    calls->all_nccl_spans += spans == &calls->nccl_spans;
}

void profiler_calls_add_p2p_operator(struct profiler_calls *calls, const struct trace_event *event)
{
    VEC_PUSH(calls->p2p_operators, comm_event_of(calls, event));
}

static int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct launch *)a)->correlation,
                   ((const struct launch *)b)->correlation);
}

static int by_track_and_start(const void *a, const void *b)
{
    const struct comm_event *left = a, *right = b;
    return left->track != right->track ? COMPARE(left->track, right->track)
                                       : COMPARE(left->start, right->start);
}

static const struct comm_event *span_around(const comm_event_vec *spans,
                                            const struct launch *launch)
{
    struct comm_event key = {.track = launch->track, .start = launch->time};
    size_t begun = VEC_PARTITION(span, *spans, by_track_and_start(span, &key) <= 0);
    const struct comm_event *span = begun ? &spans->items[begun - 1] : NULL;
    return span && span->track == launch->track && launch->time <= span->end ? span : NULL;
}

static void fill_unknown(int64_t *value, int64_t other)
{
    if (*value == UNKNOWN)
        *value = other;
}

static void fill_group(struct comm_event *kernel, const struct comm_event *other)
{
    fill_unknown(&kernel->args.group_size, other->args.group_size);
    fill_unknown(&kernel->args.first_rank, other->args.first_rank);
    fill_unknown(&kernel->args.rank_stride, other->args.rank_stride);
    if (kernel->group_name == NO_TEXT)
        kernel->group_name = other->group_name;
    if (kernel->group_ranks == NO_TEXT)
        kernel->group_ranks = other->group_ranks;
}

static void fill_from_span(struct comm_event *kernel, const struct comm_event *span)
{
    if (!span)
        return;
    if (kernel->args.op == OP_UNKNOWN)
        kernel->args.op = span->args.op;
    kernel->args.has_empty_part |= span->args.has_empty_part;
    kernel->args.is_batch |= span->args.is_batch;
    kernel->args.direction = kernel->args.direction ? kernel->args.direction : span->args.direction;
    fill_unknown(&kernel->args.peer, span->args.peer);
    fill_unknown(&kernel->args.peer_index, span->args.peer_index);
    fill_unknown(&kernel->args.bytes, span->args.bytes);
    fill_unknown(&kernel->args.sequence, span->args.sequence);
    fill_group(kernel, span);
}

static void fill_from_launch(struct profiler_calls *calls, struct comm_event *kernel)
{
    struct launch key = {.correlation = kernel->args.correlation};
    const struct launch *launch = calls->launches.count
                                      ? bsearch(&key, calls->launches.items, calls->launches.count,
                                                sizeof key, by_correlation)
                                      : NULL;
    if (launch) {
        fill_from_span(kernel, span_around(&calls->comms_spans, launch));
        fill_from_span(kernel, span_around(&calls->nccl_spans, launch));
    }
    /* NCCL runs any operation in its SendRecv kernel, so that name proves nothing. */
    if (kernel->args.op == OP_UNKNOWN && kernel->op_by_name != OP_SEND_RECV)
        kernel->args.op = kernel->op_by_name;
    kernel->launch = launch;
    if (!launch && kernel->args.correlation >= 0 && kernel->args.correlation < INT64_MAX)
        activity_builder_add_unlaunched_call(calls->summary, kernel->args.correlation + 1,
                                             kernel->start);
}

/* Valid until the next call. */
static struct stream *stream_of(struct profiler_calls *calls, const struct comm_event *kernel)
{
    size_t index = names_intern(&calls->stream_keys,
                                (struct text){(const char *)&kernel->track, sizeof kernel->track});
    if (index == calls->streams.count)
        VEC_PUSH(calls->streams, (struct stream){0});
    return &calls->streams.items[index];
}

static bool learns_from(const struct profiler_calls *calls, const struct comm_event *kernel)
{
    return calls->stretch->learns && stretch_owns(calls->stretch, kernel->start);
}

/* A kernel launched before the window opened has no spans. Where the other kernels of its stream
 * agree on one group, it belongs to that group too. */
static void share_groups_within_streams(struct profiler_calls *calls)
{
    VEC_EACH (kernel, calls->kernels) {
        if (!learns_from(calls, kernel) ||
            (kernel->group_name == NO_TEXT && kernel->args.group_size == UNKNOWN))
            continue;
        struct stream *stream = stream_of(calls, kernel);
        if (!stream->has_example)
            stream->example = *kernel;
        stream->has_example = true;
        stream->has_several_groups |= kernel->group_name != stream->example.group_name ||
                                      kernel->args.group_size != stream->example.args.group_size;
    }
    VEC_EACH (kernel, calls->kernels) {
        const struct stream *stream = stream_of(calls, kernel);
        if (stream->has_example && !stream->has_several_groups)
            fill_group(kernel, &stream->example);
    }
}

static unsigned group_of(struct profiler_calls *calls, const struct comm_event *call,
                         enum library library)
{
    const struct group_clue clue = {call->group_name, call->group_ranks, call->args.group_size,
                                    call->args.first_rank, call->args.rank_stride};
    return (unsigned)profiler_groups_find(calls->groups, &clue, call->track, library);
}

static int64_t issue_time(const struct comm_event *call)
{
    return call->launch ? call->launch->time : call->start;
}

static int peer_of(const struct rank_summary *summary, const struct group *group,
                   const struct comm_args *args)
{
    int64_t index = args->peer_index, peer = args->peer;
    if (peer == UNKNOWN && index >= 0 && (size_t)index < group->members.count)
        peer = group->members.items[index];
    else if (peer == UNKNOWN && index >= 0 && group->size && group->size == summary->world_size)
        peer = index;
    else if (peer == UNKNOWN && group->members.count == 2)
        peer = group->members.items[group->members.items[0] == summary->rank];
    return peer >= 0 && peer < MAX_RANKS ? (int)peer : -1;
}

static void add_p2p(struct profiler_calls *calls, const struct comm_event *call,
                    enum library library)
{
    struct rank_summary *summary = calls->summary;
    unsigned group = group_of(calls, call, library);
    VEC_PUSH(summary->p2p,
             (struct call){.start = call->start,
                           .end = call->end,
                           .issued = issue_time(call),
                           .bytes = call->args.bytes,
                           .sequence = UNKNOWN,
                           .group = group,
                           .peer = peer_of(summary, &summary->groups.items[group], &call->args),
                           .op = OP_SEND_RECV,
                           .flags = call->args.direction});
}

static int by_launch(const void *a, const void *b)
{
    const struct comm_event *left = a, *right = b;
    return issue_time(left) != issue_time(right) ? COMPARE(issue_time(left), issue_time(right))
                                                 : by_track_and_start(a, b);
}

/* batch_isend_irecv announces each send and receive, and then launches one kernel for all.
 * `since` is when the kernel before it was launched. Returns how many it found. */
static size_t add_batch(struct profiler_calls *calls, const struct comm_event *kernel,
                        int64_t since)
{
    struct comm_event key = {.track = kernel->launch->track, .start = kernel->launch->time};
    size_t count = 0;
    /* The kernel of the batch before may be lost. */
    for (size_t i = VEC_PARTITION(span, calls->nccl_spans, by_track_and_start(span, &key) <= 0);
         i--;) {
        const struct comm_event *span = &calls->nccl_spans.items[i];
        if (span->track != key.track || span->start <= since)
            break;
        since = span->args.is_batch && span->end < key.start ? span->start : since;
    }
    for (size_t i = VEC_PARTITION(span, calls->comms_spans, by_track_and_start(span, &key) <= 0);
         i--;) {
        struct comm_event part = calls->comms_spans.items[i];
        if (part.track != key.track || part.start <= since)
            break;
        if (!part.args.direction)
            continue;
        part.track = kernel->track;
        part.start = kernel->start;
        part.end = kernel->end;
        part.launch = kernel->launch;
        add_p2p(calls, &part, LIBRARY_NCCL);
        count++;
    }
    return count;
}

static void add_call(struct profiler_calls *calls, const struct comm_event *call,
                     enum library library)
{
    const struct comm_args *args = &call->args;
    if (args->op == OP_SEND_RECV ||
        (args->op == OP_UNKNOWN && args->is_batch && call->op_by_name == OP_SEND_RECV)) {
        add_p2p(calls, call, library);
        return;
    }
    bool empty = args->has_empty_part || (args->bytes == 0 && args->op != OP_BARRIER);
    VEC_PUSH(calls->summary->calls,
             (struct call){.start = call->start,
                           .end = call->end,
                           .issued = issue_time(call),
                           .bytes = args->bytes,
                           .sequence = args->sequence,
                           .group = group_of(calls, call, library),
                           .op = args->op,
                           .flags = op_synchronises(args->op) && !empty ? CALL_SYNCHRONISES : 0});
}

/* A kernel that was launched before the window opened has only its name, which does not tell a send
 * from an all-to-all. */
static bool is_undescribed(const struct comm_event *kernel)
{
    return !kernel->launch && kernel->args.op == OP_UNKNOWN;
}

/* The others are loaded only for the times of their launches, if they have any. */
static bool is_in_context(const struct profiler_calls *calls, const struct comm_event *kernel)
{
    return interval_holds(calls->stretch->context, kernel->start) ||
           interval_holds(calls->stretch->context, kernel->end);
}

/* Such kernels are taken for sends or receives if most of their stream's others of that name are.
 */
static void add_undescribed_kernels(struct profiler_calls *calls)
{
    VEC_SORT(calls->kernels, by_track_and_start);
    VEC_EACH (kernel, calls->kernels)
        if (!is_undescribed(kernel) && learns_from(calls, kernel))
            stream_of(calls, kernel)->votes[kernel->op_by_name] += kernel->is_p2p ? 1 : -1;
    VEC_EACH (kernel, calls->kernels) {
        if (!is_undescribed(kernel) || !is_in_context(calls, kernel))
            continue;
        if (stream_of(calls, kernel)->votes[kernel->op_by_name] > 0)
            add_p2p(calls, kernel, LIBRARY_NCCL);
        else
            add_call(calls, kernel, LIBRARY_NCCL);
    }
}

static void add_described_kernels(struct profiler_calls *calls)
{
    VEC_SORT(calls->kernels, by_launch);
    int64_t last_launch = INT64_MIN;
    VEC_EACH (kernel, calls->kernels) {
        size_t p2p_before = calls->summary->p2p.count;
        bool may_be_batch = kernel->launch &&
                            (kernel->args.is_batch || kernel->args.op == OP_UNKNOWN) &&
                            (kernel->args.op == OP_UNKNOWN || kernel->args.op == OP_SEND_RECV);
        if (!is_undescribed(kernel) && is_in_context(calls, kernel) &&
            (!may_be_batch || add_batch(calls, kernel, last_launch) == 0))
            add_call(calls, kernel, LIBRARY_NCCL);
        kernel->is_p2p = calls->summary->p2p.count > p2p_before;
        last_launch = kernel->launch ? kernel->launch->time : last_launch;
    }
}

/* gloo's span names no peer, but the operator that it starts in does. */
static void add_gloo_calls(struct profiler_calls *calls)
{
    VEC_SORT(calls->p2p_operators, by_track_and_start);
    VEC_EACH (span, calls->gloo_spans) {
        const struct comm_event *around = span_around(
            &calls->p2p_operators, &(struct launch){.time = span->start, .track = span->track});
        if (around)
            fill_unknown(&span->args.peer_index, around->args.peer_index);
        add_call(calls, span, LIBRARY_GLOO);
    }
}

void profiler_calls_finish(struct profiler_calls *calls, const struct stretch *stretch)
{
    calls->stretch = stretch;
    VEC_SORT(calls->launches, by_correlation);
    VEC_SORT(calls->nccl_spans, by_track_and_start);
    VEC_SORT(calls->comms_spans, by_track_and_start);
    VEC_SORT(calls->kernels, by_track_and_start);

    VEC_EACH (kernel, calls->kernels)
        fill_from_launch(calls, kernel);
    share_groups_within_streams(calls);
    add_described_kernels(calls);
    add_undescribed_kernels(calls);
    add_gloo_calls(calls);
    VEC_EACH (span, calls->mpi_spans)
        add_call(calls, span, LIBRARY_MPI);
}

void profiler_calls_warn(const struct profiler_calls *calls, string_vec *warnings)
{
    if (calls->all_nccl_spans && calls->all_kernels == 0 && calls->summary->world_size != 1)
        WARN(warnings,
             "%s: %zu NCCL call%s but no NCCL kernel, so they cannot be timed; profile with "
             "ProfilerActivity.CUDA.",
             summary_path(calls->summary), calls->all_nccl_spans, plural(calls->all_nccl_spans));
}

void profiler_calls_free(struct profiler_calls *calls)
{
    names_free(&calls->stream_keys);
    free(calls->streams.items);
    free(calls->kernels.items);
    free(calls->nccl_spans.items);
    free(calls->comms_spans.items);
    free(calls->gloo_spans.items);
    free(calls->mpi_spans.items);
    free(calls->p2p_operators.items);
    free(calls->launches.items);
    free(calls);
}
