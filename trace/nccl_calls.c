#include "trace/nccl_calls.h"

#include <inttypes.h>

#include "base/error.h"

/* For each group. With no kernel records, every call looks open. */
#define MOST_OPEN_CALLS 4096

struct op_counts {
    size_t collectives, untimed, untimed_at_end, in_graphs;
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

/* This rank's contribution. A reduce-scatter's count is that of one member's share. */
static int64_t bytes_of(const struct nccl_op *op, int shares)
{
    int64_t size = nccl_type_size(op->fields[NCCL_OP_TYPE]), bytes;
    if (size == 0 || __builtin_mul_overflow(op->fields[NCCL_OP_COUNT], size * shares, &bytes))
        return UNKNOWN;
    return known_or_unknown(bytes);
}

static struct call call_of(const struct nccl_op *op, size_t group, int group_size)
{
    static const enum collective_op ops[] = {NCCL_FUNCTIONS(THIRD_OF_THREE)};
    int64_t function = op->fields[NCCL_OP_FUNCTION];
    struct call call = {
        .start = op->time.progress >= PROGRESS_STARTED ? op->time.start : op->enqueued,
        .end = op->time.progress == PROGRESS_FINISHED ? op->time.end : UNKNOWN,
        .issued = op->enqueued,
        .bytes = bytes_of(op, function == NCCL_REDUCE_SCATTER && group_size ? group_size : 1),
        .sequence = known_or_unknown(op->fields[NCCL_OP_SEQUENCE]),
        .group = group,
        .root = (int)op->fields[NCCL_OP_PEER],
        .op = function >= 0 && function < NCCL_FUNCTION_COUNT ? ops[function] : OP_UNKNOWN};
    call.flags = (op_synchronises(call.op) ? CALL_SYNCHRONISES : 0) |
                 (op->by_channels ? CALL_ROUGH : 0) |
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
    if (call->bytes != UNKNOWN && (call->op != OP_REDUCE_SCATTER || group->size))
        line_add(args, ",\"bytes\":%" PRId64, call->bytes);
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
                    op->by_channels ? "channels" : "kernel", call->start - op->enqueued);
}

static void emit_op(struct rank_events *events, const struct nccl_op *op, const struct call *call,
                    bool is_open)
{
    const struct group *group = &events->digest->groups.items[call->group];
    struct line name, args;
    name.length = args.length = 0;
    struct trace_event event = rank_slice("collective", call->start, UNKNOWN);
    if (call->end != UNKNOWN) {
        event.duration = call->end - call->start;
        event.role = ROLE_BLOCKED; /* which counts only if no kernel tells better */
    } else if (is_open && op->time.progress != PROGRESS_ENQUEUED) {
        event.duration = max64(events->digest->final.time - call->start, 0);
    } else {
        event.phase = 'i';
    }
    if (events->for_viewer) {
        event.name = line_add(&name, "nccl:%s", call_name(call));
        event.thread = text_of(group->name);
        event.args = args_of(&args, op, call, group);
    }
    rank_events_emit(events, &event);
}

static void add_op(struct rank_events *events, const struct nccl_op *op, const struct call *call,
                   bool is_open, struct op_counts *counts)
{
    struct digest *digest = events->digest;
    bool finished = call->end != UNKNOWN;
    if (is_open && call->sequence != UNKNOWN)
        VEC_PUSH(digest->final.open_calls,
                 (struct open_call){call->group, call->sequence, call->bytes, call->sequence,
                                    op->enqueued, UNKNOWN, call->root, call->op, op->time.progress,
                                    .by_channels = op->by_channels});
    bool lasts = is_open && op->time.progress != PROGRESS_ENQUEUED;
    if (!lasts && !rank_events_wants(events, finished ? call->end : op->enqueued, true))
        return;
    emit_op(events, op, call, is_open);
    if (call->op == OP_SEND_RECV) {
        if (finished)
            rank_events_keep_call(events, call);
    } else if (call->sequence == UNKNOWN) {
        counts->in_graphs++;
    } else {
        rank_events_keep_call(events, call);
        counts->collectives++;
        counts->untimed += !finished;
        counts->untimed_at_end += is_open;
    }
}

