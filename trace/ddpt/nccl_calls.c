#include "trace/ddpt/nccl_calls.h"

#include <inttypes.h>

#include "base/error.h"
#include "trace/comm_kernels.h"
#include "trace/ddpt/nccl_graphs.h"
#include "trace/ddpt/nccl_open.h"

/* For each group. With no kernel records, every call looks open. */
#define MAX_OPEN_CALLS 4096

struct op_counts {
    size_t collectives, untimed, untimed_at_end, flushed, in_graphs;
    bool has_replays; /* kernels of graphs were seen */
    struct nccl_routes routes;
};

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

static bool is_unsampled(const struct rank_summary *summary, const struct nccl_op *op)
{
    return summary->unsampled.count &&
           !intervals_uncovered(&summary->unsampled, (struct interval){op->issued, op->issued + 1});
}

/* `may_be_replay`: an operation without times may be one of a graph's, whose kernels have them. */
static void add_op(struct rank_events *events, const struct nccl_op *op, const struct call *call,
                   bool is_open, bool may_be_replay, struct op_counts *counts)
{
    struct rank_summary *summary = events->summary;
    bool finished = call->end != UNKNOWN;
    summary->final.gpu_may_wait |= is_open;
    bool in_graph = op->fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH;
    if (call->op == OP_SEND_RECV && !in_graph)
        nccl_routes_add(&counts->routes, summary, nccl_open_call(op, call), is_open);
    else if (is_open &&
             (call->sequence != UNKNOWN || (call->op == OP_SEND_RECV && op->by_channels)))
        VEC_PUSH(summary->final.open_calls, nccl_open_call(op, call));
    bool lasts = is_open && op->time.progress != PROGRESS_ENQUEUED;
    if (!lasts && !rank_events_wants(events, finished ? call->end : op->enqueued, true))
        return;
    if (finished || lasts || !(may_be_replay || (in_graph && counts->has_replays)))
        emit_op(events, op, call, is_open);
    if (!finished && !lasts && (may_be_replay || is_unsampled(summary, op))) {
        summary->final.earlier_progress = max64(summary->final.earlier_progress, op->enqueued);
    } else if (!finished && call->sequence == UNKNOWN) {
        counts->in_graphs += in_graph;
    } else {
        rank_events_keep_call(events, call);
        counts->collectives += call->op != OP_SEND_RECV;
        counts->untimed += !finished;
        counts->untimed_at_end += is_open && !finished;
        counts->flushed += op->was_flushed;
    }
}

/* By operation: whether it may be unfinished. A communicator runs them in order. */
static bool *find_open(struct rank_calls *calls, const struct nccl_join *join)
{
    bool *is_open = xcalloc(join->ops.count, sizeof *is_open);
    size_t *seen = xcalloc(calls->events->summary->groups.count, sizeof *seen);
    for (size_t i = join->ops.count; i--;) {
        const struct nccl_op *op = &join->ops.items[i];
        const struct recorded_group *group = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        if (group && op->time.progress == PROGRESS_FINISHED && !op->time.is_presumed)
            seen[group->index] = MAX_OPEN_CALLS;
        else if (group && !op->failed)
            is_open[i] = seen[group->index]++ < MAX_OPEN_CALLS;
    }
    free(seen);
    return is_open;
}

static const char *why_untimed(const struct nccl_join *join, const struct op_counts *counts)
{
    if (2 * join->refused_channels > counts->untimed)
        return "channel timing gave them the times of other kernels, as it does after a broadcast "
               "unless NCCL_ALLGATHERV_ENABLE is 0";
    if (2 * counts->flushed > counts->untimed)
        return "their kernels were unfinished when CUPTI was flushed by force";
    if (2 * counts->untimed_at_end > counts->untimed)
        return "kernel records stop before the rank does, as when it is killed or another tool "
               "takes CUPTI";
    return "no finished kernel could be tied to them";
}

static void warn_of_untimed(const struct rank_summary *summary, const struct nccl_join *join,
                            const struct op_counts *counts, string_vec *warnings)
{
    const char *path = summary_path(summary);
    bool sees_kernels = join->kernels.count || summary->kernel_count;
    if (counts->untimed && !sees_kernels && !join->has_channels)
        WARN(warnings,
             "%s: %zu NCCL collective%s cannot be timed, as no kernel was recorded; without CUPTI, "
             "\"channel_timing\" in the config times them.",
             path, counts->untimed, plural(counts->untimed));
    else if (counts->untimed)
        WARN(warnings, "%s: %zu of %zu NCCL collectives have no times, and are left out: %s.", path,
             counts->untimed, counts->collectives, why_untimed(join, counts));
    else if (counts->in_graphs && !counts->has_replays && !sees_kernels)
        WARN(warnings,
             "%s: collectives in CUDA graphs are left out, as no kernel was recorded; without "
             "CUPTI, "
             "\"channel_timing\" in the config times them.",
             path);
    if (counts->collectives > counts->untimed && summary->kernel_count == 0 &&
        join->kernels.count == 0)
        WARN(warnings, "%s: no kernel was recorded, so all waiting counts as exposed.", path);
}

