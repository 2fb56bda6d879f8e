#include "merger/infer_steps.h"

#include <math.h>

#define MIN_REPEATS 3
#define RARE 8 /* times fewer than the commonest call */
#define MAX_MISMATCH 0.25
/* Ranks start at different times, which the first few collectives absorb. */
#define SET_UP_COLLECTIVES 4
#define MIN_COLLECTIVES_FOR_SET_UP 12

/* A call, reduced to what repeats from step to step. */
struct token {
    uint64_t symbol; /* equal for calls that look alike */
    unsigned group;
    int64_t issued, end;
    int64_t gaps[2]; /* since the token before: all the time, and the rank's compute in it */
};
typedef VEC(struct token) token_vec;

static int by_issue(const void *a, const void *b)
{
    const struct token *left = a, *right = b;
    return left->issued != right->issued ? COMPARE(left->issued, right->issued)
                                         : COMPARE(left->end, right->end);
}

/* An MPI program reports its progress now and then, which is no part of a step. */
static void drop_rare(token_vec *tokens)
{
    struct names symbols = {0};
    size_t *counts = xcalloc(tokens->count, sizeof *counts);
    size_t most = 0;
    VEC_EACH (token, *tokens) {
        token->symbol = names_intern(
            &symbols, (struct text){(const char *)&token->symbol, sizeof token->symbol});
        most = ++counts[token->symbol] > most ? counts[token->symbol] : most;
    }
    VEC_KEEP(token, *tokens, counts[token->symbol] * RARE > most);
    names_free(&symbols);
    free(counts);
}

/* Borrowed. A profiler's window opens on kernels that were launched before it. Nothing says which
 * calls those are, and they would look like steps of another kind. */
static call_vec launched_in_window(const struct rank_summary *summary, call_vec calls)
{
    size_t early = 0;
    while (early < calls.count && !summary_knows_issue(summary, &calls.items[early]))
        early++;
    if (summary->provides & HAS_JOB_START || early + MIN_REPEATS >= calls.count)
        return calls;
    return (call_vec){calls.items + early, .count = calls.count - early};
}

static call_vec calls_of(const struct rank_summary *summary)
{
    call_vec calls = launched_in_window(summary, summary->calls);
    return calls.count > MIN_REPEATS ? calls : launched_in_window(summary, summary->p2p);
}

/* By launch where that is known, since a wait changes what runs between the ends of two calls. */
static int64_t compute_before(const struct rank_summary *summary, const struct token *token)
{
    const struct activity *activity = &summary->activity;
    if (!activity_has_launches(activity))
        return token->gaps[0] -
               intervals_uncovered(&summary->compute, (struct interval){token[-1].end, token->end});
    size_t at = VEC_PARTITION(work, activity->work, work->issued <= token[-1].issued);
    int64_t launched = 0;
    for (; at < activity->work.count && activity->work.items[at].issued <= token->issued; at++)
        launched += activity->work.items[at].end - activity->work.items[at].start;
    return min64(launched, MAX_DURATION);
}

static token_vec tokens_of(const struct rank_summary *summary, int64_t since)
{
    token_vec tokens = {0};
    int64_t issued = INT64_MIN;
    call_vec calls = calls_of(summary);
    VEC_EACH (call, calls) {
        /* A kernel whose launch is not in the trace keeps its place behind the one before. */
        issued = summary_knows_issue(summary, call) ? call->issued : issued;
        /* The sizes of the others can depend on the batch. */
        bool size_repeats = call->op == OP_ALLREDUCE || call->op == OP_REDUCE_SCATTER;
        /* These depend on timing. */
        unsigned flags = call->flags & ~(unsigned)(CALL_PEER_WAS_READY | CALL_PEER_IS_GUESS |
                                                   CALL_PEER_IS_DOUBTFUL);
        uint64_t symbol =
            hash_number(hash_number(hash_number(HASH_SEED, call->group), call->op), flags);
        if (call->end != UNKNOWN && call->end >= since)
            VEC_PUSH(tokens,
                     (struct token){.symbol = hash_number(symbol, size_repeats ? call->bytes : 0),
                                    .group = call->group,
                                    .issued = issued,
                                    .end = call->end});
    }
    VEC_SORT(tokens, by_issue);
    if (summary->activity.granularity != GRANULARITY_KERNELS)
        drop_rare(&tokens);
    for (size_t i = 1; i < tokens.count; i++) {
        struct token *token = &tokens.items[i];
        token->end = max64(token->end, token[-1].end);
        token->gaps[0] = token->end - token[-1].end;
        token->gaps[1] = compute_before(summary, token);
    }
    return tokens;
}

static double symbol_mismatch(const struct token *tokens, size_t count, size_t period, int series)
{
    size_t differ = 0;
    (void)series;
    for (size_t i = period; i < count; i++)
        differ += tokens[i].symbol != tokens[i - period].symbol;
    return (double)differ / (double)(count - period);
}

