#include "analysis/findings/stalls.h"

#include <math.h>

#define SHORTEST_STALL SECOND
#define STALL_STEPS 10     /* usual steps */
#define STALL_SHARE 0.05   /* of the judged time */
#define UNJUDGED_SHARE 0.1 /* of what all steps should take. They drift by less than that */

/* Ranks start at different times, which is no stall, even in a run so short that all is judged. */
static int64_t wait_at(const struct arrival *arrival)
{
    int64_t step = arrival->collective->step;
    return step != UNKNOWN && step < WARM_UP_STEPS ? 0 : arrival_skew(arrival);
}

static void find_late_arrival(struct stalls *stalls, const struct trial *trial)
{
    int64_t longest = 0, usual = trial->usual_time / max64((int64_t)trial->table->judged.count, 1);
    VEC_EACH (arrival, trial->arrivals)
        longest = max64(longest, wait_at(arrival));
    if (longest < SHORTEST_STALL || (double)longest < STALL_SHARE * (double)trial->time ||
        (trial->table->judged.count > 2 && longest / STALL_STEPS < usual))
        return;
    /* Those that it held up are as late in their other groups, but only afterwards. */
    const struct arrival *first = trial->arrivals.items;
    while (wait_at(first) < longest / 2)
        first++;
    const struct job *job = trial->alignment->job;
    const struct digest *digest = &job->ranks.items[arrival_slot(first)];
    size_t period = timetable_period_of(trial->table, first);
    const struct breakdown *cell = &trial->cells[trial_index(trial, arrival_slot(first), period)];
    /* Or it may itself have waited for a rank that is not seen. */
    if (job->missing_ranks.count == 0 && digest->soundness == FILE_INTACT &&
        cell->parts[PART_UNMATCHED] < longest / 4 &&
        trial_is_sound(trial, arrival_slot(first), period))
        *stalls = (struct stalls){first->collective, digest->rank, arrival_skew(first),
                                  .end = first->time};
}

/* A profiler's ranks open and close their windows at different times, so its edges do not count.
 * Nor does a gap that was taken for one step. */
static bool counts(const struct trial *trial, size_t index)
{
    const struct timetable *table = trial->table;
    const struct period *period = &table->periods.items[index];
    bool is_inside = index > table->judged.items[0] && index < VEC_LAST(table->judged);
    return period->chosen && !period->judged && !period->is_start_up &&
           (table->source == STEPS_MARKED || (period->ranks && !period->is_unsampled)) &&
           (is_inside || trial->alignment->job->run);
}

/* Where a host runs far ahead of its GPU, one stay holds the time of several steps and the others
 * are empty. So those count too, up to the rank's last. */
static double excess_of(const struct trial *trial, size_t slot, double mean)
{
    const struct timetable *table = trial->table;
    double excess = 0, up_to_last = 0;
    bool has_begun = false;
    for (size_t index = 0; index < table->periods.count; index++) {
        const struct stay *stay = timetable_stay(table, slot, index);
        has_begun |= stay_is_present(stay);
        if (has_begun && counts(trial, index))
            excess += (double)(stay->device.end - stay->device.start) - mean;
        up_to_last = stay_is_present(stay) ? excess : up_to_last;
    }
    return up_to_last;
}

static void weigh_unjudged(struct stalls *stalls, const struct trial *trial)
{
    const struct timetable *table = trial->table;
    size_t slots = trial->alignment->job->ranks.count;
    double mean = (double)trial->time / (double)table->judged.count;
    double time = (double)trial->time, excess = 0;
    VEC_EACH (period, table->periods) {
        if (!counts(trial, period - table->periods.items))
            continue;
        time += mean;
        if (period->longest > stalls->longest_length) {
            stalls->longest_length = period->longest;
            stalls->longest_step = period->number;
        }
    }
    for (size_t slot = 0; stalls->longest_length && slot < slots; slot++)
        excess += excess_of(trial, slot, mean) / (double)slots;
    stalls->unjudged_excess =
        excess > UNJUDGED_SHARE * time ? (int64_t)fmin(excess, (double)MAX_TIME) : 0;
}

/* The host's longest step that is not judged, less the time by which it had run ahead before. A
 * host that is ahead meets a known stall in a later step, which is no second one. */
static struct step longest_on_host(const struct stalls *known, const struct trial *trial,
                                   size_t slot, int64_t usual)
{
    const struct digest *digest = &trial->alignment->job->ranks.items[slot];
    struct step longest = {UNKNOWN, 0, digest->steps.count ? 0 : digest->unsampled_silence};
    int64_t lead = 0;
    VEC_EACH (step, digest->steps) {
        int64_t length = step->end - step->start;
        size_t period = timetable_period_at(trial->table, slot, step->end - 1);
        int64_t stalled =
            min64(step->end, known->end) - max64(step->start, known->end - known->wait);
        int64_t own = length - max64(lead, stalled);
        if (own > longest.end && period != NO_PERIOD && counts(trial, period))
            longest = (struct step){step->number, 0, own};
        if (length < usual / 2 || length > usual)
            lead = min64(max64(lead + usual - length, 0), MAX_DURATION);
    }
    return longest;
}

/* However small a share of a long run it is. */
static void find_long_step(struct stalls *stalls, const struct trial *trial)
{
    const struct job *job = trial->alignment->job;
    int64_t usual = min64(trial->usual_time / (int64_t)trial->table->judged.count, MAX_DURATION);
    struct step longest = {0};
    for (size_t slot = 0; slot < job->ranks.count; slot++) {
        struct step own = job->ranks.items[slot].unsampled.count
                              ? longest_on_host(stalls, trial, slot, usual)
                              : longest;
        longest = own.end > longest.end ? own : longest;
    }
    if (longest.end < SHORTEST_STALL ||
        (trial->table->source != STEPS_NONE && longest.end / STALL_STEPS < usual))
        return;
    stalls->has_long_step = true;
    stalls->longest_step = longest.number;
    stalls->longest_length = longest.end;
    const struct interval *window = &trial->alignment->window;
    if ((double)longest.end > STALL_SHARE * (double)(window->end - window->start))
        stalls->unjudged_excess = max64(stalls->unjudged_excess, longest.end);
}

struct stalls stalls_find(const struct trial *trial)
{
    struct stalls stalls = {0};
    find_late_arrival(&stalls, trial);
    if (trial->table->judged.count) {
        weigh_unjudged(&stalls, trial);
        find_long_step(&stalls, trial);
    }
    return stalls;
}
