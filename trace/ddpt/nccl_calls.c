#include "trace/ddpt/nccl_calls.h"

#include <inttypes.h>

#include "base/error.h"
#include "trace/ddpt/copies.h"
#include "trace/ddpt/nccl_cut.h"
#include "trace/ddpt/nccl_graphs.h"

static const char *name_at(int64_t index, const char *const *names, size_t count)
{
    return names[index >= 0 && (size_t)index < count ? index : 0];
}
#define NAME_AT(index, ...)                                                                        \
    ({                                                                                             \
        static const char *const names[] = {__VA_ARGS__};                                          \
        name_at(index, names, COUNT_OF(names));                                                    \
    })

/* This rank's contribution. */
static int64_t bytes_of(const struct nccl_op *op, int shares)
{
    int64_t size = nccl_type_size(op->fields[NCCL_OP_TYPE]), bytes;
    if (size == 0 || __builtin_mul_overflow(op->fields[NCCL_OP_COUNT], size * shares, &bytes))
        return UNKNOWN;
    return known_or_unknown(bytes);
}

static struct call call_of(const struct nccl_op *op, size_t group, int group_size)
{
    int64_t function = op->fields[NCCL_OP_FUNCTION];
    struct call call = {
        .start = op->time.progress >= PROGRESS_STARTED ? op->time.start : op->enqueued,
        .end = op->time.progress == PROGRESS_FINISHED ? op->time.end : UNKNOWN,
        .bytes = bytes_of(
            op, op_counts_shares(nccl_function_op(function)) && group_size ? group_size : 1),
        .sequence = known_or_unknown(op->fields[NCCL_OP_SEQUENCE]),
        .group = group,
        .root = (int)op->fields[NCCL_OP_PEER],
        .op = nccl_function_op(function)};
    call.issued = min64(op->issued, call.start);
    call.flags = (op_synchronises(call.op) ? CALL_SYNCHRONISES : 0) |
                 (op->by_channels ? CALL_ROUGH : 0) |
                 (op->time.end_is_bound ? CALL_END_IS_BOUND : 0) |
                 (function == NCCL_SEND   ? CALL_SENDS
                  : function == NCCL_RECV ? CALL_RECEIVES
                                          : 0);
    return call;
}

static struct text args_of(struct line *args, const struct nccl_op *op, const struct call *call,
                           const struct group *group)
{
    static const char *const states[] = {"enqueued", "unfinished", "started"};
    const int64_t *fields = op->fields;
    line_add(args, "{\"group\":\"%s\",\"group_rank\":%d", group->name, group->own_index);
    if (call->sequence != UNKNOWN)
        line_add(args, ",\"sequence\":%" PRId64, call->sequence);
    if (fields[NCCL_OP_NUMBER] >= 0)
        line_add(args, ",\"nccl_sequence\":%" PRId64, fields[NCCL_OP_NUMBER]);
    if (call->bytes != UNKNOWN && (!op_counts_shares(call->op) || group->size))
        line_add(args, ",\"bytes\":%" PRId64, call->bytes);
    if (fields[NCCL_OP_COUNT] >= 0)
        line_add(args, ",\"count\":%" PRId64 ",\"type\":\"%s\"", fields[NCCL_OP_COUNT],
                 NAME_AT(fields[NCCL_OP_TYPE], NCCL_TYPES(SECOND_OF_THREE)));
    if (fields[NCCL_OP_PEER] >= 0)
        line_add(args, ",\"%s\":%" PRId64, call->op == OP_SEND_RECV ? "peer" : "root",
                 fields[NCCL_OP_PEER]);
    if (fields[NCCL_OP_ALGORITHM] || fields[NCCL_OP_PROTOCOL])
        line_add(args, ",\"algorithm\":\"%s\",\"protocol\":\"%s\"",
                 NAME_AT(fields[NCCL_OP_ALGORITHM], NCCL_ALGORITHM_NAMES),
                 NAME_AT(fields[NCCL_OP_PROTOCOL], NCCL_PROTOCOL_NAMES));
    if (op->correlation != UNKNOWN)
        line_add(args, ",\"correlation\":%" PRId64, op->correlation);
    if (op->fused > 1)
        line_add(args, ",\"fused\":%u", op->fused);
    if (fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH)
        line_add(args, ",\"graph\":true");
    if (op->time.progress != PROGRESS_FINISHED)
        return line_add(args, ",\"completed\":false,\"state\":\"%s\"}",
                        op->failed ? "failed" : states[op->time.progress]);
    return line_add(args, ",\"timed_by\":\"%s\",\"queued_ns\":%" PRId64 "}",
                    op->by_channels         ? "channels"
                    : op->time.end_is_bound ? "neighbours"
                                            : "kernel",
                    call->start - call->issued);
}

