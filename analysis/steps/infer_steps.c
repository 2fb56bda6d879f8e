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
static call_vec launched_in_window(const struct rank_summary *summary, call_vec calls)
{
    size_t early = 0;
    while (early < calls.count && !summary_knows_issue(summary, &calls.items[early]))
        early++;
    if (summary->provides & HAS_JOB_START || early + FEWEST_REPEATS >= calls.count)
        return calls;
    return (call_vec){calls.items + early, .count = calls.count - early};
}

static call_vec calls_of(const struct rank_summary *summary)
{
    call_vec calls = launched_in_window(summary, summary->calls);
    return calls.count > FEWEST_REPEATS ? calls : launched_in_window(summary, summary->p2p);
}

/* By launch where that is known, since a wait changes what runs between the ends of two calls. */
static int64_t compute_before(const struct rank_summary *summary, const struct beat *beat)
{
    const struct activity *activity = &summary->activity;
    if (!activity_has_launches(activity))
        return beat->gaps[0] -
               intervals_uncovered(&summary->compute, (struct interval){beat[-1].end, beat->end});
    size_t at = VEC_PARTITION(work, activity->work, work->issued <= beat[-1].issued);
    int64_t launched = 0;
    for (; at < activity->work.count && activity->work.items[at].issued <= beat->issued; at++)
        launched += activity->work.items[at].end - activity->work.items[at].start;
    return min64(launched, MAX_DURATION);
}

