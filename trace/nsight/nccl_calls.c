#include "trace/nsight/nccl_calls.h"

#include <ctype.h>
#include <inttypes.h>

#include "trace/format/rank_format_gpu.h"
#include "trace/json/json.h"

#define MAX_ANNOUNCEMENT_AGE (10 * MILLISECOND)

enum function {
    OPERATION,
    GROUP_START,
    GROUP_END,
    BEFORE_ALL_TO_ALL /* PyTorch opens its own range, or asks for the number of ranks */
};

struct nccl_call {
    int64_t start, end;
    int64_t bytes;         /* or UNKNOWN */
    uint64_t communicator; /* 0 without a payload, and before NCCL 2.25 */
    uint32_t thread;
    int peer; /* or -1 */
    enum function function;
    enum collective_op op;
    unsigned direction;
};

/* What all calls of a batch have in common, and how they add up. */
struct batch_sum {
    struct nccl_call whole;
    size_t sends, receives;
    bool is_mixed, has_empty_part;
};

/* One call, or those of a group. Their kernels are launched within its time. */
struct nccl_batch {
    int64_t start, end;
    uint32_t thread;
    size_t first, count;
    bool is_announced, has_kernel;
    struct batch_sum sum; /* once it has a kernel */
};

struct nccl_launch {
    int64_t correlation;
    size_t batch;
};

bool nccl_is_call(struct text name)
{
    return text_starts(name, "nccl") && name.length > 4 && isupper((unsigned char)name.bytes[4]);
}

static uint64_t communicator_of(struct text payload)
{
    struct text id = json_unquote(json_member(payload, "NCCL communicator ID"));
    char digits[24];
    snprintf(digits, sizeof digits, "%.*s", (int)id.length, id.length ? id.bytes : "");
    return strtoull(digits, NULL, text_starts(id, "0x") ? 16 : 10);
}

struct membership nccl_membership_of(struct text payload)
{
    int64_t size = json_int(json_member(payload, "No. of ranks")),
            index = size > 0 ? json_int(json_member(payload, "Rank")) : -1;
    return index >= 0 && index < size && size <= MAX_RANKS
               ? (struct membership){communicator_of(payload), (int)index, (int)size}
               : (struct membership){0};
}

struct short_text nccl_communicator_name(uint64_t id)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "0x%" PRIx64, id);
    return name;
}

static struct text key_of(const uint64_t *id)
{
    return (struct text){(const char *)id, sizeof *id};
}

void nccl_calls_add(struct nccl_calls *calls, const struct row *row, struct text name,
                    struct text payload)
{
    struct membership membership = nccl_membership_of(payload);
    if (membership.id && names_intern(&calls->communicator_ids, key_of(&membership.id)) ==
                             calls->communicators.count)
        VEC_PUSH(calls->communicators, membership);
    struct nccl_call call = {row->start, row->end, .thread = row->track};
    call.function = text_is(name, "ncclGroupStart")  ? GROUP_START
                    : text_is(name, "ncclGroupEnd")  ? GROUP_END
                    : text_is(name, "ncclCommCount") ? BEFORE_ALL_TO_ALL
                                                     : OPERATION;
    call.op = text_is(name, "ncclBcast") ? OP_BROADCAST : op_from_name(name);
    if (row->end == UNKNOWN || (call.function == OPERATION && call.op == OP_UNKNOWN))
        return;
    struct text bytes = json_member(payload, "Message size [bytes]");
    int64_t peer = json_int(json_member(payload, "Peer rank"));
    call.bytes = json_int(bytes.length ? bytes : json_member(payload, "Bytes"));
    call.bytes = call.bytes >= 0 && call.bytes < INT64_C(1) << 40 ? call.bytes : UNKNOWN;
    call.communicator = communicator_of(payload);
    call.peer = peer >= 0 && peer < MAX_RANKS ? (int)peer : -1;
    call.direction = text_is(name, "ncclSend")   ? CALL_SENDS
                     : text_is(name, "ncclRecv") ? CALL_RECEIVES
                                                 : 0;
    VEC_PUSH(calls->calls, call);
}

