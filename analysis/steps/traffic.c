#include "analysis/steps/traffic.h"

#include <math.h>

#define UNSEEN_PARTS 10 /* a tenth of a transfer may be missed */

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

/* Frees the values. */
static struct spread spread_of(int64_vec *values)
{
    struct spread spread = {.median = median64(values->items, values->count)};
    spread.p95 = values->items[(values->count * 95 + 99) / 100 - 1];
    spread.max = VEC_LAST(*values);
    VEC_FREE(*values);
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

static void gather_rows(struct traffic *traffic, const arrival_vec *arrivals)
{
    struct samples {
        int64_vec skews, transfers;
        size_t shared, unseen;
    };
    VEC(struct samples) samples = {0};
    struct names keys = {0};
    VEC_EACH (arrival, *arrivals) {
        const struct collective *collective = arrival->collective;
        /* Doubtful routes share a row, as none of them is shown. */
        bool is_doubtful = collective->comm->guess & CALL_PEER_IS_DOUBTFUL;
        const int64_t key[] = {is_doubtful ? 0 : (intptr_t)collective->comm, collective->op,
                               collective->bytes};
        size_t index = names_intern(&keys, (struct text){(const char *)key, sizeof key});
        if (index >= samples.count) {
            index = VEC_PUSH(samples, (struct samples){0});
            VEC_PUSH(traffic->rows, (struct traffic_row){collective->comm, collective->op,
                                                         .bytes = collective->bytes});
        }
        bool is_unseen = is_partly_unseen(arrival), is_shared = is_doubtful || is_unseen;
        for (size_t member = 0; member < collective_size(collective); member++)
            is_shared |= collective->calls[member]->flags & CALL_SHARES_KERNEL;
        samples.items[index].shared += is_shared;
        samples.items[index].unseen += is_unseen;
        VEC_PUSH(samples.items[index].skews, arrival_skew(arrival));
        VEC_PUSH(samples.items[index].transfers, arrival_transfer(arrival));
    }
    VEC_EACH (sample, samples) {
        struct traffic_row *row = &traffic->rows.items[sample - samples.items];
        row->count = sample->skews.count;
        /* A few such calls do not move the median. */
        row->tells_no_link = 4 * sample->shared > row->count;
        /* Those cross no link, and take as long as the scheduler makes them. */
        row->tells_no_link |= row->comm->is_local;
        row->skew = spread_of(&sample->skews);
        row->transfer = spread_of(&sample->transfers);
        set_bandwidths(row, 4 * sample->unseen <= row->count);
    }
    VEC_FREE(samples);
    names_free(&keys);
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

void traffic_measure(struct traffic *traffic, const arrival_vec *arrivals)
{
    *traffic = (struct traffic){0};
    gather_rows(traffic, arrivals);
    VEC_SORT(traffic->rows, by_falling_time);
}

void traffic_free(struct traffic *traffic)
{
    VEC_FREE(traffic->rows);
}
