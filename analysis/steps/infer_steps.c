#include "analysis/steps/infer_steps.h"

#include <math.h>

#define FEWEST_REPEATS 3
#define SAMPLE 6144  /* calls that decide the period */
#define RARE 8       /* times fewer than the commonest call */
#define REFERENCES 3 /* ranks with the most calls, which have lost the fewest */
#define MOST_MISMATCH 0.25

struct beat {
    uint64_t symbol;
    unsigned group;
    int64_t issued, end;
    int64_t gaps[2]; /* since the beat before: all the time, and the rank's compute in it */
};
typedef VEC(struct beat) beat_vec;

static int by_issue(const void *a, const void *b)
{
    const struct beat *left = a, *right = b;
    return left->issued != right->issued ? COMPARE(left->issued, right->issued)
                                         : COMPARE(left->end, right->end);
}

/* An MPI program reports its progress now and then, which is no part of a step. */
static void drop_rare(beat_vec *beats)
{
    struct names symbols = {0};
    size_t *counts = xcalloc(beats->count, sizeof *counts);
    size_t most = 0;
    VEC_EACH (beat, *beats) {
        beat->symbol =
            names_intern(&symbols, (struct text){(const char *)&beat->symbol, sizeof beat->symbol});
        most = ++counts[beat->symbol] > most ? counts[beat->symbol] : most;
    }
    VEC_KEEP(beat, *beats, counts[beat->symbol] * RARE > most);
    names_free(&symbols);
    free(counts);
}

/* Borrowed. A profiler's window opens on kernels that were launched before it. Nothing says what
 * calls those are, and they would look like steps of another kind. */
static call_vec launched_in_window(const struct digest *digest, call_vec calls)
{
    size_t early = 0;
    while (early < calls.count && !digest_knows_issue(digest, &calls.items[early]))
        early++;
    if (digest->sources.items->format != FORMAT_PROFILER || early + FEWEST_REPEATS >= calls.count)
        return calls;
    return (call_vec){calls.items + early, .count = calls.count - early};
}

static call_vec calls_of(const struct digest *digest)
{
    call_vec calls = launched_in_window(digest, digest->calls);
    return calls.count > FEWEST_REPEATS ? calls : launched_in_window(digest, digest->exchanges);
}

/* By launch where that is known, since a wait changes what runs between the ends of two calls. */
static int64_t compute_before(const struct digest *digest, const struct beat *beat)
{
    const struct activity *activity = &digest->activity;
    if (!activity_has_launches(activity))
        return beat->gaps[0] -
               intervals_uncovered(&digest->compute, (struct interval){beat[-1].end, beat->end});
    size_t at = VEC_PARTITION(work, activity->work, work->issued <= beat[-1].issued);
    int64_t launched = 0;
    for (; at < activity->work.count && activity->work.items[at].issued <= beat->issued; at++)
        launched += activity->work.items[at].end - activity->work.items[at].start;
    return min64(launched, MAX_DURATION);
}

static beat_vec beats_of(const struct digest *digest, int64_t since)
{
    beat_vec beats = {0};
    int64_t issued = INT64_MIN;
    call_vec calls = calls_of(digest);
    VEC_EACH (call, calls) {
        /* A kernel whose launch is not in the trace keeps its place behind the one before. */
        issued = digest_knows_issue(digest, call) ? call->issued : issued;
        /* The sizes of the others can depend on the batch. */
        bool size_repeats = call->op == OP_ALLREDUCE || call->op == OP_REDUCE_SCATTER;
        uint64_t symbol =
            hash_number(hash_number(hash_number(HASH_SEED, call->group), call->op), call->flags);
        if (call->end != UNKNOWN && call->end >= since)
            VEC_PUSH(beats,
                     (struct beat){.symbol = hash_number(symbol, size_repeats ? call->bytes : 0),
                                   .group = call->group,
                                   .issued = issued,
                                   .end = call->end});
    }
    VEC_SORT(beats, by_issue);
    if (digest->activity.sight != SEES_KERNELS)
        drop_rare(&beats);
    for (size_t i = 1; i < beats.count; i++) {
        struct beat *beat = &beats.items[i];
        beat->end = max64(beat->end, beat[-1].end);
        beat->gaps[0] = beat->end - beat[-1].end;
        beat->gaps[1] = compute_before(digest, beat);
    }
    return beats;
}

