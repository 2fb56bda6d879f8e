#include "analysis/steps/traffic.h"

#include <math.h>

#define MUCH_SLOWER 1.5
#define WORTH_MENTIONING 0.01
#define FEWEST_CALLS 3

/* As nccl-tests defines them. */
static void set_bandwidths(struct traffic_row *row)
{
    enum collective_op op = row->op;
    double ranks = (double)row->comm->members.count;
    bool is_a_share = op == OP_ALLGATHER || op == OP_GATHER || op == OP_SCATTER;
    bool moves_shares = is_a_share || op == OP_REDUCE_SCATTER || op == OP_ALLTOALL;
    bool is_defined = moves_shares || op == OP_ALLREDUCE || op == OP_BROADCAST || op == OP_REDUCE ||
                      op == OP_SEND_RECV;
    row->algorithm_bandwidth =
        is_defined && row->bytes > 0 && row->transfer.median > 0 && !row->comm->incomplete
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

static void gather_rows(struct traffic *traffic, const arrival_vec *arrivals)
{
    struct samples {
        int64_vec skews, transfers;
    };
    VEC(struct samples) samples = {0};
    struct names keys = {0};
    VEC_EACH (arrival, *arrivals) {
        const struct collective *collective = arrival->collective;
        const int64_t key[] = {(intptr_t)collective->comm, collective->op, collective->bytes};
        size_t index = names_intern(&keys, (struct text){(const char *)key, sizeof key});
        if (index >= samples.count) {
            index = VEC_PUSH(samples, (struct samples){0});
            VEC_PUSH(traffic->rows, (struct traffic_row){collective->comm, collective->op,
                                                         .bytes = collective->bytes});
        }
        for (size_t member = 0; member < collective_size(collective); member++)
            traffic->rows.items[index].shares_kernel |=
                collective->calls[member]->flags & CALL_SHARES_KERNEL;
        VEC_PUSH(samples.items[index].skews, arrival_skew(arrival));
        VEC_PUSH(samples.items[index].transfers, arrival_transfer(arrival));
    }
    VEC_EACH (sample, samples) {
        struct traffic_row *row = &traffic->rows.items[sample - samples.items];
        row->count = sample->skews.count;
        row->skew = spread_of(&sample->skews);
        row->transfer = spread_of(&sample->transfers);
        set_bandwidths(row);
    }
    VEC_FREE(samples);
    names_free(&keys);
}

/* Siblings are groups of one size that make the same call. */
static int by_siblings(const void *a, const void *b)
{
    const struct traffic_row *left = a, *right = b;
    return left->op != right->op ? COMPARE(left->op, right->op)
           : left->bytes != right->bytes
               ? COMPARE(left->bytes, right->bytes)
               : COMPARE(left->comm->members.count, right->comm->members.count);
}

static double time_in_transfer(const struct traffic_row *row, int64_t transfer)
{
    return fmin((double)row->count * (double)transfer, (double)MAX_DURATION);
}

/* An all-to-all's transfers depend on how its data is spread, not only on the links. */
static bool reflects_links(const struct traffic_row *row)
{
    return row->count >= FEWEST_CALLS && !row->comm->incomplete && !row->shares_kernel &&
           row->op != OP_ALLTOALL;
}

static void compare_siblings(struct traffic *traffic, struct names *comms,
                             const struct traffic_row *rows, size_t count)
{
    int64_vec medians = {0};
    for (size_t i = 0; i < count; i++)
        if (reflects_links(&rows[i]) && rows[i].bytes != UNKNOWN)
            VEC_PUSH(medians, rows[i].transfer.median);
    int64_t usual = lower_median64(medians.items, medians.count);
    for (size_t i = 0; medians.count > 1 && i < count; i++) {
        const struct communicator *comm = rows[i].comm;
        if (!reflects_links(&rows[i]))
            continue;
        size_t index = names_intern(comms, (struct text){(const char *)&comm, sizeof comm});
        if (index >= traffic->slow_groups.count)
            index = VEC_PUSH(traffic->slow_groups, (struct slow_group){.comm = comm});
        struct slow_group *group = &traffic->slow_groups.items[index];
        group->transfer =
            min64(group->transfer + (int64_t)time_in_transfer(&rows[i], rows[i].transfer.median),
                  MAX_TIME);
        group->usual_transfer =
            min64(group->usual_transfer + (int64_t)time_in_transfer(&rows[i], usual), MAX_TIME);
    }
    VEC_FREE(medians);
}

static int compare_comms(const struct communicator *left, const struct communicator *right)
{
    int order = strcmp(left->name, right->name);
    for (size_t i = 0; !order && i < left->members.count && i < right->members.count; i++)
        order = COMPARE(left->members.items[i].rank_index, right->members.items[i].rank_index);
    return order ? order : COMPARE(left->sender, right->sender);
}

static int by_falling_loss(const void *a, const void *b)
{
    const struct slow_group *left = a, *right = b;
    int order =
        COMPARE(right->transfer - right->usual_transfer, left->transfer - left->usual_transfer);
    return order ? order : compare_comms(left->comm, right->comm);
}

static int by_falling_time(const void *a, const void *b)
{
    const struct traffic_row *left = a, *right = b;
    int order = COMPARE(time_in_transfer(right, right->transfer.median),
                        time_in_transfer(left, left->transfer.median));
    order = order ? order : by_siblings(a, b);
    return order ? order : compare_comms(left->comm, right->comm);
}

void traffic_measure(struct traffic *traffic, const arrival_vec *arrivals, int64_t time)
{
    struct names comms = {0};
    *traffic = (struct traffic){0};
    gather_rows(traffic, arrivals);
    VEC_SORT(traffic->rows, by_siblings);
    const struct traffic_row *rows = traffic->rows.items;
    for (size_t begin = 0, end = 0; begin < traffic->rows.count; begin = end) {
        while (end < traffic->rows.count && by_siblings(&rows[begin], &rows[end]) == 0)
            end++;
        compare_siblings(traffic, &comms, rows + begin, end - begin);
    }
    VEC_KEEP(group, traffic->slow_groups,
             (double)group->transfer > MUCH_SLOWER * (double)group->usual_transfer &&
                 group->usual_transfer > 0 &&
                 (double)(group->transfer - group->usual_transfer) >
                     WORTH_MENTIONING * (double)time);
    VEC_SORT(traffic->slow_groups, by_falling_loss);
    VEC_SORT(traffic->rows, by_falling_time);
    names_free(&comms);
}

bool traffic_is_slow(const struct traffic *traffic, const struct communicator *comm)
{
    VEC_EACH (group, traffic->slow_groups)
        if (group->comm == comm)
            return true;
    return false;
}

void traffic_free(struct traffic *traffic)
{
    VEC_FREE(traffic->rows);
    VEC_FREE(traffic->slow_groups);
}