static void emit_op(struct rank_events *events, const struct nccl_op *op, const struct call *call,
                    bool is_open)
{
    const struct group *group = &events->summary->groups.items[call->group];
    struct line name, args;
    name.length = args.length = 0;
    struct trace_event event = rank_events_slice("collective", call->start, UNKNOWN);
    if (call->end != UNKNOWN) {
        event.duration = call->end - call->start;
        event.role = ROLE_BLOCKED; /* which counts only if no kernel tells better */
    } else if (is_open && op->time.progress != PROGRESS_ENQUEUED) {
        event.duration = max64(events->summary->final.time - call->start, 0);
    } else {
        event.phase = 'i';
    }
    if (events->for_timeline) {
        event.name = line_add(&name, "nccl:%s", call_name(call));
        event.thread = text_of(group->name);
        event.args = args_of(&args, op, call, group);
    }
    rank_events_emit(events, &event);
}

/* `may_be_replay`: an operation without times may be one of a graph's, whose kernels have them. */
static void add_op(struct rank_events *events, const struct nccl_op *op, const struct call *call,
                   bool is_open, bool may_be_replay, struct nccl_tally *tally)
{
    struct rank_summary *summary = events->summary;
    bool finished = call->end != UNKNOWN;
    summary->final.gpu_may_wait |= is_open;
    bool in_graph = op->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH;
    if (call->op == OP_SEND_RECV && !in_graph)
        nccl_routes_add(&tally->routes, summary, nccl_open_call(op, call), is_open);
    else if (is_open &&
             (call->sequence != UNKNOWN || (call->op == OP_SEND_RECV && op->by_channels)))
        VEC_PUSH(summary->final.open_calls, nccl_open_call(op, call));
    bool lasts = is_open && op->time.progress != PROGRESS_ENQUEUED;
    if (!lasts && !rank_events_wants(events, finished ? call->end : op->enqueued, true))
        return;
    if (finished || lasts || !(may_be_replay || (in_graph && tally->has_replays)))
        emit_op(events, op, call, is_open);
    if (!finished && !lasts && (may_be_replay || nccl_is_unsampled(summary, op))) {
        summary->final.earlier_progress = max64(summary->final.earlier_progress, op->enqueued);
    } else if (!finished && call->sequence == UNKNOWN) {
        tally->in_graphs += in_graph;
    } else {
        rank_events_keep_call(events, call);
        tally->collectives += call->op != OP_SEND_RECV;
        tally->untimed += !finished;
        tally->untimed_at_end += is_open && !finished;
        tally->flushed += op->was_flushed;
    }
}

static const char *why_untimed(const struct nccl_tally *tally)
{
    if (2 * tally->refused > tally->untimed)
        return "channel timing gave them the times of other kernels, as it does after a broadcast "
               "unless NCCL_ALLGATHERV_ENABLE is 0";
    if (2 * tally->flushed > tally->untimed)
        return "their kernels were unfinished when CUPTI was flushed by force";
    if (2 * tally->untimed_at_end > tally->untimed)
        return "kernel records stop before the rank does, as when it is killed or another tool "
               "takes CUPTI";
    return "no finished kernel could be tied to them";
}

static void warn_of_untimed(const struct rank_summary *summary, const struct nccl_join *join,
                            const struct nccl_tally *tally, string_vec *warnings)
{
    const char *path = summary_path(summary);
    bool sees_kernels = join->past.kernel_count || summary->kernel_count;
    if (tally->untimed && !sees_kernels && !join->has_channels)
        WARN(warnings,
             "%s: %zu NCCL collective%s cannot be timed, as no kernel was recorded; without CUPTI, "
             "\"channel_timing\" in the config times them.",
             path, tally->untimed, plural(tally->untimed));
    else if (tally->untimed)
        WARN(warnings, "%s: %zu of %zu NCCL collectives have no times, and are left out: %s.", path,
             tally->untimed, tally->collectives, why_untimed(tally));
    else if (tally->in_graphs && !tally->has_replays && !sees_kernels)
        WARN(warnings,
             "%s: collectives in CUDA graphs are left out, as no kernel was recorded; without "
             "CUPTI, "
             "\"channel_timing\" in the config times them.",
             path);
    if (tally->collectives > tally->untimed && summary->kernel_count == 0 &&
        join->past.kernel_count == 0)
        WARN(warnings, "%s: no kernel was recorded, so all waiting counts as exposed.", path);
}

static bool is_left_over(struct rank_events *events, const struct nccl_kernel *kernel)
{
    return kernel->is_due && !kernel->is_explained && kernel->time.progress == PROGRESS_FINISHED &&
           rank_events_wants(events, kernel->time.end, true);
}