static double gap_mismatch(const struct token *tokens, size_t count, size_t period, int series)
{
    double differ = 0, total = 0;
    for (size_t i = period + 1; i < count; i++) {
        differ += (double)abs64(tokens[i].gaps[series] - tokens[i - period].gaps[series]);
        total += (double)(tokens[i].gaps[series] + tokens[i - period].gaps[series]);
    }
    return differ / fmax(total, 1);
}

/* The shortest multiple of `unit` that fits about as well as any. */
static size_t shortest_period(const struct token *tokens, size_t count, size_t unit,
                              double (*mismatch)(const struct token *, size_t, size_t, int),
                              int series)
{
    double best = INFINITY;
    for (size_t period = unit; period * MIN_REPEATS <= count && best > 0; period += unit)
        best = fmin(best, mismatch(tokens, count, period, series));
    for (size_t period = unit; period * MIN_REPEATS <= count; period += unit)
        if (mismatch(tokens, count, period, series) <= 2 * best + 0.005)
            return period;
    return unit;
}

/* The number of calls in a step, or 0. If a model's layers make equal calls, only the time between
 * them shows the step. A periodic fault seldom shows in both the job's pace and one rank's compute,
 * so the shorter of those two periods is taken. */
static size_t find_period(const token_vec *tokens)
{
    size_t count = tokens->count < PERIOD_SAMPLE ? tokens->count : PERIOD_SAMPLE;
    if (count <= MIN_REPEATS)
        return 0;
    const struct token *sample = tokens->items + (tokens->count - count) / 2;
    size_t unit = shortest_period(sample, count, 1, symbol_mismatch, 0);
    if (symbol_mismatch(sample, count, unit, 0) > MAX_MISMATCH)
        return 0;
    size_t by_pace = shortest_period(sample, count, unit, gap_mismatch, 0);
    size_t by_compute = shortest_period(sample, count, unit, gap_mismatch, 1);
    return by_pace < by_compute ? by_pace : by_compute;
}

static double count_matches(const token_vec *tokens, size_t reference, size_t at, size_t period)
{
    double score = 0;
    for (size_t k = 0; k < period; k++) {
        const struct token *a = &tokens->items[reference + k];
        score += at + k >= tokens->count || a->symbol == tokens->items[at + k].symbol;
    }
    return score;
}

/* A lost or an extra call moves the next cut. */
static index_vec cut_into_cycles(const token_vec *tokens, size_t period)
{
    size_t reference = 0;
    while (reference + 3 * period <= tokens->count &&
           count_matches(tokens, reference, reference + period, period) < (double)period)
        reference += period;
    index_vec cuts = {0};
    for (size_t at = reference % period; at < tokens->count; at += period) {
        size_t expected = at;
        double best = count_matches(tokens, reference, at, period);
        for (size_t shift = 1; best < (double)period && shift * 2 <= period && shift <= 8;
             shift++) {
            const size_t tries[] = {expected >= shift ? expected - shift : expected,
                                    expected + shift};
            for (size_t i = 0; i < COUNT_OF(tries); i++) {
                double score = count_matches(tokens, reference, tries[i], period);
                at = score > best + 1 ? tries[i] : at;
                best = score > best + 1 ? score : best;
            }
        }
        VEC_PUSH(cuts, at);
    }
    return cuts;
}

/* The time from the token before `after` to the next of the same group. */
static int64_t gap_in_group(const token_vec *tokens, size_t after, size_t period)
{
    size_t next = after;
    while (next + 1 < tokens->count && next < after + period &&
           tokens->items[next].group != tokens->items[after - 1].group)
        next++;
    return tokens->items[next].end - tokens->items[after - 1].end;
}

/* The group with the fewest calls reduces the gradients, at the end of a step. After its last call
 * come the optimizer, the loader and the forward pass, which make its longest gap. */