static double symbol_misfit(const struct beat *beats, size_t count, size_t period, int series)
{
    size_t differ = 0;
    (void)series;
    for (size_t i = period; i < count; i++)
        differ += beats[i].symbol != beats[i - period].symbol;
    return (double)differ / (double)(count - period);
}

static double gap_misfit(const struct beat *beats, size_t count, size_t period, int series)
{
    double differ = 0, total = 0;
    for (size_t i = period + 1; i < count; i++) {
        differ += (double)abs64(beats[i].gaps[series] - beats[i - period].gaps[series]);
        total += (double)(beats[i].gaps[series] + beats[i - period].gaps[series]);
    }
    return differ / fmax(total, 1);
}

/* The shortest multiple of `unit` that fits about as well as any. */
static size_t shortest_period(const struct beat *beats, size_t count, size_t unit,
                              double (*misfit)(const struct beat *, size_t, size_t, int),
                              int series)
{
    double best = INFINITY;
    for (size_t period = unit; period * FEWEST_REPEATS <= count && best > 0; period += unit)
        best = fmin(best, misfit(beats, count, period, series));
    for (size_t period = unit; period * FEWEST_REPEATS <= count; period += unit)
        if (misfit(beats, count, period, series) <= 2 * best + 0.005)
            return period;
    return unit;
}

/* Where the layers of a model make equal calls, only the time between them shows the step. A fault
 * with a rhythm of its own seldom shows in both the job's pace and one rank's compute. */
static size_t find_period(const beat_vec *beats)
{
    size_t count = beats->count < SAMPLE ? beats->count : SAMPLE;
    if (count <= FEWEST_REPEATS)
        return 0;
    const struct beat *sample = beats->items + (beats->count - count) / 2;
    size_t unit = shortest_period(sample, count, 1, symbol_misfit, 0);
    if (symbol_misfit(sample, count, unit, 0) > MOST_MISMATCH)
        return 0;
    size_t by_pace = shortest_period(sample, count, unit, gap_misfit, 0);
    size_t by_compute = shortest_period(sample, count, unit, gap_misfit, 1);
    return by_pace < by_compute ? by_pace : by_compute;
}

static double likeness(const beat_vec *beats, size_t model, size_t at, size_t period)
{
    double score = 0;
    for (size_t k = 0; k < period; k++) {
        const struct beat *a = &beats->items[model + k];
        score += at + k >= beats->count || a->symbol == beats->items[at + k].symbol;
    }
    return score;
}

/* A lost or an extra call moves the next cut. */
static index_vec cut_into_cycles(const beat_vec *beats, size_t period)
{
    size_t model = 0;
    while (model + 3 * period <= beats->count &&
           likeness(beats, model, model + period, period) < (double)period)
        model += period;
    index_vec cuts = {0};
    for (size_t at = model % period; at < beats->count; at += period) {
        size_t expected = at;
        double best = likeness(beats, model, at, period);
        for (size_t reach = 1; best < (double)period && reach * 2 <= period && reach <= 8;
             reach++) {
            const size_t tries[] = {expected >= reach ? expected - reach : expected,
                                    expected + reach};
            for (size_t i = 0; i < COUNT_OF(tries); i++) {
                double score = likeness(beats, model, tries[i], period);
                at = score > best + 1 ? tries[i] : at;
                best = score > best + 1 ? score : best;
            }
        }
        VEC_PUSH(cuts, at);
    }
    return cuts;
}

