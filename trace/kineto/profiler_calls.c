#include "trace/kineto/profiler_calls.h"

#include "base/limits.h"
#include "base/names.h"
#include "trace/activity_builder.h"
#include "trace/json/json.h"
#include "trace/kineto/profiler_args.h"

#define NO_TEXT SIZE_MAX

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

struct pg_config_entry {
    struct text name, backends, size, ranks;
};

struct profiler_calls {
    struct rank_summary *summary;
    struct names texts;
    comm_event_vec kernels, nccl_spans, comms_spans, gloo_spans, p2p_operators;
    VEC(struct launch) launches;
    char *group_config;
    VEC(struct pg_config_entry) configured; /* its entries */
    struct names group_keys;                /* what was known of a group ... */
    index_vec groups;                       /* ... and its index in the summary */
    size_t listed_members;
    bool has_too_many_groups;
};

struct profiler_calls *profiler_calls_new(struct rank_summary *summary)
{
    struct profiler_calls *calls = xcalloc(1, sizeof *calls);
    calls->summary = summary;
    return calls;
}

const struct names *profiler_calls_texts(const struct profiler_calls *calls)
{
    return &calls->texts;
}

static size_t keep_text(struct profiler_calls *calls, struct text text)
{
    return text.length ? names_intern(&calls->texts, text) : NO_TEXT;
}

static struct text kept_text(const struct profiler_calls *calls, size_t index)
{
    return index == NO_TEXT ? (struct text){0} : names_get(&calls->texts, index);
}

static struct comm_event comm_event_of(struct profiler_calls *calls,
                                       const struct trace_event *event)
{
    struct comm_event comm_event = {.track = keep_text(calls, event->thread),
                                    .start = event->start,
                                    .end = event->start + event->duration,
                                    .args = profiler_args_of_call(event)};
    comm_event.group_name = keep_text(calls, comm_event.args.group_name);
    comm_event.group_ranks = keep_text(calls, comm_event.args.group_ranks);
    return comm_event;
}

void profiler_calls_add_kernel(struct profiler_calls *calls, const struct trace_event *event)
{
    VEC_PUSH(calls->kernels, comm_event_of(calls, event));
    VEC_LAST(calls->kernels).op_by_name = op_from_name(event->name);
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
                                                                : &calls->comms_spans;
    struct comm_event comm_event = comm_event_of(calls, event);
    if (!comm_event.args.is_wait)
        VEC_PUSH(*spans, comm_event);
}

void profiler_calls_add_p2p_operator(struct profiler_calls *calls, const struct trace_event *event)
{
    VEC_PUSH(calls->p2p_operators, comm_event_of(calls, event));
}