/* By operation: whether it may be unfinished. A communicator runs them in order. */
static bool *find_open(struct rank_calls *calls, const struct nccl_join *join)
{
    bool *is_open = xcalloc(join->ops.count, sizeof *is_open);
    size_t *seen = xcalloc(calls->events->digest->groups.count, sizeof *seen);
    for (size_t i = join->ops.count; i--;) {
        const struct nccl_op *op = &join->ops.items[i];
        const struct recorded_group *group = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        if (group && op->time.progress == PROGRESS_FINISHED)
            seen[group->index] = MOST_OPEN_CALLS;
        else if (group && !op->failed)
            is_open[i] = seen[group->index]++ < MOST_OPEN_CALLS;
    }
    free(seen);
    return is_open;
}

static void warn_of_untimed(const struct digest *digest, const struct nccl_join *join,
                            const struct op_counts *counts, string_vec *warnings)
{
    const char *path = digest_path(digest);
    bool sees_kernels = join->kernels.count || digest->kernel_count;
    if (counts->untimed && !sees_kernels && !join->has_channels)
        WARN(warnings,
             "%s: %zu NCCL collective%s cannot be timed, as no kernel was recorded; without CUPTI, "
             "\"channel_timing\" in the config times them.",
             path, counts->untimed, plural(counts->untimed));
    else if (counts->untimed)
        WARN(warnings, "%s: %zu of %zu NCCL collectives have no times, and are left out: %s.", path,
             counts->untimed, counts->collectives,
             counts->untimed_at_end * 2 > counts->untimed
                 ? "their kernels never finished, or kernel records stop before the rank does"
                 : "no finished kernel could be tied to them");
    if (counts->collectives > counts->untimed && digest->kernel_count == 0 &&
        join->kernels.count == 0)
        WARN(warnings, "%s: no kernel was recorded, so all waiting counts as exposed.", path);
}

static void add_unexplained(struct rank_events *events, const struct nccl_join *join,
                            const struct op_counts *counts, string_vec *warnings)
{
    size_t count = 0, in_graphs = 0;
    VEC_EACH (kernel, join->kernels) {
        if (kernel->is_explained || kernel->time.progress != PROGRESS_FINISHED ||
            !rank_events_wants(events, kernel->time.end, true))
            continue;
        intervals_add(&events->digest->unexplained, kernel->time.start, kernel->time.end);
        count++;
        in_graphs += kernel->in_graph;
    }
    if (count)
        WARN(warnings, "%s: %zu NCCL kernel%s to no recorded operation: %s.",
             digest_path(events->digest), count, count == 1 ? " belongs" : "s belong",
             2 * in_graphs > count ? "in CUDA graphs, only \"channel_timing\" in the config and "
                                     "NCCL's plugin, from 2.26, show them"
             : join->ops.count
                 ? "its record was lost, or NCCL does not tell of it, as with symmetric memory"
                 : "this NCCL loaded no plugin and bypassed the hooks, as one that is older than "
                   "2.26 and linked statically does");
    else if (counts->in_graphs)
        WARN(warnings,
             "%s: collectives in CUDA graphs are left out; \"channel_timing\" in the config times "
             "them.",
             digest_path(events->digest));
}

void nccl_calls_add(struct rank_calls *calls, const struct nccl_join *join, string_vec *warnings)
{
    struct digest *digest = calls->events->digest;
    struct op_counts counts = {0};
    bool *is_open = find_open(calls, join);
    VEC_EACH (op, join->ops) {
        const struct recorded_group *recorded = rank_calls_group(calls, op->fields[NCCL_OP_GROUP]);
        calls->orphans += !recorded;
        calls->failed += op->failed;
        if (!recorded)
            continue;
        struct group *group = &digest->groups.items[recorded->index];
        struct call call = call_of(op, recorded->index, group->size);
        group_note_entry(group, call.sequence, op->enqueued);
        group->miscounted |= op->fields[NCCL_OP_FLAGS] & NCCL_OP_REPEATS;
        add_op(calls->events, op, &call, is_open[op - join->ops.items], &counts);
    }
    free(is_open);
    warn_of_untimed(digest, join, &counts, warnings);
    add_unexplained(calls->events, join, &counts, warnings);
}
