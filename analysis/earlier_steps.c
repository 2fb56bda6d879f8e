#include "analysis/earlier_steps.h"

#include <math.h>

#include "analysis/analysis.h"
#include "analysis/steps/thresholds.h"
#include "base/select.h"
#include "base/stats.h"

/* Days apart, a healthy job's pace differs by several percent. */
#define LEAST_SLOWDOWN 0.1
#define FEWEST_SLOW_STEPS 30
/* The usual pace is one that the job kept up for this part of the run. */
#define USUAL_PART 8
#define MOST_OF_A_KIND 3
/* A rank is named if the others waited for this much more of the lost time than it did. */
#define NEARLY_ALL 0.7

/* Times are microseconds, as in the histories. */
struct search {
    struct earlier_steps *earlier;
    const struct job *job;
    const struct rank_result *present; /* by rank index */
    int level;
    period_vec periods; /* the reference rank's */
    size_t first;       /* the first after the start-up */
    size_t detailed;    /* the first that starts within the detail */
    double *paces, usual, noise;
};

static int64_t in_ns(double microseconds)
{
    return (int64_t)fmin(microseconds * MICROSECOND, (double)MAX_TIME);
}

static bool is_comparable(const struct search *search, const struct history *history)
{
    return history->periods.count && history->of_steps == search->earlier->of_steps;
}

/* The index of the reference's period that holds another rank's, or SIZE_MAX. */
static size_t index_of(const struct search *search, const struct period *period)
{
    int64_t key = period_key(period, search->level);
    size_t at = VEC_PARTITION(own, search->periods, period_key(own, search->level) < key);
    return at < search->periods.count &&
                   period_key(&search->periods.items[at], search->level) == key
               ? at
               : SIZE_MAX;
}

/* One stall is no slowdown, so the longest step is left out. */
static struct period without_longest(struct period period)
{
    if (period.count < 2 || period.longest == 0)
        return period;
    period.count--;
    period.length -= period.longest;
    period.paused = max64(period.paused - period.longest_paused, 0);
    period.in_calls = max64(period.in_calls - max64(period.longest_in_calls, 0), 0);
    period.untimed = max64(period.untimed - (period.longest_in_calls < 0 ? period.longest : 0), 0);
    return period;
}

/* A checkpoint on any rank holds up all. */
static void measure_paces(struct search *search)
{
    size_t count = search->periods.count;
    double *paused = xcalloc(count, sizeof *paused);
    VEC_EACH (summary, search->job->ranks) {
        VEC_EACH (period, summary->history.periods) {
            size_t at =
                is_comparable(search, &summary->history) ? index_of(search, period) : SIZE_MAX;
            struct period rest = without_longest(*period);
            if (at != SIZE_MAX && rest.length)
                paused[at] = fmax(paused[at], (double)rest.paused / (double)rest.length);
        }
    }
    search->paces = xcalloc(count, sizeof *search->paces);
    for (size_t i = 0; i < count; i++) {
        struct period rest = without_longest(search->periods.items[i]);
        /* Where little else is left, the rest says nothing of the pace. */
        double share = paused[i] < NEARLY_ALWAYS ? 1 - paused[i] : NAN;
        search->paces[i] = share * (double)rest.length / (double)rest.count;
        if (!(search->paces[i] > 0))
            search->paces[i] =
                i > search->first ? search->paces[i - 1] : (double)rest.length / (double)rest.count;
    }
    free(paused);
}

/* 0 if the detail has no steps to compare. */
static double present_pace(const struct search *search)
{
    double_vec lengths = {0};
    const struct earlier_steps *earlier = search->earlier;
    for (size_t i = 0; earlier->of_steps && i < search->job->ranks.count; i++)
        if (search->present[i].step_time != UNKNOWN &&
            earlier->last_step - earlier->first_detailed_step >= FEWEST_SLOW_STEPS)
            VEC_PUSH(lengths, (double)search->present[i].step_time / MICROSECOND);
    double pace = stats_median(lengths.items, lengths.count);
    VEC_FREE(lengths);
    return pace;
}