void nccl_calls_add_range(struct nccl_calls *calls, const struct row *row, struct text name)
{
    if (text_is(name, "nccl:all_to_all") && row->start != UNKNOWN)
        VEC_PUSH(calls->calls, (struct nccl_call){row->start, row->start, .thread = row->track,
                                                  .function = BEFORE_ALL_TO_ALL});
}

static int by_thread_and_start(const void *a, const void *b)
{
    const struct nccl_call *left = a, *right = b;
    return left->thread != right->thread ? COMPARE(left->thread, right->thread)
           : left->start != right->start ? COMPARE(left->start, right->start)
                                         : COMPARE(right->end, left->end);
}

static struct batch_sum sum_up(const struct nccl_call *parts, size_t count)
{
    struct batch_sum sum = {.whole = *parts};
    struct nccl_call *whole = &sum.whole;
    whole->bytes = 0;
    for (const struct nccl_call *part = parts; part < parts + count; part++) {
        sum.is_mixed |= part->op != parts->op || part->communicator != parts->communicator;
        whole->op = part->op == whole->op ? whole->op : OP_UNKNOWN;
        whole->communicator = part->communicator == whole->communicator ? whole->communicator : 0;
        sum.sends += part->direction == CALL_SENDS;
        sum.receives += part->direction == CALL_RECEIVES;
        sum.has_empty_part |= part->bytes == 0;
        if (part->bytes == UNKNOWN || whole->bytes == UNKNOWN || whole->bytes >> 40)
            whole->bytes = UNKNOWN;
        else if (part->direction != CALL_RECEIVES || count == 1)
            whole->bytes += part->bytes;
    }
    return sum;
}

/* Leaves only the operations in `calls`. Outside a group a call launches its own kernel; inside,
 * the outermost ncclGroupEnd does. */
static void find_batches(struct nccl_calls *calls)
{
    VEC_SORT(calls->calls, by_thread_and_start);
    struct nccl_call last = {.end = INT64_MIN};
    struct nccl_batch batch = {0};
    size_t kept = 0, depth = 0;
    VEC_EACH (call, calls->calls) {
        bool is_same_thread = call->thread == last.thread;
        /* Some functions call others. */
        if (is_same_thread && call->start < last.end)
            continue;
        depth = is_same_thread ? depth : 0;
        if (depth == 0)
            batch = (struct nccl_batch){.thread = call->thread,
                                        kept,
                                        .is_announced =
                                            is_same_thread && last.function == BEFORE_ALL_TO_ALL &&
                                            call->start - last.end < MAX_ANNOUNCEMENT_AGE};
        last = *call;
        depth += last.function == GROUP_START;
        depth -= last.function == GROUP_END && depth;
        if (last.function == OPERATION)
            calls->calls.items[kept++] = last;
        batch.start = last.start;
        batch.end = last.end;
        batch.count = kept - batch.first;
        if (depth == 0 && batch.count)
            VEC_PUSH(calls->batches, batch);
    }
    calls->calls.count = kept;
    calls->has_batches = true;
}

void nccl_calls_add_launch(struct nccl_calls *calls, const struct row *row)
{
    if (!calls->has_batches)
        find_batches(calls);
    size_t begun = VEC_PARTITION(batch, calls->batches,
                                 batch->thread != row->track ? batch->thread < row->track
                                                             : batch->start <= row->start);
    const struct nccl_batch *batch = begun ? &calls->batches.items[begun - 1] : NULL;
    if (batch && batch->thread == row->track && row->start <= batch->end &&
        row->correlation != UNKNOWN)
        VEC_PUSH(calls->launches, (struct nccl_launch){row->correlation, begun - 1});
}

static int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct nccl_launch *)a)->correlation,
                   ((const struct nccl_launch *)b)->correlation);
}

static struct nccl_batch *batch_of(struct nccl_calls *calls, const struct row *kernel)
{
    if (!calls->are_launches_sorted)
        VEC_SORT(calls->launches, by_correlation);
    calls->are_launches_sorted = true;
    size_t at = VEC_PARTITION(launch, calls->launches, launch->correlation < kernel->correlation);
    return at < calls->launches.count &&
                   calls->launches.items[at].correlation == kernel->correlation
               ? &calls->batches.items[calls->launches.items[at].batch]
               : NULL;
}