/* From the beat before to the next of the same group. */
static int64_t gap_in_group(const beat_vec *beats, size_t after, size_t period)
{
    size_t next = after;
    while (next + 1 < beats->count && next < after + period &&
           beats->items[next].group != beats->items[after - 1].group)
        next++;
    return beats->items[next].end - beats->items[after - 1].end;
}

/* The group that meets least often does so for the gradients, at the end of a step. After its last
 * call come the optimizer, the loader and the forward pass, which make its longest gap. */
static size_t place_of_step_start(const beat_vec *beats, const index_vec *cuts, size_t period,
                                  size_t group_count)
{
    size_t best = 0, fewest = SIZE_MAX, *calls = xcalloc(group_count, sizeof *calls);
    size_t model = cuts->items[cuts->count / 2];
    int64_t longest = -1;
    int64_vec gaps = {0};
    VEC_EACH (beat, *beats)
        calls[beat->group]++;
    for (size_t place = 0; period > 1 && place < period && model && model + place < beats->count;
         place++) {
        size_t in_cycle =
            (calls[beats->items[model + place - 1].group] + cuts->count / 2) / cuts->count;
        if (in_cycle > fewest || in_cycle == 0)
            continue;
        gaps.count = 0;
        VEC_EACH (cut, *cuts)
            if (*cut + place > 0 && *cut + place < beats->count && gaps.count < SAMPLE)
                VEC_PUSH(gaps, in_cycle == 1 ? beats->items[*cut + place].gaps[0]
                                             : gap_in_group(beats, *cut + place, period));
        int64_t gap = median64(gaps.items, gaps.count);
        if (in_cycle < fewest || gap > longest) {
            best = place;
            longest = gap;
            fewest = in_cycle;
        }
    }
    VEC_FREE(gaps);
    free(calls);
    return best;
}

static int64_vec find_ends(const struct digest *digest, int64_t since)
{
    int64_vec ends = {0};
    beat_vec beats = beats_of(digest, since);
    size_t period = find_period(&beats);
    index_vec cuts = period ? cut_into_cycles(&beats, period) : (index_vec){0};
    if (cuts.count) {
        size_t place = place_of_step_start(&beats, &cuts, period, digest->groups.count);
        size_t beyond = VEC_LAST(cuts) + period;
        VEC_PUSH(cuts, beyond);
        VEC_EACH (cut, cuts) {
            size_t first = *cut + place;
            if (first > 0 && first <= beats.count &&
                (ends.count == 0 || beats.items[first - 1].end > VEC_LAST(ends)))
                VEC_PUSH(ends, beats.items[first - 1].end);
        }
        VEC_FREE(cuts);
    }
    VEC_FREE(beats);
    if (ends.count < FEWEST_REPEATS)
        VEC_FREE(ends);
    return ends;
}

static int by_falling_calls(const void *a, const void *b)
{
    const struct digest *left = *(const struct digest *const *)a,
                        *right = *(const struct digest *const *)b;
    int order = COMPARE(calls_of(right).count, calls_of(left).count);
    return order ? order : COMPARE(left->rank, right->rank);
}

int64_vec rhythm_find(const struct alignment *alignment, int64_t since)
{
    VEC(const struct digest *) fullest = {0};
    VEC_EACH (digest, alignment->job->ranks)
        if (alignment->clocks[digest - alignment->job->ranks.items].island == 0)
            VEC_PUSH(fullest, digest);
    VEC_SORT(fullest, by_falling_calls);
    int64_vec ends = {0};
    for (size_t i = 0; i < REFERENCES && i < fullest.count; i++) {
        int64_vec other = find_ends(fullest.items[i], since);
        bool is_finer = other.count * 2 > ends.count * 3;
        free(is_finer ? ends.items : other.items);
        ends = is_finer ? other : ends;
    }
    VEC_FREE(fullest);
    return ends;
}