static void warn_of_unexplained(const struct rank_summary *summary, const struct nccl_join *join,
                                const struct kernel_histogram *unexplained, string_vec *warnings)
{
    if (!unexplained->total)
        return;
    char *name = kernel_histogram_mode(unexplained);
    WARN(warnings, "%s: %zu NCCL kernel%s to no recorded operation, mostly %s: %s.",
         summary_path(summary), unexplained->total,
         unexplained->total == 1 ? " belongs" : "s belong", name,
         summary->final.last_loss != UNKNOWN ? "records were lost"
         : join->past.op_count
             ? "NCCL did not report their operations, or not with their launch"
             : "NCCL did not load the plugin, and its calls did not pass through the hooks");
    free(name);
}

static void add_other_kernels(struct rank_events *events, const struct nccl_join *join,
                              struct comm_kernels *others)
{
    others->summary = events->summary;
    VEC_EACH (kernel, join->kernels)
        if (is_left_over(events, kernel))
            comm_kernels_add(others,
                             (struct comm_kernel_run){
                                 kernel->row, kernel->name, kernel->time.start, kernel->time.end,
                                 kernel->launched < kernel->time.start ? kernel->launched : UNKNOWN,
                                 kernel->correlation,
                                 kernel->time.end_is_bound ? CALL_END_IS_BOUND : 0});
}

/* Goes on from the last operation that it looked at, up to `time`. */
static void measure_unsampled_silence(struct rank_summary *summary, const struct nccl_join *join,
                                      struct nccl_tally *tally, int64_t time)
{
    struct nccl_op *last = &tally->last_measured;
    size_t next = last->enqueued ? VEC_PARTITION(op, join->ops,
                                                 op->fields[NCCL_OP_ID] <= last->fields[NCCL_OP_ID])
                                 : 0;
    const struct nccl_op *before = last;
    for (; next < join->ops.count && join->ops.items[next].enqueued < time; next++) {
        struct interval gap = {before->enqueued, join->ops.items[next].enqueued};
        int64_t length = gap.end - gap.start;
        /* Replays of graphs make no calls. */
        if (gap.start && length > summary->unsampled_silence &&
            gap.end >= summary->sources.items->since &&
            !(before->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH) &&
            (gap.start < tally->last_unsampled ||
             intervals_uncovered(&summary->unsampled, gap) < length))
            summary->unsampled_silence = length;
        before = &join->ops.items[next];
    }
    *last = *before;
    VEC_EACH (pause, summary->unsampled)
        if (pause->start < time && pause->end > last->enqueued)
            tally->last_unsampled = last->enqueued + 1;
}

/* The id of the rank's NCCL communicator, or UNKNOWN unless it has just one. */
static int64_t only_communicator(const struct rank_calls *calls)
{
    int64_t id = UNKNOWN;
    size_t count = 0;
    VEC_EACH (group, calls->groups) {
        if (group->backend == BACKEND_NCCL &&
            calls->events->summary->groups.items[group->index].size != 1) {
            id = group->id;
            count++;
        }
    }
    return count == 1 ? id : UNKNOWN;
}

static void note_graph(struct nccl_tally *tally, const struct nccl_op *op, size_t group)
{
    if (!(op->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH))
        return;
    VEC_EACH (known, tally->groups_in_graphs)
        if (*known == group)
            return;
    VEC_PUSH(tally->groups_in_graphs, group);
}

static void add_to_group(struct rank_calls *calls, const struct nccl_op *op, bool is_open,
                         struct nccl_tally *tally)
{
    const struct recorded_group *recorded = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
    calls->orphans += !recorded;
    calls->failed += op->failed;
    tally->refused += op->was_refused && op->fields[NCCL_OP_ID];
    if (!recorded)
        return;
    note_graph(tally, op, recorded->index);
    struct group *group = &calls->events->summary->groups.items[recorded->index];
    struct call call = call_of(op, recorded->index, group->size);
    if (op->fields[NCCL_OP_ID])
        group_note_entry(group, call.sequence, op->enqueued);
    group->miscounted |= op->fields[NCCL_OP_FLAGS] & NCCL_OP_REPEATS;
    /* Before version 5 the plugin is not told what is captured. */
    bool may_be_replay = tally->has_replays && (recorded->source == 3 || recorded->source == 4);
    add_op(calls->events, op, &call, is_open, may_be_replay, tally);
}

