#include "analysis/steps/blame.h"

/* How many of a rank's latest waits may explain its lateness. */
#define MEMORY 256

/* An exposed wait, and the rank at the root of most of it. */
struct delay {
    int64_t end, length;
    const struct team *team;
    int root;
};
typedef VEC(struct delay) delay_vec;

struct charge {
    struct interval wait;
    int last, root;
    int64_t passed_on; /* the part of the wait that goes to the root */
};
typedef VEC(struct charge) charge_vec;

struct blaming {
    const struct job *job;
    delay_vec *delays; /* by slot, like the next */
    charge_vec *charges;
    struct names teams;
    int64_vec last_met; /* by index in `teams` */
};

/* How long the rank waited in other teams since then. Sets the root of its longest wait. */
static int64_t waited_elsewhere(const delay_vec *delays, const struct team *team, int64_t since,
                                int *root)
{
    int64_t total = 0, longest = 0;
    for (size_t i = delays->count; i-- && delays->count - i <= MEMORY;) {
        const struct delay *delay = &delays->items[i];
        if (delay->end <= since)
            break;
        if (delay->team == team)
            continue;
        total += delay->length;
        *root = delay->length > longest ? delay->root : *root;
        longest = max64(longest, delay->length);
    }
    return total;
}

/* When the team last met. A wait in a team of the same ranks is no wait elsewhere either, but the
 * waiter has then had it too, and it cancels out. */
static int64_t *last_meeting(struct blaming *blaming, const struct team *team)
{
    size_t index = names_intern(&blaming->teams, (struct text){(const char *)&team, sizeof team});
    if (index == blaming->last_met.count)
        VEC_PUSH(blaming->last_met, INT64_MIN);
    return &blaming->last_met.items[index];
}

static void charge_arrival(struct blaming *blaming, const struct arrival *arrival)
{
    const struct collective *collective = arrival->collective;
    const struct team *team = collective->team;
    int last = arrival_slot(arrival), root = last, ignored = 0;
    int64_t *met = last_meeting(blaming, team);
    int64_t inherited = waited_elsewhere(&blaming->delays[last], team, *met, &root);
    for (size_t member = 0; member < collective_size(collective); member++) {
        int slot = collective_slot(collective, member);
        struct interval wait = wait_of(collective->calls[member], arrival->time);
        int64_t length = wait.end - wait.start, passed_on = 0;
        if (length <= 0)
            continue;
        if (inherited && root != slot)
            passed_on = inherited - waited_elsewhere(&blaming->delays[slot], team, *met, &ignored);
        passed_on = min64(max64(passed_on, 0), length);
        VEC_PUSH(blaming->charges[slot], (struct charge){wait, last, root, passed_on});

        delay_vec *delays = &blaming->delays[slot];
        wait.start = delays->count ? max64(wait.start, VEC_LAST(*delays).end) : wait.start;
        int64_t exposed = intervals_uncovered(&blaming->job->ranks.items[slot].compute, wait);
        if (exposed)
            VEC_PUSH(*delays,
                     (struct delay){wait.end, exposed, team, passed_on * 2 > length ? root : last});
    }
    *met = arrival->time;
}

static int by_wait_start(const void *a, const void *b)
{
    const struct charge *left = a, *right = b;
    return left->wait.start != right->wait.start ? COMPARE(left->wait.start, right->wait.start)
                                                 : COMPARE(left->last, right->last);
}

/* Where a rank waits in two collectives at once, the one it entered first is charged. */
static void settle(charge_vec *charges, int64_t *caused)
{
    int64_t charged_until = INT64_MIN;
    VEC_SORT(*charges, by_wait_start);
    VEC_EACH (charge, *charges) {
        int64_t from = max64(charge->wait.start, charged_until);
        charged_until = max64(from, charge->wait.end);
        int64_t passed_on = min64(charge->passed_on, charged_until - from);
        caused[charge->root] += passed_on;
        caused[charge->last] += charged_until - from - passed_on;
    }
}

int64_t *blame_waits(const struct job *job, const arrival_vec *arrivals)
{
    size_t count = job->ranks.count;
    struct blaming blaming = {job, xcalloc(count, sizeof(delay_vec)),
                              .charges = xcalloc(count, sizeof(charge_vec))};
    int64_t *caused = xcalloc(count, sizeof *caused);
    VEC_EACH (arrival, *arrivals)
        charge_arrival(&blaming, arrival);
    for (size_t slot = 0; slot < count; slot++) {
        settle(&blaming.charges[slot], caused);
        VEC_FREE(blaming.charges[slot]);
        VEC_FREE(blaming.delays[slot]);
    }
    free(blaming.charges);
    free(blaming.delays);
    names_free(&blaming.teams);
    VEC_FREE(blaming.last_met);
    return caused;
}
