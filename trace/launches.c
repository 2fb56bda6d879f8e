#include "trace/launches.h"

#include <math.h>

#include "base/search.h"
#include "base/sort.h"

/* Queued kernels follow each other more closely than this. */
#define QUIET (20 * MICROSECOND)
/* With fewer than one launch in so many, the rest would be guesswork. */
#define SPARSEST 8

static inline int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct kept_event *)a)->correlation,
                   ((const struct kept_event *)b)->correlation);
}

void launches_sort(struct launches *launches)
{
    VEC_SORT_INLINE(launches->calls, by_correlation);
}

ALWAYS_INLINE const struct kept_event *find_near(const struct launches *launches,
                                                 int64_t correlation, size_t *hint)
{
    size_t at = VEC_PARTITION_NEAR(call, launches->calls, hint, call->correlation < correlation);
    return at < launches->calls.count && launches->calls.items[at].correlation == correlation
               ? &launches->calls.items[at]
               : NULL;
}

const struct kept_event *launches_find(const struct launches *launches, int64_t correlation)
{
    size_t middle = launches->calls.count / 2;
    return find_near(launches, correlation, &middle);
}

void launches_count_lost(struct launches *launches, const struct stretch *stretch)
{
    const size_t samples = 4096;
    launches_sort(launches);
    /* Where nearly all are lost, the first that is left says nothing of the window. */
    int64_t first = launches->all_calls && launches->all_calls >= launches->all_device / 2
                        ? launches->first_correlation
                        : 0;
    for (size_t i = 0, hint = 0; i < launches->device.count;
         i += 1 + launches->all_device / samples) {
        const struct kept_event *entry = &launches->device.items[i];
        if (!stretch_owns(stretch, entry->start))
            continue;
        launches->lost +=
            entry->correlation > first && !find_near(launches, entry->correlation, &hint);
        launches->sampled++;
    }
}

bool launches_are_lacking(const struct launches *launches)
{
    const size_t one_in = 100;
    return launches->lost * one_in > launches->sampled;
}

void launches_add_guess(struct launches *launches, int64_t correlation, int64_t time)
{
    launches->first_correlation = min64(launches->first_correlation, correlation);
    VEC_PUSH(launches->calls,
             (struct kept_event){time, time, .correlation = correlation, .name = WAITING});
}

void launches_tie(struct launches *launches, const struct rank_summary *summary)
{
    launches_sort(launches);
    size_t hint = 0;
    VEC_EACH (entry, launches->device) {
        const struct kept_event *launch = find_near(launches, entry->correlation, &hint);
        entry->launch_plus_1 = launch ? (uint32_t)(launch - launches->calls.items) + 1 : 0;
    }
    launches->call_ends.count = 0;
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            VEC_PUSH(launches->call_ends, call->end);
    VEC_EACH (kernel, summary->unexplained)
        VEC_PUSH(launches->call_ends, kernel->end);
    sort64(launches->call_ends.items, launches->call_ends.count);
}

void launches_free(struct launches *launches)
{
    VEC_FREE(launches->calls);
    VEC_FREE(launches->device);
    VEC_FREE(launches->unlaunched_calls);
    VEC_FREE(launches->call_ends);
}

bool launches_is_prompt(const struct launches *launches, const struct rank_summary *summary,
                        int64_t start)
{
    struct interval before = {start - QUIET, start};
    if (intervals_uncovered(&summary->compute, before) < QUIET ||
        intervals_uncovered(&summary->activity.copies, before) < QUIET)
        return false;
    size_t ended = VEC_PARTITION(end, launches->call_ends, *end <= start);
    return ended == 0 || launches->call_ends.items[ended - 1] < before.start;
}

void launches_keep_before_starts(struct launches *launches, struct rank_summary *summary)
{
    VEC_EACH (entry, launches->device) {
        struct kept_event *launch =
            entry->launch_plus_1 ? &launches->calls.items[entry->launch_plus_1 - 1] : NULL;
        if (launch && launch_is_guessed(launch))
            launch->start = launch->end = min64(launch->start, entry->start - LAUNCH_LATENCY);
    }
    call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            if (call->issued > call->start && call->issued - call->start < MILLISECOND)
                call->issued = call->start - LAUNCH_LATENCY;
}

/* A moment of the host, and how far its calls had got. */
struct anchor {
    int64_t correlation, time;
};

struct filling {
    struct launches *launches;
    const struct rank_summary *summary;
    interval_set away; /* the host loads data, collects garbage or waits for the device */
    int64_t slow_pace; /* the 90th percentile of the time from one CUDA call to the next */
};

static int64_t measure_slow_pace(const kept_event_vec *calls)
{
    int64_vec paces = {0};
    for (size_t i = 1; i < calls->count; i++) {
        const struct kept_event *call = &calls->items[i];
        if (call[-1].correlation > 0 && call->correlation > call[-1].correlation)
            VEC_PUSH(paces, max64(call->start - call[-1].start, 0) /
                                (call->correlation - call[-1].correlation));
    }
    sort64(paces.items, paces.count);
    int64_t pace = paces.count ? paces.items[paces.count * 9 / 10] : 0;
    VEC_FREE(paces);
    return pace;
}

/* The host launches at an even pace from one anchor to the next, but not while it is away. What is
 * left of a long gap is one pause, and stays in one piece. */