static void add_replays(struct rank_calls *calls, const struct nccl_join *join,
                        struct nccl_tally *tally)
{
    const struct rank_summary *summary = calls->events->summary;
    open_call_vec replay = {0};
    VEC_EACH (op, join->stuck) {
        const struct recorded_group *group = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        if (!group)
            continue;
        struct call call = call_of(op, group->index, summary->groups.items[group->index].size);
        note_graph(tally, op, group->index);
        VEC_PUSH(replay, nccl_open_call(op, &call));
    }
    nccl_replays_add(calls, join, &tally->groups_in_graphs, &replay);
    VEC_FREE(replay);
}

static void add_recorded(struct rank_calls *calls, const struct nccl_join *join,
                         const bool *is_open, struct nccl_tally *tally)
{
    VEC_EACH (kernel, join->kernels)
        tally->has_replays |= kernel->graph && kernel->row->kind == COMM_OF_NCCL;
    VEC_EACH (op, join->ops)
        if (op->is_due)
            add_to_group(calls, op, is_open[op - join->ops.items], tally);
    /* Unexplained kernels of graphs are normal, and get no warning. */
    VEC_EACH (kernel, join->kernels)
        if (kernel->row->kind == COMM_OF_NCCL && !kernel->graph &&
            is_left_over(calls->events, kernel))
            kernel_histogram_add(&tally->unexplained, kernel->name);
}

static void add_inferred(struct rank_calls *calls, struct nccl_join *join, struct nccl_tally *tally)
{
    /* The warnings count only what NCCL reported. */
    size_t collectives = tally->collectives;
    nccl_graphs_infer(join, only_communicator(calls));
    VEC_EACH (op, join->inferred)
        add_to_group(calls, op, false, tally);
    tally->collectives = collectives;
    add_other_kernels(calls->events, join, &tally->others);
}

void nccl_calls_add_before(struct rank_calls *calls, struct nccl_join *join,
                           struct nccl_tally *tally, int64_t time)
{
    struct rank_summary *summary = calls->events->summary;
    struct nccl_join resolved = nccl_join_resolve(join, summary);
    intervals_normalise(&summary->unsampled);
    bool *is_open = nccl_cut_find_open(calls, &resolved);
    nccl_cut_choose(calls, &resolved, is_open, time);
    add_recorded(calls, &resolved, is_open, tally);
    measure_unsampled_silence(summary, &resolved, tally, time);
    add_inferred(calls, &resolved, tally);
    nccl_cut_forget(join, &resolved, summary, time);
    nccl_join_free(&resolved);
    free(is_open);
}

void nccl_calls_add_rest(struct rank_calls *calls, const struct nccl_join *join,
                         struct nccl_tally *tally, string_vec *warnings)
{
    struct rank_summary *summary = calls->events->summary;
    struct nccl_join resolved = nccl_join_resolve(join, summary);
    intervals_normalise(&summary->unsampled);
    bool *is_open = nccl_cut_find_open(calls, &resolved);
    add_recorded(calls, &resolved, is_open, tally);
    warn_of_untimed(summary, join, tally, warnings);
    measure_unsampled_silence(summary, &resolved, tally, INT64_MAX);
    warn_of_unexplained(summary, join, &tally->unexplained, warnings);
    add_inferred(calls, &resolved, tally);
    nccl_routes_finish(&tally->routes, summary);
    if (!join->has_channels) /* which tell of replays as of any other operation */
        add_replays(calls, &resolved, tally);
    nccl_join_free(&resolved);
    free(is_open);
}

void nccl_calls_add_others(struct nccl_tally *tally, string_vec *warnings)
{
    struct kernel_histogram *unmatchable = &tally->others.unmatchable, kept = {0};
    if (!warnings) {
        kept = *unmatchable;
        *unmatchable = (struct kernel_histogram){0};
    }
    comm_kernels_finish(&tally->others, warnings);
    *unmatchable = kept;
}

static struct kernel_histogram copy_histogram(const struct kernel_histogram *histogram)
{
    return (struct kernel_histogram){copy_names(&histogram->names), VEC_COPY(histogram->counts),
                                     histogram->total};
}

struct nccl_tally nccl_tally_copy(const struct nccl_tally *tally)
{
    struct nccl_tally copy = *tally;
    copy.routes = nccl_routes_copy(&tally->routes);
    copy.groups_in_graphs = VEC_COPY(tally->groups_in_graphs);
    copy.unexplained = copy_histogram(&tally->unexplained);
    copy.others.unmatchable = copy_histogram(&tally->others.unmatchable);
    return copy;
}

void nccl_tally_free(struct nccl_tally *tally)
{
    nccl_routes_free(&tally->routes);
    VEC_FREE(tally->groups_in_graphs);
    kernel_histogram_free(&tally->unexplained);
    kernel_histogram_free(&tally->others.unmatchable);
}
