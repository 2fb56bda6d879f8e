/* Detects groups whose transfers take much longer than their siblings'. Siblings are groups of one
 * size that make the same call. Times are each call's median, times its count. */
#include "analysis/findings/finding.h"

#define MUCH_SLOWER 1.5
#define MIN_LOSS 0.01 /* of the judged time */
#define MIN_CALLS 3

typedef const struct traffic_row *row_ref;

/* An all-to-all's transfers depend on how its data is spread, not only on the links. */
static bool reflects_links(const struct traffic_row *row)
{
    return row->count >= MIN_CALLS && !row->comm->incomplete && !row->shares_kernel &&
           row->op != OP_ALLTOALL && row->bytes != UNKNOWN;
}

static int by_call(const void *a, const void *b)
{
    return traffic_compare_calls(*(const row_ref *)a, *(const row_ref *)b);
}

/* Adds the rows to their communicators' sums. `comms` gives each its index in `links`. */
static void add_siblings(finding_vec *links, struct names *comms, const row_ref *rows, size_t count)
{
    int64_vec medians = {0};
    for (size_t i = 0; i < count; i++)
        VEC_PUSH(medians, rows[i]->transfer.median);
    int64_t usual = lower_median64(medians.items, medians.count);
    for (size_t i = 0; i < count; i++) {
        const struct communicator *comm = rows[i]->comm;
        size_t index = names_intern(comms, (struct text){(const char *)&comm, sizeof comm});
        if (index >= links->count)
            index = VEC_PUSH(*links, (struct finding){.link.comm = comm});
        struct finding *sum = &links->items[index];
        sum->link.transfer = add_clamped(
            sum->link.transfer, (int64_t)traffic_time(rows[i], rows[i]->transfer.median), MAX_TIME);
        sum->link.usual_transfer =
            add_clamped(sum->link.usual_transfer, (int64_t)traffic_time(rows[i], usual), MAX_TIME);
        sum->cost = sum->link.transfer - sum->link.usual_transfer;
    }
    VEC_FREE(medians);
}

static bool is_slow(const struct finding *sum, int64_t time)
{
    return (double)sum->link.transfer > MUCH_SLOWER * (double)sum->link.usual_transfer &&
           sum->link.usual_transfer > 0 && (double)sum->cost > MIN_LOSS * (double)time;
}

static int by_falling_cost(const void *a, const void *b)
{
    const struct finding *left = a, *right = b;
    int order = COMPARE(right->cost, left->cost);
    return order ? order : traffic_compare_comms(left->link.comm, right->link.comm);
}

void slow_link_detect(const struct detector_input *input, finding_vec *found)
{
    VEC(row_ref) rows = {0};
    struct names comms = {0};
    VEC_EACH (row, input->traffic->rows)
        if (reflects_links(row))
            VEC_PUSH(rows, row);
    VEC_SORT(rows, by_call);
    for (size_t begin = 0, end = 0; begin < rows.count; begin = end) {
        while (end < rows.count && by_call(&rows.items[begin], &rows.items[end]) == 0)
            end++;
        if (end - begin > 1)
            add_siblings(found, &comms, rows.items + begin, end - begin);
    }
    VEC_KEEP(sum, *found, is_slow(sum, input->set->time));
    VEC_SORT(*found, by_falling_cost);
    const struct job *job = input->set->alignment->job;
    VEC_EACH (finding, *found)
        VEC_EACH (member, finding->link.comm->members)
            VEC_PUSH(finding->ranks, job->ranks.items[member->rank_index].rank);
    names_free(&comms);
    VEC_FREE(rows);
}
