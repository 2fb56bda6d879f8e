/* Corrects a pairing by time with the order of the calls.
 * gloo runs several calls at once, and a busy host notices their ends late, so time alone mixes up
 * equal buckets. But all ranks make a group's calls in one order, and none leaves a call before
 * the others have entered it, however late the ends are. */
#include "merger/pairing.h"

#define SEED_REACH 12 /* calls to either side of a seed whose pairs propose a shift */
#define MIN_RUN_LENGTH 8
#define MAX_SHARED_CALLS 32 /* calls that a run may reach back into the one before */
#define SLACK (20 * MICROSECOND)

/* Calls of the first member whose partners lie `shift` places further on in the second. */
struct run {
    const struct member_calls *first, *second;
    size_t begin, end;
    int64_t shift;
};

/* UNKNOWN if none of the run's calls has a partner. */
static int64_t usual_shift(const struct run *run, const size_t *partner)
{
    int64_t shifts[2 * SEED_REACH + 1];
    size_t count = 0;
    for (size_t i = run->begin; i < run->end; i++)
        if (partner[i] != UNPAIRED)
            shifts[count++] = (int64_t)partner[i] - (int64_t)i;
    return count ? lower_median64(shifts, count) : UNKNOWN;
}

/* Evenly spaced calls fit any shift, so the partners must lie near those that time gave. */
static bool keeps_the_offset(const struct run *run, const size_t *partner)
{
    const struct call *const *ours = run->first->calls.items;
    const struct call *const *theirs = run->second->calls.items;
    int64_t spacing = (ours[run->end - 1]->start - ours[run->begin]->start) /
                      max64((int64_t)(run->end - run->begin), 1);
    int64_t balance = 0;
    for (size_t i = run->begin; i < run->end; i++) {
        size_t j = i + (size_t)run->shift;
        if (partner[i] != UNPAIRED && j < run->second->calls.count)
            balance += abs64(theirs[j]->end - theirs[partner[i]]->end) <= spacing / 2 ? 1 : -1;
    }
    return balance > 0;
}

/* How many calls from `start` on are alike, and overlap their partners under one clock offset.
 * `offsets` is narrowed to those that do it for the first few. */
static size_t reach(const struct run *run, size_t start, int direction, size_t most,
                    struct interval *offsets)
{
    struct interval possible = *offsets;
    int64_t last_end = run->first->calls.items[start]->end;
    size_t count = 0;
    for (size_t i = start; count < most && i < run->first->calls.count; i += direction, count++) {
        size_t j = i + (size_t)run->shift;
        if (j >= run->second->calls.count)
            break;
        const struct call *a = run->first->calls.items[i], *b = run->second->calls.items[j];
        if (!calls_look_alike(a, b))
            break;
        if (!calls_both_synchronise(a, b))
            continue;
        int64_t drift = (int64_t)(MAX_DRIFT * (double)abs64(a->end - last_end));
        possible = (struct interval){max64(possible.start - drift, b->start - a->end - SLACK),
                                     min64(possible.end + drift, b->end - a->start + SLACK)};
        if (possible.start > possible.end)
            break;
        last_end = a->end;
        *offsets = count < MIN_RUN_LENGTH ? possible : *offsets;
    }
    return count;
}

/* Makes `run` the longest one through `seed`, which may be empty. */
static void grow(struct run *run, const size_t *partner, size_t seed)
{
    static const int corrections[] = {0, -1, +1};
    struct run around = *run;
    around.begin = seed > SEED_REACH ? seed - SEED_REACH : 0;
    around.end = (size_t)min64((int64_t)seed + SEED_REACH + 1, (int64_t)run->first->calls.count);
    int64_t usual = usual_shift(&around, partner);
    run->begin = run->end = seed;
    for (size_t i = 0; usual != UNKNOWN && i < COUNT_OF(corrections); i++) {
        around.shift = usual + corrections[i];
        if (!keeps_the_offset(&around, partner))
            continue;
        struct interval offsets = {INT64_MIN / 2, INT64_MAX / 2};
        size_t after = reach(&around, seed, +1, SIZE_MAX, &offsets);
        size_t before =
            after && seed ? reach(&around, seed - 1, -1, MAX_SHARED_CALLS, &offsets) : 0;
        if (before + after > run->end - run->begin)
            *run = (struct run){run->first, run->second, seed - before, seed + after, around.shift};
    }
}

/* Around a lost record two runs claim some calls. There order says nothing. */
static void find_runs(struct run run, const size_t *partner, size_t *proposed)
{
    size_t settled = 0;
    for (size_t seed = 0; seed < run.first->calls.count; seed = run.end + 1) {
        grow(&run, partner, seed);
        if (run.end - run.begin < MIN_RUN_LENGTH)
            continue;
        for (size_t i = run.begin; i < run.end; i++) {
            size_t j = i + (size_t)run.shift;
            bool is_disputed = i < settled && proposed[i] != j;
            bool counts =
                calls_both_synchronise(run.first->calls.items[i], run.second->calls.items[j]);
            proposed[i] = counts && !is_disputed ? j : UNPAIRED;
        }
        settled = run.end;
    }
}

void pairing_restore_order(const struct member_calls *first, const struct member_calls *second,
                           struct pairing *pairing)
{
    struct pairing by_order = pairing_empty(first), result = pairing_empty(first);
    find_runs((struct run){first, .second = second}, pairing->partner, by_order.partner);
    bool *taken = xcalloc(second->calls.count, sizeof *taken);
    const size_t *const sources[] = {by_order.partner, pairing->partner};
    for (size_t source = 0; source < COUNT_OF(sources); source++) {
        for (size_t i = 0; i < first->calls.count; i++) {
            size_t j = sources[source][i];
            if (j == UNPAIRED || taken[j] || result.partner[i] != UNPAIRED)
                continue;
            result.partner[i] = j;
            result.count++;
            taken[j] = true;
        }
    }
    free(taken);
    free(by_order.partner);
    free(pairing->partner);
    pairing->partner = result.partner;
    pairing->count = result.count;
}