static void find_usual(struct search *search)
{
    const double *paces = search->paces + search->first;
    size_t count = search->periods.count - search->first;
    size_t width = (size_t)max64((int64_t)count / USUAL_PART, MIN_REPEATS);
    double *scratch = xcalloc(count + width, sizeof *scratch), now = present_pace(search);
    search->usual = INFINITY;
    for (size_t i = 0; i + width <= count; i++)
        search->usual = fmin(
            search->usual, stats_median(memcpy(scratch, paces + i, width * sizeof *paces), width));
    if (now > 0 && count >= width)
        search->usual = fmin(search->usual, now);
    size_t changes = 0;
    for (size_t i = 1; i < count; i++)
        if (paces[i] > 0 && paces[i - 1] > 0)
            scratch[changes++] = log(paces[i] / paces[i - 1]);
    search->noise = stats_robust_sigma(scratch, changes) / M_SQRT2;
    free(scratch);
}

static bool is_slow(const struct search *search, size_t index)
{
    return index < search->periods.count &&
           search->paces[index] > search->usual * (1 + fmax(LEAST_SLOWDOWN, 2 * search->noise));
}

/* A rank's time in a step, where the job's took `pace`. Each is NAN if it is not known. */
struct step_load {
    double in_calls, input, gc;
};

/* The periods from `first` to `last`, without a worse time among them that is told apart. */
struct stretch {
    size_t first, last;
    size_t worse_first, worse_count;
};

static bool stretch_has(const struct stretch *stretch, size_t index)
{
    return index >= stretch->first && index <= stretch->last &&
           (index < stretch->worse_first || index >= stretch->worse_first + stretch->worse_count);
}

/* With no stretch, over the periods that are not slow. */
static struct step_load load_of(const struct search *search, const struct history *history,
                                const struct stretch *stretch, double pace)
{
    double length = 0, timed = 0;
    struct step_load load = {0};
    VEC_EACH (period, history->periods) {
        size_t at = is_comparable(search, history) ? index_of(search, period) : SIZE_MAX;
        if (at == SIZE_MAX || at < search->first ||
            (stretch ? !stretch_has(stretch, at) : is_slow(search, at)))
            continue;
        struct period rest = without_longest(*period);
        double kept = period->length ? (double)rest.length / (double)period->length : 0;
        length += (double)rest.length;
        timed += (double)max64(rest.length - rest.untimed, 0);
        load.in_calls += (double)rest.in_calls;
        load.input += kept * (double)rest.input;
        load.gc += kept * (double)rest.gc;
    }
    return (struct step_load){timed > 0 ? pace * load.in_calls / timed : NAN,
                              length > 0 ? pace * load.input / length : NAN,
                              length > 0 ? pace * load.gc / length : NAN};
}

/* If the job was slow throughout the summary, only the detail shows what is usual. */
static struct step_load usual_load(const struct search *search, size_t rank_index)
{
    const struct history *history = &search->job->ranks.items[rank_index].history;
    struct step_load load = load_of(search, history, NULL, search->usual);
    const struct breakdown *step = &search->present[rank_index].usual_step;
    int64_t in_calls = step->parts[PART_WAIT] + step->parts[PART_TRANSFER];
    if (isnan(load.input))
        load.in_calls = breakdown_length(step) ? (double)in_calls / MICROSECOND : NAN;
    return load;
}

/* `waited` is by rank index: how much longer it was in calls. The time that the job lost and that a
 * rank did not wait, it spent on something of its own. Returns whether all ranks waited. */
static bool blame(const struct search *search, struct earlier_event *event, const double *waited,
                  double lost)
{
    size_t count = search->job->ranks.count, waiting = 0;
    double_vec known = {0};
    for (size_t i = 0; i < count; i++)
        if (!isnan(waited[i]))
            VEC_PUSH(known, waited[i]);
    double usual = known.count ? select_double(known.items, known.count, known.count / 2) : NAN;
    for (size_t i = 0; i < count; i++) {
        waiting += waited[i] >= EXPLAINING_SHARE * lost;
        if (usual - waited[i] >= NEARLY_ALL * lost)
            VEC_PUSH(event->ranks, search->job->ranks.items[i].rank);
    }
    VEC_FREE(known);
    return waiting == (size_t)search->job->world_size;
}