static size_t place_of_step_start(const token_vec *tokens, const index_vec *cuts, size_t period,
                                  size_t group_count)
{
    size_t best = 0, fewest = SIZE_MAX, *calls = xcalloc(group_count, sizeof *calls);
    size_t reference = cuts->items[cuts->count / 2];
    int64_t longest = -1;
    int64_vec gaps = {0};
    VEC_EACH (token, *tokens)
        calls[token->group]++;
    for (size_t place = 0;
         period > 1 && place < period && reference && reference + place < tokens->count; place++) {
        size_t in_cycle =
            (calls[tokens->items[reference + place - 1].group] + cuts->count / 2) / cuts->count;
        if (in_cycle > fewest || in_cycle == 0)
            continue;
        gaps.count = 0;
        VEC_EACH (cut, *cuts)
            if (*cut + place > 0 && *cut + place < tokens->count && gaps.count < PERIOD_SAMPLE)
                VEC_PUSH(gaps, in_cycle == 1 ? tokens->items[*cut + place].gaps[0]
                                             : gap_in_group(tokens, *cut + place, period));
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

/* The place in a cycle of the token after the one that ends at that time. */
static size_t place_after(const token_vec *tokens, const index_vec *cuts, size_t period,
                          int64_t time)
{
    size_t first = VEC_PARTITION(token, *tokens, token->end < time) + 1;
    size_t begun = VEC_PARTITION(cut, *cuts, *cut <= first);
    return (first + period - cuts->items[begun ? begun - 1 : 0] % period) % period;
}

/* A `period` of 0 is yet to be found. A step ends at `anchor`, unless that is UNKNOWN. */
static int64_vec find_ends(const struct rank_summary *summary, int64_t since, size_t period,
                           int64_t anchor)
{
    int64_vec ends = {0};
    token_vec tokens = tokens_of(summary, since);
    period = period ? period : find_period(&tokens);
    index_vec cuts = period ? cut_into_cycles(&tokens, period) : (index_vec){0};
    if (cuts.count) {
        size_t place = anchor == UNKNOWN
                           ? place_of_step_start(&tokens, &cuts, period, summary->groups.count)
                           : place_after(&tokens, &cuts, period, anchor);
        size_t beyond = VEC_LAST(cuts) + period;
        VEC_PUSH(cuts, beyond);
        VEC_EACH (cut, cuts) {
            size_t first = *cut + place;
            if (first > 0 && first <= tokens.count &&
                (ends.count == 0 || tokens.items[first - 1].end > VEC_LAST(ends)))
                VEC_PUSH(ends, tokens.items[first - 1].end);
        }
        VEC_FREE(cuts);
    }
    VEC_FREE(tokens);
    if (ends.count < MIN_REPEATS)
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

/* With step marks, only what lies in a step is training; the rest is set-up and tear-down. */
bool infer_steps_is_needed(const struct alignment *alignment)
{
    const struct matching *const matchings[] = {&alignment->matching, &alignment->p2p};
    size_t all = 0, in_steps = 0, marks = 0;
    if (alignment->part)
        return !alignment->part->has_marks;
    for (size_t i = 0; i < COUNT_OF(matchings); i++) {
        all += matchings[i]->collectives.count;
        VEC_EACH (collective, matchings[i]->collectives)
            in_steps += collective->step != UNKNOWN;
    }
    VEC_EACH (summary, alignment->job->ranks)
        marks += summary->steps.count;
    return alignment->marks_are_inferred || !infer_steps_trusts_marks(marks, in_steps, all);
}

int64_t infer_set_up_end(const struct alignment *alignment)
{
    const struct matching *const matchings[] = {&alignment->matching, &alignment->p2p};
    bool has_start = job_provides(alignment->job, HAS_JOB_START);
    VEC_EACH (summary, alignment->job->ranks)
        has_start &= summary->final.earlier_progress == UNKNOWN;
    int64_vec times = {0};
    for (size_t i = 0; has_start && i < COUNT_OF(matchings); i++)
        VEC_EACH (collective, matchings[i]->collectives)
            VEC_PUSH(times, collective->calls[collective_last_member(collective)]->start);
    sort64(times.items, times.count);
    int64_t end = times.count >= MIN_COLLECTIVES_FOR_SET_UP
                      ? times.items[SET_UP_COLLECTIVES + times.count / 20 - 1]
                      : UNKNOWN;
    VEC_FREE(times);
    return end;
}

size_t infer_period(const struct rank_summary *summary)
{
    token_vec tokens = tokens_of(summary, UNKNOWN);
    size_t period = find_period(&tokens);
    VEC_FREE(tokens);
    return period;
}

void infer_steps_of_window(struct window *window, const struct alignment *alignment,
                           const struct rank_summary *summary, size_t period)
{
    int64_t anchor = window->anchor.start;
    int64_vec *ends = &window->step_ends;
    *ends = find_ends(summary, anchor == UNKNOWN ? infer_set_up_end(alignment) : UNKNOWN, period,
                      anchor);
    int64_t first = window->anchor.number - (int64_t)VEC_PARTITION(end, *ends, *end < anchor);
    VEC_KEEP(end, *ends, first + (end - ends->items) >= 1);
    window->first_step = max64(first, 1);
}

int64_vec infer_step_ends(const struct alignment *alignment)
{
    int64_vec ends = {0};
    if (alignment->part) {
        VEC_EACH (end, alignment->part->step_ends)
            VEC_PUSH(ends, *end);
        return ends;
    }
    int64_t since = infer_set_up_end(alignment);
    VEC(const struct rank_summary *) by_calls = {0};
    VEC_EACH (summary, alignment->job->ranks)
        if (alignment->clocks[summary - alignment->job->ranks.items].reference == 0)
            VEC_PUSH(by_calls, summary);
    VEC_SORT(by_calls, by_falling_calls);
    for (size_t i = 0; i < REFERENCE_RANKS && i < by_calls.count; i++) {
        int64_vec other = find_ends(by_calls.items[i], since, 0, UNKNOWN);
        bool is_finer = infer_steps_are_finer(other.count, ends.count);
        free(is_finer ? ends.items : other.items);
        ends = is_finer ? other : ends;
    }
    VEC_FREE(by_calls);
    return ends;
}