static int64_t interpolate(const struct filling *filling, struct anchor from, struct anchor to,
                           int64_t correlation)
{
    const interval_set *away = &filling->away;
    double calls = (double)correlation - (double)from.correlation;
    double all = (double)to.correlation - (double)from.correlation;
    double free_time = (double)intervals_uncovered(away, (struct interval){from.time, to.time});
    int64_t time = from.time;
    if (calls > 0 && calls < all)
        time += (int64_t)(calls * fmin(free_time / all, (double)filling->slow_pace));
    size_t next = VEC_PARTITION(span, *away, span->end <= from.time);
    for (; next < away->count && away->items[next].start < time; next++)
        time += away->items[next].end - max64(away->items[next].start, from.time);
    return min64(time, max64(to.time, from.time));
}

static void add_launch(struct filling *filling, struct kept_event *kernel, int64_t time)
{
    launches_add_guess(filling->launches, kernel->correlation, time);
    kernel->launch_plus_1 = (uint32_t)filling->launches->calls.count;
}

/* Places `count` kernels whose launches lie between two anchors. */
static void fill_between(struct filling *filling, struct kept_event **kernels, size_t count,
                         struct anchor from, struct anchor to)
{
    const interval_set *waits = &filling->summary->activity.device_waits;
    for (size_t i = 0; i < count; i++) {
        int64_t time = min64(interpolate(filling, from, to, kernels[i]->correlation),
                             kernels[i]->start - LAUNCH_LATENCY);
        /* What runs during a wait for the device was launched before it. */
        size_t over = VEC_PARTITION(wait, *waits, wait->end <= kernels[i]->start);
        if (over < waits->count && waits->items[over].start > from.time)
            time = min64(time, waits->items[over].start - 1);
        add_launch(filling, kernels[i], min64(max64(time, from.time), kernels[i]->start));
    }
}

/* Takes the kernels, by correlation, that lie between two neighbouring launches. */
static void fill_gap(struct filling *filling, struct kept_event **kernels, size_t count,
                     struct anchor from, struct anchor to)
{
    struct interval gap = {from.time, to.time};
    if (intervals_uncovered(&filling->summary->unsampled, gap) < gap.end - gap.start)
        return;
    size_t placed = 0;
    for (size_t i = 0; i < count; i++) {
        struct anchor prompt = {kernels[i]->correlation, kernels[i]->start - LAUNCH_LATENCY};
        if (prompt.time > to.time ||
            !launches_is_prompt(filling->launches, filling->summary, kernels[i]->start))
            continue;
        fill_between(filling, kernels + placed, i - placed, from, prompt);
        add_launch(filling, kernels[i], prompt.time);
        from = prompt;
        placed = i + 1;
    }
    fill_between(filling, kernels + placed, count - placed, from, to);
}

static int by_correlation_and_start(const void *a, const void *b)
{
    const struct kept_event *left = *(struct kept_event *const *)a,
                            *right = *(struct kept_event *const *)b;
    return left->correlation != right->correlation ? COMPARE(left->correlation, right->correlation)
                                                   : COMPARE(left->start, right->start);
}

static bool lies_among_launches(const struct launches *launches, const struct kept_event *entry)
{
    return launches->calls.count && entry->correlation > launches->calls.items->correlation &&
           entry->correlation < VEC_LAST(launches->calls).correlation &&
           !launches_find(launches, entry->correlation);
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct kept_event *)a)->start, ((const struct kept_event *)b)->start);
}

static void set_issues(const struct launches *launches, call_vec *calls)
{
    const kept_event_vec *unlaunched = &launches->unlaunched_calls;
    VEC_EACH (call, *calls) {
        size_t at = VEC_PARTITION(entry, *unlaunched, entry->start < call->start);
        const struct kept_event *launch =
            at < unlaunched->count && unlaunched->items[at].start == call->start
                ? launch_of(launches, &unlaunched->items[at])
                : NULL;
        if (launch && call->issued == call->start)
            call->issued = launch->start;
    }
}

/* Correlation ids rise with each CUDA call, so they tell between which launches a lost one lay. */
void launches_fill_lost(struct launches *launches, struct rank_summary *summary)
{
    const struct activity *activity = &summary->activity;
    struct filling filling = {launches, .summary = summary};
    VEC(struct kept_event *) lost = {0};
    size_t tied = 0;
    VEC_EACH (entry, launches->device) {
        tied += entry->launch_plus_1 != 0;
        if (!entry->launch_plus_1 && entry->name != WAITING &&
            activity_kind(activity, entry->name) == TOTAL_KERNEL &&
            lies_among_launches(launches, entry))
            VEC_PUSH(lost, entry);
    }
    VEC_SORT(launches->unlaunched_calls, by_start);
    VEC_EACH (entry, launches->unlaunched_calls)
        if (lies_among_launches(launches, entry))
            VEC_PUSH(lost, entry);
    if (lost.count && lost.count < (SPARSEST - 1) * tied) {
        filling.slow_pace = measure_slow_pace(&launches->calls);
        intervals_unite(&filling.away, &activity->input);
        intervals_unite(&filling.away, &activity->garbage_collection);
        intervals_unite(&filling.away, &activity->device_waits);
        VEC_SORT(lost, by_correlation_and_start);
        for (size_t begin = 0, end = 0, next = 0; begin < lost.count; begin = end) {
            while (launches->calls.items[next].correlation < lost.items[begin]->correlation)
                next++;
            const struct kept_event *after = &launches->calls.items[next];
            while (end < lost.count && lost.items[end]->correlation < after->correlation)
                end++;
            fill_gap(&filling, lost.items + begin, end - begin,
                     (struct anchor){after[-1].correlation, after[-1].start},
                     (struct anchor){after->correlation, after->start});
        }
        set_issues(launches, &summary->calls);
        set_issues(launches, &summary->p2p);
    }
    VEC_FREE(filling.away);
    VEC_FREE(lost);
}