static void explain_slowdown(const struct search *search, struct earlier_event *event,
                             const struct stretch *stretch, double pace)
{
    size_t count = search->job->ranks.count;
    double *waited = xcalloc(count, sizeof *waited), rise = pace - search->usual;
    double input = 0, gc = 0;
    bool knows_usual = true; /* the detail has only the exposed part of the time in calls */
    for (size_t i = 0; i < count; i++) {
        struct step_load usual = usual_load(search, i),
                         then =
                             load_of(search, &search->job->ranks.items[i].history, stretch, pace);
        waited[i] = then.in_calls - usual.in_calls;
        knows_usual &= !isnan(usual.input);
        input = fmax(input, then.input - usual.input);
        gc = fmax(gc, then.gc - usual.gc);
    }
    bool all_waited = blame(search, event, waited, rise) && knows_usual;
    event->cause = fmax(input, gc) >= EXPLAINING_SHARE * rise
                       ? input > gc ? EARLIER_INPUT : EARLIER_GC
                   : all_waited ? EARLIER_CALLS
                                : EARLIER_UNEXPLAINED;
    free(waited);
}

static int64_t step_or_unknown(const struct search *search, int64_t position)
{
    return search->earlier->of_steps ? position : UNKNOWN;
}

/* Returns whether it is an event. */
static bool consider_slowdown(struct search *search, struct stretch stretch)
{
    size_t first = stretch.first, last = stretch.last, periods = 0;
    const struct period *from = &search->periods.items[first], *to = &search->periods.items[last];
    double steps = 0, time = 0;
    for (size_t i = first; i <= last; i++) {
        if (!stretch_has(&stretch, i))
            continue;
        periods++;
        steps += (double)search->periods.items[i].count;
        time += (double)search->periods.items[i].count * search->paces[i];
    }
    double pace = time / steps, lost = time - steps * search->usual;
    /* The usual pace is the lowest of many, and so lies some two deviations below the mean. */
    double chance = search->noise * (2 + BURST_SIGMAS / sqrt((double)periods));
    if (steps < FEWEST_SLOW_STEPS || in_ns(lost) < SHORTEST_STALL ||
        pace < search->usual * (1 + fmax(LEAST_SLOWDOWN, chance)))
        return false;
    double now = present_pace(search);
    struct earlier_event event = {
        EARLIER_SLOWDOWN, .first_step = step_or_unknown(search, from->position),
        .last_step = step_or_unknown(search, to->position + to->count - 1),
        .start = from->start * MICROSECOND, .end = to->end * MICROSECOND, .step = in_ns(pace),
        .lost = in_ns(lost),
        /* The last period may hold only a few steps. */
        .lasts = last + 2 >= search->periods.count &&
                 (now == 0 || now > search->usual * (1 + LEAST_SLOWDOWN))};
    explain_slowdown(search, &event, &stretch, pace);
    VEC_PUSH(search->earlier->events, event);
    return true;
}

/* A long, mild slowdown must not hide a far worse time within it, nor take on its cause. Returns
 * what is left of it. */
static struct stretch consider_worst_part(struct search *search, size_t first, size_t last)
{
    size_t from = first, to = last;
    double best = 0, inside = 0, all = 0;
    for (size_t start = first; start <= last; start++) {
        double excess = 0;
        for (size_t end = start; end <= last; end++) {
            excess += search->paces[end] - search->usual;
            if (excess / sqrt((double)(end - start + 1)) > best) {
                best = excess / sqrt((double)(end - start + 1));
                inside = excess;
                from = start;
                to = end;
            }
        }
        all = start == first ? excess : all;
    }
    size_t length = to - from + 1, rest = last - first + 1 - length;
    if (rest < MIN_REPEATS || from >= search->detailed ||
        inside / (double)length <= LONE_PAUSE_FACTOR * (all - inside) / (double)rest ||
        !consider_slowdown(search, (struct stretch){from, .last = to}))
        return (struct stretch){first, .last = last};
    return (struct stretch){from == first ? to + 1 : first, to == last ? from - 1 : last, from,
                            length};
}

