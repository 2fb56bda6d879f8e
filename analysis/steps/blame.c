#include "analysis/steps/blame.h"

#include "base/search.h"
#include "base/sort.h"

/* How many of a rank's latest waits may explain its lateness. */
#define MAX_EARLIER_WAITS 256

/* An exposed wait, and the rank that is the root cause of most of it. */
struct delay {
    int64_t end, length;
    const struct communicator *comm;
    int root;
};
typedef VEC(struct delay) delay_vec;

struct charge {
    struct interval wait;
    int last, root;
    int64_t passed_on; /* the part of the wait that goes to the root */
};
typedef VEC(struct charge) charge_vec;

struct blame {
    const struct alignment *alignment;
    delay_vec *delays; /* by rank index, like the next */
    charge_vec *charges;
    size_t *hints; /* into each rank's compute */
    struct names comms;
    int64_vec last_arrivals; /* by index in `comms` */
};

/* How long the rank waited in other communicators since then. Sets the root of its longest wait. */
static int64_t waited_elsewhere(const delay_vec *delays, const struct communicator *comm,
                                int64_t since, int *root)
{
    int64_t total = 0, longest = 0;
    for (size_t i = delays->count; i-- && delays->count - i <= MAX_EARLIER_WAITS;) {
        const struct delay *delay = &delays->items[i];
        if (delay->end <= since)
            break;
        if (delay->comm == comm)
            continue;
        total += delay->length;
        *root = delay->length > longest ? delay->root : *root;
        longest = max64(longest, delay->length);
    }
    return total;
}

/* The time of the last arrival at the communicator's previous collective. Waits in another
 * communicator of the same ranks cancel out, as the waiter had them too. */
static int64_t *last_arrival_in(struct blame *blame, const struct communicator *comm)
{
    size_t index = names_intern(&blame->comms, (struct text){(const char *)&comm, sizeof comm});
    if (index == blame->last_arrivals.count)
        VEC_PUSH(blame->last_arrivals, INT64_MIN);
    return &blame->last_arrivals.items[index];
}

static void charge_arrival(struct blame *blame, const struct arrival *arrival)
{
    const struct collective *collective = arrival->collective;
    const struct communicator *comm = collective->comm;
    int last = arrival_rank_index(arrival), root = last, ignored = 0;
    int64_t *previous = last_arrival_in(blame, comm);
    int64_t inherited = waited_elsewhere(&blame->delays[last], comm, *previous, &root);
    for (size_t member = 0; member < collective_size(collective); member++) {
        int rank_index = collective_rank_index(collective, member);
        struct interval wait = wait_of(collective->calls[member], arrival->time);
        int64_t length = wait.end - wait.start, passed_on = 0;
        if (length <= 0)
            continue;
        if (inherited && root != rank_index)
            passed_on =
                inherited - waited_elsewhere(&blame->delays[rank_index], comm, *previous, &ignored);
        passed_on = min64(max64(passed_on, 0), length);
        if (alignment_owns(blame->alignment, arrival->time))
            VEC_PUSH(blame->charges[rank_index], (struct charge){wait, last, root, passed_on});

        delay_vec *delays = &blame->delays[rank_index];
        wait.start = delays->count ? max64(wait.start, VEC_LAST(*delays).end) : wait.start;
        int64_t exposed =
            intervals_uncovered_near(&blame->alignment->job->ranks.items[rank_index].compute, wait,
                                     &blame->hints[rank_index]);
        if (exposed)
            VEC_PUSH(*delays,
                     (struct delay){wait.end, exposed, comm, passed_on * 2 > length ? root : last});
    }
    *previous = arrival->time;
}

static int by_wait_start(const void *a, const void *b)
{
    const struct charge *left = a, *right = b;
    return left->wait.start != right->wait.start ? COMPARE(left->wait.start, right->wait.start)
                                                 : COMPARE(left->last, right->last);
}

/* Where a rank waits in two collectives at once, the one it entered first is charged. */
static void add_up_charges(charge_vec *charges, int64_t *caused)
{
    int64_t charged_until = INT64_MIN;
    VEC_SORT_INLINE(*charges, by_wait_start);
    VEC_EACH (charge, *charges) {
        int64_t from = max64(charge->wait.start, charged_until);
        charged_until = max64(from, charge->wait.end);
        int64_t passed_on = min64(charge->passed_on, charged_until - from);
        caused[charge->root] += passed_on;
        caused[charge->last] += charged_until - from - passed_on;
    }
}

int64_t *blame_waits(const struct alignment *alignment, const arrival_vec *arrivals)
{
    size_t count = alignment->job->ranks.count;
    struct blame blame = {alignment, xcalloc(count, sizeof(delay_vec)),
                          .charges = xcalloc(count, sizeof(charge_vec)),
                          .hints = xcalloc(count, sizeof(size_t))};
    int64_t *caused = xcalloc(count, sizeof *caused);
    size_t *most = arrivals_count_by_rank(arrivals, count);
    for (size_t rank_index = 0; rank_index < count; rank_index++) {
        VEC_RESERVE(blame.charges[rank_index], most[rank_index]);
        VEC_RESERVE(blame.delays[rank_index], most[rank_index]);
    }
    free(most);
    VEC_EACH (arrival, *arrivals)
        charge_arrival(&blame, arrival);
    for (size_t rank_index = 0; rank_index < count; rank_index++) {
        add_up_charges(&blame.charges[rank_index], caused);
        VEC_FREE(blame.charges[rank_index]);
        VEC_FREE(blame.delays[rank_index]);
    }
    free(blame.hints);
    free(blame.charges);
    free(blame.delays);
    names_free(&blame.comms);
    VEC_FREE(blame.last_arrivals);
    return caused;
}