static beat_vec beats_of(const struct rank_summary *summary, int64_t since)
{
    beat_vec beats = {0};
    int64_t issued = INT64_MIN;
    call_vec calls = calls_of(summary);
    VEC_EACH (call, calls) {
        /* A kernel whose launch is not in the trace keeps its place behind the one before. */
        issued = summary_knows_issue(summary, call) ? call->issued : issued;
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
    if (summary->activity.granularity != GRANULARITY_KERNELS)
        drop_rare(&beats);
    for (size_t i = 1; i < beats.count; i++) {
        struct beat *beat = &beats.items[i];
        beat->end = max64(beat->end, beat[-1].end);
        beat->gaps[0] = beat->end - beat[-1].end;
        beat->gaps[1] = compute_before(summary, beat);
    }
    return beats;
}

static double symbol_overlap(const struct beat *beats, size_t count, size_t step, int series)
{
    size_t differ = 0;
    (void)series;
    for (size_t i = step; i < count; i++)
        differ += beats[i].symbol != beats[i - step].symbol;
    return (double)differ / (double)(count - step);
}

static double gap_overlap(const struct beat *beats, size_t count, size_t step, int series)
{
    double differ = 0, total = 0;
    for (size_t i = step + 1; i < count; i++) {
        differ += (double)abs64(beats[i].gaps[series] - beats[i - step].gaps[series]);
        total += (double)(beats[i].gaps[series] + beats[i - step].gaps[series]);
    }
    return differ / fmax(total, 1);
}

/* The shortest multiple of `unit` that fits about as well as any. */
static size_t shortest_step(const struct beat *beats, size_t count, size_t unit,
                            double (*overlap)(const struct beat *, size_t, size_t, int), int series)
{
    double best = INFINITY;
    for (size_t step = unit; step * FEWEST_REPEATS <= count && best > 0; step += unit)
        best = fmin(best, overlap(beats, count, step, series));
    for (size_t step = unit; step * FEWEST_REPEATS <= count; step += unit)
        if (overlap(beats, count, step, series) <= 2 * best + 0.005)
            return step;
    return unit;
}

/* Where the layers of a model make equal calls, only the time between them shows the step. A fault
 * with a rhythm of its own seldom shows in both the job's pace and one rank's compute. */
static size_t find_step(const beat_vec *beats)
{
    size_t count = beats->count < SAMPLE ? beats->count : SAMPLE;
    if (count <= FEWEST_REPEATS)
        return 0;
    const struct beat *sample = beats->items + (beats->count - count) / 2;
    size_t unit = shortest_step(sample, count, 1, symbol_overlap, 0);
    if (symbol_overlap(sample, count, unit, 0) > MOST_MISMATCH)
        return 0;
    size_t by_pace = shortest_step(sample, count, unit, gap_overlap, 0);
    size_t by_compute = shortest_step(sample, count, unit, gap_overlap, 1);
    return by_pace < by_compute ? by_pace : by_compute;
}

static double likeness(const beat_vec *beats, size_t model, size_t at, size_t step)
{
    double score = 0;
    for (size_t k = 0; k < step; k++) {
        const struct beat *a = &beats->items[model + k];
        score += at + k >= beats->count || a->symbol == beats->items[at + k].symbol;
    }
    return score;
}

/* A lost or an extra call moves the next cut. */
static index_vec cut_into_cycles(const beat_vec *beats, size_t step)
{
    size_t model = 0;
    while (model + 3 * step <= beats->count &&
           likeness(beats, model, model + step, step) < (double)step)
        model += step;
    index_vec cuts = {0};
    for (size_t at = model % step; at < beats->count; at += step) {
        size_t expected = at;
        double best = likeness(beats, model, at, step);
        for (size_t reach = 1; best < (double)step && reach * 2 <= step && reach <= 8; reach++) {
            const size_t tries[] = {expected >= reach ? expected - reach : expected,
                                    expected + reach};
            for (size_t i = 0; i < COUNT_OF(tries); i++) {
                double score = likeness(beats, model, tries[i], step);
                at = score > best + 1 ? tries[i] : at;
                best = score > best + 1 ? score : best;
            }
        }
        VEC_PUSH(cuts, at);
    }
    return cuts;
}

/* From the beat before to the next of the same group. */
static int64_t gap_in_group(const beat_vec *beats, size_t after, size_t step)
{
    size_t next = after;
    while (next + 1 < beats->count && next < after + step &&
           beats->items[next].group != beats->items[after - 1].group)
        next++;
    return beats->items[next].end - beats->items[after - 1].end;
}

/* The group that meets least often does so for the gradients, at the end of a step. After its last
 * call come the optimizer, the loader and the forward pass, which make its longest gap. */
static size_t place_of_step_start(const beat_vec *beats, const index_vec *cuts, size_t step,
                                  size_t group_count)
{
    size_t best = 0, fewest = SIZE_MAX, *calls = xcalloc(group_count, sizeof *calls);
    size_t model = cuts->items[cuts->count / 2];
    int64_t longest = -1;
    int64_vec gaps = {0};
    VEC_EACH (beat, *beats)
        calls[beat->group]++;
    for (size_t place = 0; step > 1 && place < step && model && model + place < beats->count;
         place++) {
        size_t in_cycle =
            (calls[beats->items[model + place - 1].group] + cuts->count / 2) / cuts->count;
        if (in_cycle > fewest || in_cycle == 0)
            continue;
        gaps.count = 0;
        VEC_EACH (cut, *cuts)
            if (*cut + place > 0 && *cut + place < beats->count && gaps.count < SAMPLE)
                VEC_PUSH(gaps, in_cycle == 1 ? beats->items[*cut + place].gaps[0]
                                             : gap_in_group(beats, *cut + place, step));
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

static int64_vec find_ends(const struct rank_summary *summary, int64_t since)
{
    int64_vec ends = {0};
    beat_vec beats = beats_of(summary, since);
    size_t step = find_step(&beats);
    index_vec cuts = step ? cut_into_cycles(&beats, step) : (index_vec){0};
    if (cuts.count) {
        size_t place = place_of_step_start(&beats, &cuts, step, summary->groups.count);
        size_t beyond = VEC_LAST(cuts) + step;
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
    const struct rank_summary *left = *(const struct rank_summary *const *)a,
                              *right = *(const struct rank_summary *const *)b;
    int order = COMPARE(calls_of(right).count, calls_of(left).count);
    return order ? order : COMPARE(left->rank, right->rank);
}

int64_vec infer_step_ends(const struct alignment *alignment, int64_t since)
{
    VEC(const struct rank_summary *) fullest = {0};
    VEC_EACH (summary, alignment->job->ranks)
        if (alignment->clocks[summary - alignment->job->ranks.items].reference == 0)
            VEC_PUSH(fullest, summary);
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