/* One that began within the detail is left to the detectors. */
static void find_slowdowns(struct search *search)
{
    for (size_t first = search->first; first < search->detailed; first++) {
        if (!is_slow(search, first))
            continue;
        size_t last = first;
        while (is_slow(search, last + 1) || is_slow(search, last + 2))
            last++;
        consider_slowdown(search, consider_worst_part(search, first, last));
        first = last;
    }
}

static void explain_stall(const struct search *search, struct earlier_event *event, size_t index)
{
    const struct period *stall = &search->periods.items[index];
    double *waited = xcalloc(search->job->ranks.count, sizeof *waited);
    double lost = (double)stall->longest - search->usual;
    VEC_EACH (summary, search->job->ranks) {
        size_t rank_index = (size_t)(summary - search->job->ranks.items);
        waited[rank_index] = NAN;
        VEC_EACH (own, summary->history.periods) {
            /* It must be the same stall, which may fall into a neighbouring step. */
            if (!is_comparable(search, &summary->history) ||
                abs64(own->longest_position - stall->longest_position) > 1 ||
                fabs((double)(own->longest - stall->longest)) > RULED_OUT_SHARE * lost)
                continue;
            waited[rank_index] = own->longest_in_calls < 0 ? NAN : (double)own->longest_in_calls;
            if ((double)own->longest_paused >= EXPLAINING_SHARE * lost)
                event->cause = EARLIER_PAUSE;
        }
    }
    if (blame(search, event, waited, lost) && event->cause == EARLIER_UNEXPLAINED)
        event->cause = EARLIER_CALLS;
    free(waited);
}

static double usual_longest(const struct search *search)
{
    double_vec lengths = {0};
    VEC_EACH (period, search->periods)
        VEC_PUSH(lengths, (double)period->longest);
    double median = stats_lower_median(lengths.items, lengths.count);
    VEC_FREE(lengths);
    return median;
}

/* Without steps, a long time between two calls may be the usual work of one. */
static void find_stalls(struct search *search)
{
    const struct earlier_steps *earlier = search->earlier;
    double least = earlier->of_steps ? 0 : LONE_PAUSE_FACTOR * usual_longest(search);
    for (size_t i = search->first; i < search->detailed; i++) {
        const struct period *period = &search->periods.items[i];
        double longest = (double)period->longest;
        int64_t before = period->longest_position - period->position;
        int64_t end =
            earlier->of_steps
                ? period->start + period->longest +
                      (int64_t)fmin((double)before * search->paces[i], (double)period->length)
                : min64(period->longest_position, MOST_IN_PERIOD / HISTORY_TICK_US) *
                      HISTORY_TICK_US;
        end = min64(end, period->end);
        bool has_detail = earlier->of_steps
                              ? period->longest_position >= earlier->first_detailed_step
                              : end * MICROSECOND > earlier->detail_start;
        double pace = period->count > 1 ? fmax(search->paces[i], search->usual) : search->usual;
        if (has_detail || longest < fmax(least, STALL_STEPS * pace) ||
            in_ns(longest - pace) < SHORTEST_STALL)
            continue;
        int64_t step = step_or_unknown(search, period->longest_position);
        struct earlier_event event = {EARLIER_STALL,
                                      .first_step = step,
                                      .last_step = step,
                                      .start = max64(end - period->longest, 0) * MICROSECOND,
                                      .end = end * MICROSECOND,
                                      .step = in_ns(longest),
                                      .lost = in_ns(longest - pace)};
        explain_stall(search, &event, i);
        VEC_PUSH(search->earlier->events, event);
    }
}

static int by_weight(const void *a, const void *b)
{
    const struct earlier_event *left = a, *right = b;
    return left->lasts != right->lasts ? COMPARE(right->lasts, left->lasts)
                                       : COMPARE(right->lost, left->lost);
}