/* Unexplained kernels of graphs are normal, and get no warning. */
static void warn_of_unexplained(struct rank_events *events, const struct nccl_join *join,
                                string_vec *warnings)
{
    struct kernel_histogram unexplained = {0};
    VEC_EACH (kernel, join->kernels)
        if (!kernel->is_explained && kernel->row->kind == COMM_OF_NCCL && !kernel->graph &&
            kernel->time.progress == PROGRESS_FINISHED &&
            rank_events_wants(events, kernel->time.end, true))
            kernel_histogram_add(&unexplained, kernel->name);
    if (unexplained.total) {
        char *name = kernel_histogram_mode(&unexplained);
        WARN(warnings, "%s: %zu NCCL kernel%s to no recorded operation, mostly %s: %s.",
             summary_path(events->summary), unexplained.total,
             unexplained.total == 1 ? " belongs" : "s belong", name,
             events->summary->final.last_loss != UNKNOWN ? "records were lost"
             : join->ops.count
                 ? "NCCL did not report their operations, or not with their launch"
                 : "NCCL did not load the plugin, and its calls did not pass through the hooks");
        free(name);
    }
    kernel_histogram_free(&unexplained);
}

static void add_other_kernels(struct rank_events *events, const struct nccl_join *join,
                              string_vec *warnings)
{
    struct comm_kernels others = {.summary = events->summary};
    VEC_EACH (kernel, join->kernels)
        if (!kernel->is_explained && kernel->time.progress == PROGRESS_FINISHED &&
            rank_events_wants(events, kernel->time.end, true))
            comm_kernels_add(&others,
                             (struct comm_kernel_run){
                                 kernel->row, kernel->name, kernel->time.start, kernel->time.end,
                                 kernel->launched < kernel->time.start ? kernel->launched : UNKNOWN,
                                 kernel->correlation,
                                 kernel->time.end_is_bound ? CALL_END_IS_BOUND : 0});
    comm_kernels_finish(&others, warnings);
}

static int64_t longest_unsampled_silence(const struct rank_summary *summary,
                                         const struct nccl_join *join)
{
    int64_t longest = 0;
    for (size_t i = 1; summary->unsampled.count && i < join->ops.count; i++) {
        struct interval gap = {join->ops.items[i - 1].enqueued, join->ops.items[i].enqueued};
        /* Replays of graphs make no calls. */
        if (gap.end - gap.start > longest && gap.end >= summary->sources.items->since &&
            !(join->ops.items[i - 1].fields[NCCL_OP_FLAGS] & NCCL_OP_IN_GRAPH) &&
            intervals_uncovered(&summary->unsampled, gap) < gap.end - gap.start)
            longest = gap.end - gap.start;
    }
    return longest;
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

static void add_to_group(struct rank_calls *calls, const struct nccl_op *op, bool is_open,
                         struct op_counts *counts)
{
    const struct recorded_group *recorded = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
    calls->orphans += !recorded;
    calls->failed += op->failed;
    if (!recorded)
        return;
    struct group *group = &calls->events->summary->groups.items[recorded->index];
    struct call call = call_of(op, recorded->index, group->size);
    if (op->fields[NCCL_OP_ID])
        group_note_entry(group, call.sequence, op->enqueued);
    group->miscounted |= op->fields[NCCL_OP_FLAGS] & NCCL_OP_REPEATS;
    /* Before version 5 the plugin is not told what is captured. */
    bool may_be_replay = counts->has_replays && (recorded->source == 3 || recorded->source == 4);
    add_op(calls->events, op, &call, is_open, may_be_replay, counts);
}

static void add_replays(struct rank_calls *calls, const struct nccl_join *join)
{
    const struct rank_summary *summary = calls->events->summary;
    open_call_vec replay = {0};
    VEC_EACH (op, join->stuck) {
        const struct recorded_group *group = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        if (!group)
            continue;
        struct call call = call_of(op, group->index, summary->groups.items[group->index].size);
        VEC_PUSH(replay, nccl_open_call(op, &call));
    }
    nccl_replays_add(calls, join, &replay);
    VEC_FREE(replay);
}

void nccl_calls_add(struct rank_calls *calls, struct nccl_join *join, string_vec *warnings)
{
    struct op_counts counts = {0};
    VEC_EACH (kernel, join->kernels)
        counts.has_replays |= kernel->graph && kernel->row->kind == COMM_OF_NCCL;
    bool *is_open = find_open(calls, join);
    VEC_EACH (op, join->ops)
        add_to_group(calls, op, is_open[op - join->ops.items], &counts);
    free(is_open);
    warn_of_untimed(calls->events->summary, join, &counts, warnings);
    calls->events->summary->unsampled_silence =
        longest_unsampled_silence(calls->events->summary, join);
    warn_of_unexplained(calls->events, join, warnings);
    nccl_graphs_infer(join, only_communicator(calls));
    VEC_EACH (op, join->inferred)
        add_to_group(calls, op, false, &counts);
    nccl_routes_finish(&counts.routes, calls->events->summary);
    if (!join->has_channels) /* which tell of replays as of any other operation */
        add_replays(calls, join);
    add_other_kernels(calls->events, join, warnings);
}