static void add_argument(byte_vec *args, const char *key, const char *string, int64_t number)
{
    char text[96];
    const char *comma = VEC_LAST(*args) == '{' ? "" : ",";
    if (string)
        snprintf(text, sizeof text, "%s\"%s\":\"%s\"", comma, key, string);
    else
        snprintf(text, sizeof text, "%s\"%s\":%" PRId64, comma, key, number);
    bytes_add(args, text_of(text));
}

/* NCCL gives the size of a reduce-scatter or all-to-all as one member's share. Where the number of
 * members is not known yet, trace/load/nccl_members.c multiplies it later. */
static void describe_call(const struct nccl_calls *calls, struct nccl_call call, byte_vec *args)
{
    size_t index = names_find(&calls->communicator_ids, key_of(&call.communicator));
    int size = index == NO_SUCH_NAME ? 0 : calls->communicators.items[index].size;
    if (call.op != OP_UNKNOWN)
        add_argument(args, "Collective name",
                     call.op == OP_SEND_RECV && !call.direction
                         ? "batch_isend_irecv"
                         : call_name(&(struct call){.op = call.op, .flags = call.direction}),
                     0);
    if (call.bytes != UNKNOWN) {
        add_argument(args, "In msg nelems", NULL,
                     size && op_counts_shares(call.op) ? call.bytes * size : call.bytes);
        add_argument(args, "dtype", "Byte", 0);
    }
    if (call.communicator)
        add_argument(args, "Process Group Name", nccl_communicator_name(call.communicator).text, 0);
    if (size)
        add_argument(args, "Group size", NULL, size);
    if (call.direction && call.peer >= 0)
        add_argument(args, call.direction == CALL_SENDS ? "Dst Rank" : "Src Rank", NULL, call.peer);
}

static void describe_parts(const struct nccl_calls *calls, const struct nccl_batch *batch,
                           byte_vec *args)
{
    bytes_add(args, text_of(",\"Calls\":["));
    for (size_t i = 0; i < batch->count; i++) {
        bytes_add(args, text_of(i ? ",{" : "{"));
        describe_call(calls, calls->calls.items[batch->first + i], args);
        VEC_PUSH(*args, '}');
    }
    VEC_PUSH(*args, ']');
}

void nccl_calls_describe(struct nccl_calls *calls, const struct row *kernel, byte_vec *args)
{
    struct nccl_batch *batch = batch_of(calls, kernel);
    if (!batch)
        return;
    /* Only the first kernel pays for a look at every call. */
    if (!batch->has_kernel)
        batch->sum = sum_up(calls->calls.items + batch->first, batch->count);
    struct batch_sum sum = batch->sum;
    /* Nothing tells how the calls were divided among several kernels. */
    bool has_all =
        !batch->has_kernel && !sum.is_mixed && (batch->count == 1 || !calls->has_several_devices);
    batch->has_kernel = true;
    /* PyTorch makes an all-to-all of a send to and a receive from each member. */
    if (batch->is_announced && sum.sends && sum.receives && !sum.is_mixed) {
        sum.whole.op = OP_ALLTOALL;
        sum.whole.direction = 0;
        if (sum.whole.bytes != UNKNOWN)
            sum.whole.bytes /= (int64_t)sum.sends;
        if (sum.has_empty_part || sum.sends != sum.receives)
            add_argument(args, "In split size", "[0]", 0);
    } else if (has_all && sum.whole.op == OP_SEND_RECV && batch->count > 1) {
        describe_parts(calls, batch, args);
        return;
    }
    if (!has_all) {
        sum.whole.bytes = UNKNOWN;
        sum.whole.direction = 0;
    }
    describe_call(calls, sum.whole, args);
}

void nccl_calls_free(struct nccl_calls *calls)
{
    VEC_FREE(calls->calls);
    VEC_FREE(calls->batches);
    VEC_FREE(calls->launches);
    VEC_FREE(calls->communicators);
    names_free(&calls->communicator_ids);
}