/* The last that is kept of a kind counts the rest. */
static void keep_worst(struct earlier_steps *earlier)
{
    size_t kept = 0, of_kind[2] = {0}, last[2] = {0};
    VEC_SORT(earlier->events, by_weight);
    VEC_EACH (event, earlier->events) {
        if (of_kind[event->kind]++ < MOST_OF_A_KIND) {
            last[event->kind] = kept;
            earlier->events.items[kept++] = *event;
        } else {
            earlier->events.items[last[event->kind]].others++;
            VEC_FREE(event->ranks);
        }
    }
    earlier->events.count = kept;
}

static void list_periods(const struct search *search)
{
    VEC_EACH (period, search->periods) {
        double count = (double)period->count, timed = (double)(period->length - period->untimed);
        double length = (double)period->length / count;
        VEC_PUSH(
            search->earlier->periods,
            (struct earlier_period){
                step_or_unknown(search, period->position),
                period->count,
                period->start * MICROSECOND,
                {in_ns(length),
                 timed > 0 ? in_ns(length * (double)period->in_calls / timed) : UNKNOWN,
                 in_ns((double)period->input / count), in_ns((double)period->gc / count),
                 in_ns((double)period->paused / count)},
                period->longest ? period->longest * MICROSECOND : UNKNOWN,
                period->longest ? step_or_unknown(search, period->longest_position) : UNKNOWN});
    }
}

/* Returns the history that reaches furthest, or NULL if no rank lacks its start. */
static const struct history *find_extent(struct search *search)
{
    struct earlier_steps *earlier = search->earlier;
    const struct history *reference = NULL;
    VEC_EACH (summary, search->job->ranks) {
        const struct history *own = &summary->history;
        if (own->periods.count &&
            (!reference || own->of_steps > reference->of_steps ||
             (own->of_steps == reference->of_steps &&
              VEC_LAST(own->periods).position > VEC_LAST(reference->periods).position)))
            reference = own;
        earlier->detail_start = max64(earlier->detail_start, own->detail_start * MICROSECOND);
        earlier->first_detailed_step =
            max64(earlier->first_detailed_step, own->first_detailed_step);
        earlier->last_step = max64(earlier->last_step, own->last_step);
    }
    if (!reference || !earlier->detail_start)
        return NULL;
    earlier->of_steps = reference->of_steps;
    earlier->start = reference->periods.items->start * MICROSECOND;
    earlier->end = VEC_LAST(reference->periods).end * MICROSECOND;
    if (!earlier->of_steps)
        earlier->first_detailed_step = earlier->last_step = UNKNOWN;
    VEC_EACH (summary, search->job->ranks)
        if (is_comparable(search, &summary->history))
            search->level = (int)max64(search->level, summary->history.level);
    return reference;
}

struct earlier_steps earlier_steps_find(const struct analysis *analysis)
{
    struct earlier_steps earlier = {0};
    struct search search = {&earlier, analysis->job, .present = analysis->ranks.items};
    const struct history *reference = find_extent(&search);
    if (!reference || analysis->steps.given)
        return (struct earlier_steps){0};
    VEC_EACH (period, reference->periods)
        periods_add(&search.periods, period, search.level);
    search.first = !earlier.of_steps || reference->periods.items->position == 0;
    while (search.detailed < search.periods.count &&
           (earlier.of_steps
                ? search.periods.items[search.detailed].position < earlier.first_detailed_step
                : search.periods.items[search.detailed].start * MICROSECOND < earlier.detail_start))
        search.detailed++;
    measure_paces(&search);
    find_usual(&search);
    bool has_usual = isfinite(search.usual) && search.usual > 0;
    earlier.usual_step = has_usual ? max64(in_ns(search.usual), 1) : UNKNOWN;
    if (has_usual) {
        find_slowdowns(&search);
        find_stalls(&search);
        keep_worst(&earlier);
    }
    list_periods(&search);
    free(search.paces);
    VEC_FREE(search.periods);
    return earlier;
}

void earlier_steps_free(struct earlier_steps *earlier)
{
    VEC_EACH (event, earlier->events)
        VEC_FREE(event->ranks);
    VEC_FREE(earlier->events);
    VEC_FREE(earlier->periods);
}
