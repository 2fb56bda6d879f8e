#include "analysis/steps/traffic.h"

#include <math.h>

#define UNSEEN_PARTS 10 /* a tenth of a transfer may be missed */
/* The calls that a long run keeps for its rows: of all together, but at least so many of each. */
#define ALL_SAMPLES 65536
#define MIN_SAMPLE 256

/* As nccl-tests defines them. */
static void set_bandwidths(struct traffic_row *row, bool is_timed)
{
    enum collective_op op = row->op;
    double ranks = (double)row->comm->members.count;
    bool is_a_share = op == OP_ALLGATHER || op == OP_GATHER || op == OP_SCATTER;
    bool moves_shares = is_a_share || op == OP_REDUCE_SCATTER || op == OP_ALLTOALL;
    bool is_defined = moves_shares || op == OP_ALLREDUCE || op == OP_BROADCAST || op == OP_REDUCE ||
                      op == OP_SEND_RECV;
    row->algorithm_bandwidth =
        is_defined && is_timed && row->bytes > 0 && row->transfer.median > 0 &&
                !row->comm->incomplete
            ? (double)row->bytes * (is_a_share ? ranks : 1) / (double)row->transfer.median
            : NAN;
    row->bus_bandwidth = row->algorithm_bandwidth * (op == OP_ALLREDUCE ? 2 * (ranks - 1) / ranks
                                                     : moves_shares     ? (ranks - 1) / ranks
                                                                        : 1);
}

/* Sorts the values. `largest` is of those that they may be a sample of. */
static struct spread spread_of(int64_vec *values, int64_t largest)
{
    if (values->count == 0)
        VEC_PUSH(*values, largest);
    struct spread spread = {.median = median64(values->items, values->count)};
    spread.p95 = values->items[(values->count * 95 + 99) / 100 - 1];
    spread.max = max64(VEC_LAST(*values), largest);
    return spread;
}

/* A nonblocking transfer may be under way, or over, before anyone waits for it. */
static bool is_partly_unseen(const struct arrival *arrival)
{
    const struct collective *pair = arrival->collective;
    const struct call *call = pair->calls[pair->comm->sender];
    call = call->flags & CALL_PEER_WAS_READY ? call : pair->calls[arrival->member];
    return call->flags & CALL_NAMES_PEER && call->flags & CALL_NONBLOCKING &&
           call->start - call->issued >= (call->end - call->start) / UNSEEN_PARTS;
}

static struct traffic_row *row_of(struct traffic *traffic, const struct communicator *comm,
                                  enum collective_op op, int64_t bytes)
{
    /* Doubtful routes share a row, as none of them is shown. */
    const int64_t key[] = {comm->guess & CALL_PEER_IS_DOUBTFUL ? 0 : (intptr_t)comm, op, bytes};
    size_t index = names_intern(&traffic->keys, (struct text){(const char *)key, sizeof key});
    if (index >= traffic->rows.count)
        index = VEC_PUSH(traffic->rows, (struct traffic_row){comm, op, .bytes = bytes});
    return &traffic->rows.items[index];
}

static void add_arrival(struct traffic *traffic, const struct arrival *arrival)
{
    const struct collective *collective = arrival->collective;
    struct traffic_row *row = row_of(traffic, collective->comm, collective->op, collective->bytes);
    bool is_unseen = is_partly_unseen(arrival);
    bool is_shared = is_unseen || collective->comm->guess & CALL_PEER_IS_DOUBTFUL;
    for (size_t member = 0; member < collective_size(collective); member++)
        is_shared |= collective->calls[member]->flags & CALL_SHARES_KERNEL;
    row->count++;
    row->shared += is_shared;
    row->unseen += is_unseen;
    VEC_PUSH(row->skews, arrival_skew(arrival));
    VEC_PUSH(row->transfers, arrival_transfer(arrival));
}

/* Every so many of sorted values keep their quantiles, if it is left to chance which comes first.
 */