void profiler_calls_set_groups(struct profiler_calls *calls, struct text config)
{
    free(calls->group_config);
    calls->group_config = xstrndup(config.bytes, config.length);
    calls->configured.count = 0;
    struct json_cursor cursor = json_cursor_of((struct text){calls->group_config, config.length});
    for (json_enter(&cursor, '['); json_next_element(&cursor) && json_enter(&cursor, '{');) {
        struct pg_config_entry entry = {0};
        for (struct text key; json_next_key(&cursor, &key);) {
            struct text value = json_value(&cursor);
            entry.name = text_is(key, "pg_name") ? json_unquote(value) : entry.name;
            entry.backends = text_is(key, "backend_config") ? value : entry.backends;
            entry.size = text_is(key, "pg_size") ? value : entry.size;
            entry.ranks = text_is(key, "ranks") ? value : entry.ranks;
        }
        VEC_PUSH(calls->configured, entry);
    }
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

/* A kernel launched before the window opened has no spans. Where the other kernels of its stream
 * agree on one group, it belongs to that group too. */
static void share_groups_within_streams(comm_event_vec *kernels)
{
    for (size_t begin = 0, end; begin < kernels->count; begin = end) {
        const struct comm_event *example = NULL;
        bool agreed = true;
        for (end = begin;
             end < kernels->count && kernels->items[end].track == kernels->items[begin].track;
             end++) {
            const struct comm_event *kernel = &kernels->items[end];
            if (kernel->group_name == NO_TEXT && kernel->args.group_size == UNKNOWN)
                continue;
            example = example ? example : kernel;
            agreed &= kernel->group_name == example->group_name &&
                      kernel->args.group_size == example->args.group_size;
        }
        for (size_t i = begin; example && agreed && i < end; i++)
            fill_group(&kernels->items[i], example);
    }
}

/* The pg_config entry of that name. With no name, the only entry that has this backend. */
static struct pg_config_entry configured_group(const struct profiler_calls *calls, struct text name,
                                               const char *backend)
{
    const struct pg_config_entry *found = NULL;
    VEC_EACH (entry, calls->configured) {
        if (name.length ? text_equals(entry->name, name) : text_has(entry->backends, backend)) {
            if (found)
                return (struct pg_config_entry){0};
            found = entry;
        }
    }
    return found ? *found : (struct pg_config_entry){0};
}

static void add_strided(int_vec *members, int64_t first, int64_t stride, int64_t size)
{
    if (first < 0 || stride <= 0 || stride > MAX_RANKS || size > MAX_RANKS ||
        first >= MAX_RANKS - stride * (size - 1))
        return;
    for (int64_t i = 0; i < size; i++)
        VEC_PUSH(*members, (int)(first + stride * i));
}

static void list_members(int_vec *members, const struct profiler_calls *calls,
                         const struct comm_event *call, struct text configured, int64_t size)
{
    profiler_args_members(configured, size, members);
    if (members->count == 0)
        profiler_args_members(kept_text(calls, call->group_ranks), size, members);
    if (members->count == 0 && size > 0)
        add_strided(members, call->args.first_rank, call->args.rank_stride, size);
}

static struct group describe_group(struct profiler_calls *calls, const struct comm_event *call,
                                   const char *backend)
{
    struct text name = kept_text(calls, call->group_name);
    struct pg_config_entry config = configured_group(calls, name, backend);
    int64_t size = call->args.group_size > 0 ? call->args.group_size : UNKNOWN;
    fill_unknown(&size, json_int(config.size));

    struct group group = {.named = name.length > 0, .on_device = strcmp(backend, "nccl") == 0};
    /* A group of all ranks needs no list, which saves its square in memory. */
    if (size != calls->summary->world_size || size <= 2)
        list_members(&group.members, calls, call, config.ranks, size);
    if (group.members.count)
        size = (int64_t)group.members.count;
    group.size = size > 0 && size <= MAX_RANKS ? (int)size : 0;

    /* Each NCCL communicator has a stream of its own, while gloo's threads come and go. */
    struct text stream = kept_text(calls, call->track);
    if (group.named)
        group.name = xformat("%s group %.*s", backend, (int)name.length, name.bytes);
    else if (group.on_device && stream.length)
        group.name = xformat("nccl stream %.*s", (int)stream.length, stream.bytes);
    else
        group.name = xstrdup(backend);
    return group;
}

static size_t group_index(struct profiler_calls *calls, const struct comm_event *call,
                          const char *backend)
{
    const size_t key[] = {call->track, call->group_name, call->group_ranks, call->args.group_size,
                          backend[0]};
    calls->has_too_many_groups |=
        calls->summary->groups.count > MAX_GROUPS || calls->listed_members > MAX_GROUP_MEMBERS;
    if (calls->has_too_many_groups)
        return 0;
    size_t index = names_intern(&calls->group_keys, (struct text){(const char *)key, sizeof key});
    if (index == calls->groups.count) {
        struct group group = describe_group(calls, call, backend);
        calls->listed_members += group.members.count;
        VEC_PUSH(calls->groups, summary_add_group(calls->summary, group));
    }
    return calls->groups.items[index];
}

void profiler_calls_add_idle_groups(struct profiler_calls *calls)
{
    VEC_EACH (entry, calls->configured) {
        const struct comm_event nothing = {
            NO_TEXT, .args = {.group_size = UNKNOWN, .first_rank = UNKNOWN},
            .group_name = keep_text(calls, entry->name), .group_ranks = NO_TEXT};
        if (entry->name.length)
            group_index(calls, &nothing, "nccl");
    }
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
                    const char *backend)
{
    struct rank_summary *summary = calls->summary;
    size_t group = group_index(calls, call, backend);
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
        add_p2p(calls, &part, "nccl");
        count++;
    }
    return count;
}