static void add_thinned(int64_vec *sample, const int64_vec *sorted, int thinning, size_t seed)
{
    size_t stride = (size_t)1 << thinning;
    for (size_t i = (hash_number(HASH_SEED, seed) >> 16) % stride; i < sorted->count; i += stride)
        VEC_PUSH(*sample, sorted->items[i]);
}

static void halve(int64_vec *sample, size_t seed)
{
    int64_vec half = {0};
    sort64(sample->items, sample->count);
    add_thinned(&half, sample, 1, seed);
    VEC_FREE(*sample);
    *sample = half;
}

void traffic_add_row(struct traffic *traffic, const struct traffic_row *row,
                     const struct communicator *comm)
{
    struct traffic_row *sum = row_of(traffic, comm, row->op, row->bytes);
    sum->count += row->count;
    sum->shared += row->shared;
    sum->unseen += row->unseen;
    sum->skew.max = max64(sum->skew.max, row->skew.max);
    sum->transfer.max = max64(sum->transfer.max, row->transfer.max);
    add_thinned(&sum->skews, &row->skews, sum->thinning, sum->count);
    add_thinned(&sum->transfers, &row->transfers, sum->thinning, sum->count);
    for (; sum->skews.count > MIN_SAMPLE && sum->skews.count > ALL_SAMPLES / traffic->rows.count;
         sum->thinning++) {
        halve(&sum->skews, sum->count + sum->thinning);
        halve(&sum->transfers, sum->count + sum->thinning);
    }
}

int traffic_compare_calls(const struct traffic_row *left, const struct traffic_row *right)
{
    return left->op != right->op ? COMPARE(left->op, right->op)
           : left->bytes != right->bytes
               ? COMPARE(left->bytes, right->bytes)
               : COMPARE(left->comm->members.count, right->comm->members.count);
}

double traffic_time(const struct traffic_row *row, int64_t transfer)
{
    return fmin((double)row->count * (double)transfer, (double)MAX_DURATION);
}

int traffic_compare_comms(const struct communicator *left, const struct communicator *right)
{
    int order = strcmp(left->name, right->name);
    for (size_t i = 0; !order && i < left->members.count && i < right->members.count; i++)
        order = COMPARE(left->members.items[i].rank_index, right->members.items[i].rank_index);
    return order ? order : COMPARE(left->sender, right->sender);
}

static int by_falling_time(const void *a, const void *b)
{
    const struct traffic_row *left = a, *right = b;
    int order = COMPARE(traffic_time(right, right->transfer.median),
                        traffic_time(left, left->transfer.median));
    order = order ? order : traffic_compare_calls(left, right);
    return order ? order : traffic_compare_comms(left->comm, right->comm);
}

void traffic_finish(struct traffic *traffic)
{
    names_free(&traffic->keys);
    VEC_EACH (row, traffic->rows) {
        /* A few such calls do not move the median. */
        row->tells_no_link = 4 * row->shared > row->count;
        /* Those cross no link, and take as long as the scheduler makes them. */
        row->tells_no_link |= row->comm->is_local;
        row->skew = spread_of(&row->skews, row->skew.max);
        row->transfer = spread_of(&row->transfers, row->transfer.max);
        set_bandwidths(row, 4 * row->unseen <= row->count);
    }
    VEC_SORT(traffic->rows, by_falling_time);
}

void traffic_measure(struct traffic *traffic, const arrival_vec *arrivals)
{
    *traffic = (struct traffic){0};
    VEC_EACH (arrival, *arrivals)
        add_arrival(traffic, arrival);
    traffic_finish(traffic);
}

void traffic_free(struct traffic *traffic)
{
    VEC_EACH (row, traffic->rows) {
        VEC_FREE(row->skews);
        VEC_FREE(row->transfers);
    }
    VEC_FREE(traffic->rows);
    names_free(&traffic->keys);
}