static void add_call(struct profiler_calls *calls, const struct comm_event *call,
                     const char *backend)
{
    const struct comm_args *args = &call->args;
    if (args->op == OP_SEND_RECV ||
        (args->op == OP_UNKNOWN && args->is_batch && call->op_by_name == OP_SEND_RECV)) {
        add_p2p(calls, call, backend);
        return;
    }
    bool empty = args->has_empty_part || (args->bytes == 0 && args->op != OP_BARRIER);
    VEC_PUSH(calls->summary->calls,
             (struct call){.start = call->start,
                           .end = call->end,
                           .issued = issue_time(call),
                           .bytes = args->bytes,
                           .sequence = args->sequence,
                           .group = group_index(calls, call, backend),
                           .op = args->op,
                           .flags = op_synchronises(args->op) && !empty ? CALL_SYNCHRONISES : 0});
}

/* A kernel that was launched before the window opened has only its name, which does not tell a send
 * from an all-to-all. */
static bool is_undescribed(const struct comm_event *kernel)
{
    return !kernel->launch && kernel->args.op == OP_UNKNOWN;
}

/* Such kernels are taken for sends or receives if most of their stream's others of that name are.
 */
static void add_undescribed_kernels(struct profiler_calls *calls)
{
    comm_event_vec *kernels = &calls->kernels;
    VEC_SORT(*kernels, by_track_and_start);
    for (size_t begin = 0, end; begin < kernels->count; begin = end) {
        int64_t votes[OP_COUNT] = {0};
        for (end = begin;
             end < kernels->count && kernels->items[end].track == kernels->items[begin].track;
             end++) {
            const struct comm_event *kernel = &kernels->items[end];
            if (!is_undescribed(kernel))
                votes[kernel->op_by_name] += kernel->is_p2p ? 1 : -1;
        }
        for (struct comm_event *kernel = &kernels->items[begin]; kernel < kernels->items + end;
             kernel++) {
            if (is_undescribed(kernel) && votes[kernel->op_by_name] > 0)
                add_p2p(calls, kernel, "nccl");
            else if (is_undescribed(kernel))
                add_call(calls, kernel, "nccl");
        }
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
        if (!is_undescribed(kernel) &&
            (!may_be_batch || add_batch(calls, kernel, last_launch) == 0))
            add_call(calls, kernel, "nccl");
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
        add_call(calls, span, "gloo");
    }
}

bool profiler_calls_finish(struct profiler_calls *calls, string_vec *warnings, struct error *error)
{
    VEC_SORT(calls->launches, by_correlation);
    VEC_SORT(calls->nccl_spans, by_track_and_start);
    VEC_SORT(calls->comms_spans, by_track_and_start);
    VEC_SORT(calls->kernels, by_track_and_start);

    VEC_EACH (kernel, calls->kernels)
        fill_from_launch(calls, kernel);
    share_groups_within_streams(&calls->kernels);
    add_described_kernels(calls);
    add_undescribed_kernels(calls);
    add_gloo_calls(calls);

    if (calls->nccl_spans.count && calls->kernels.count == 0 && calls->summary->world_size != 1)
        WARN(warnings,
             "%s: %zu NCCL call%s but no NCCL kernel, so they cannot be timed; profile with "
             "ProfilerActivity.CUDA.",
             summary_path(calls->summary), calls->nccl_spans.count,
             plural(calls->nccl_spans.count));
    return !calls->has_too_many_groups ||
           FAIL(error, "%s: it has over 10,000 process groups, or over 16 million members in them",
                summary_path(calls->summary));
}

void profiler_calls_free(struct profiler_calls *calls)
{
    names_free(&calls->texts);
    names_free(&calls->group_keys);
    free(calls->kernels.items);
    free(calls->nccl_spans.items);
    free(calls->comms_spans.items);
    free(calls->gloo_spans.items);
    free(calls->p2p_operators.items);
    free(calls->launches.items);
    free(calls->groups.items);
    free(calls->group_config);
    free(calls->configured.items);
    free(calls);
}
