#include "merger/survey.h"

#include "base/tasks/parallel.h"
#include "merger/infer_steps.h"
#include "merger/p2p.h"

/* A window has at least a quarter of what makes a run long. */
#define WINDOWS_IN_SHORTEST_RUN 4
#define MARGIN_STEPS 3
#define MARGIN_CALLS 64
/* A margin is also this part of a window, as hosts can be many short steps apart. */
#define MARGINS_IN_WINDOW 32
/* So that each window holds two of the stretches in which light detail records all. */
#define SAMPLING_CYCLES 2.5
/* The bytes that a rank's step takes in the analysis, as against a byte of series. */
#define STEP_COST 256
/* The clocks are fitted to runs of this many consecutive calls. */
#define CALLS_IN_A_ROW 32

struct sampling {
    struct job *job;
    int64_t one_in;
};

/* All members must keep the same calls, so only numbers that they share can choose. */
static bool is_sampled(const void *context, enum series_kind kind, const void *item)
{
    const struct sampling *sampling = context;
    const struct call *call = item;
    if (call->sequence != UNKNOWN && (kind == SERIES_CALLS || call->flags & CALL_NAMES_PEER))
        return call->sequence / CALLS_IN_A_ROW % sampling->one_in == 0;
    return call->step == UNKNOWN || !job_provides(sampling->job, HAS_EXACT_SEQUENCE) ||
           call->step % sampling->one_in == 0;
}

static void load_sample(void *context, size_t rank_index)
{
    struct sampling *sampling = context;
    job_load_series(sampling->job, rank_index,
                    &(struct series_query){SERIES_OF_CALLS, ALL_TIME, is_sampled, sampling});
}

static size_t count_of(const struct job *job, size_t rank_index, enum series_kind kind)
{
    return series_store_count(job->store, &job->ranks.items[rank_index], kind);
}

static size_t count_all(const struct job *job, enum series_kind kind)
{
    size_t count = 0;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        count += count_of(job, rank_index, kind);
    return count;
}

static void look_at_matches(struct survey *survey, const struct job *job,
                            const struct matching *matchings)
{
    size_t all = 0, in_marks = 0;
    for (const struct matching *matching = matchings; matching < matchings + 2; matching++) {
        all += matching->collectives.count;
        VEC_EACH (collective, matching->collectives)
            in_marks += collective->step != UNKNOWN;
    }
    survey->has_matches = all > 0;
    survey->has_marks = infer_steps_trusts_marks(count_all(job, SERIES_STEPS), in_marks, all);
}

static struct rank_clock *fit_clocks(struct survey *survey, struct job *job)
{
    size_t size = (count_all(job, SERIES_CALLS) + count_all(job, SERIES_P2P)) * sizeof(struct call);
    /* With many ranks, each must still have enough. */
    size_t most =
        (size_t)max64((int64_t)series_window_size() / 2,
                      (int64_t)(job->ranks.count * 8 * CALLS_IN_A_ROW * sizeof(struct call)));
    struct sampling sampling = {job, (int64_t)(size / (most + 1)) + 1};
    parallel_for(job->threads, job->ranks.count, load_sample, &sampling);
    struct matching matchings[2];
    matching_find(&matchings[0], job, UNKNOWN);
    p2p_find(&matchings[1], job, NULL);
    look_at_matches(survey, job, matchings);
    struct rank_clock *clocks = clocks_fit(job, &matchings[0], &matchings[1]);
    matching_free(&matchings[0]);
    matching_free(&matchings[1]);
    VEC_EACH (summary, job->ranks)
        series_free(summary);
    return clocks;
}

/* A few collectives among many messages only set the job up, or report on it. */
static enum series_kind kind_of_calls(const struct job *job, size_t rank_index)
{
    return count_of(job, rank_index, SERIES_CALLS) >
                   count_of(job, rank_index, SERIES_P2P) / LONG_RUN_CALLS + MIN_IN_MARKS
               ? SERIES_CALLS
               : SERIES_P2P;
}

static size_t period_of(struct job *job, size_t rank_index, enum series_kind kind)
{
    struct rank_summary *summary = &job->ranks.items[rank_index];
    size_t count = count_of(job, rank_index, kind);
    size_t first = count > PERIOD_SAMPLE ? (count - PERIOD_SAMPLE) / 2 : 0;
    struct interval span = {
        series_store_start_of(job->store, summary, kind, first),
        series_store_start_of(job->store, summary, kind, first + PERIOD_SAMPLE)};
    job_load_series(job, rank_index,
                    &(struct series_query){1U << kind | 1U << SERIES_COMPUTE | 1U << SERIES_WORK,
                                           .span = span});
    size_t period = infer_period(summary);
    series_free(summary);
    return period;
}

struct counted_rank {
    size_t rank_index, items;
    enum series_kind kind;
};

static int by_falling_items(const void *a, const void *b)
{
    return COMPARE(((const struct counted_rank *)b)->items,
                   ((const struct counted_rank *)a)->items);
}

static void choose_series(struct survey *survey, struct job *job)
{
    VEC(struct counted_rank) ranks = {0};
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++) {
        enum series_kind kind = survey->has_marks ? SERIES_STEPS : kind_of_calls(job, rank_index);
        VEC_PUSH(ranks, (struct counted_rank){rank_index, count_of(job, rank_index, kind), kind});
    }
    VEC_SORT(ranks, by_falling_items);
    size_t most_steps = 0;
    for (size_t i = 0; i < ranks.count && i < REFERENCE_RANKS; i++) {
        const struct counted_rank *rank = &ranks.items[i];
        size_t period = survey->has_marks ? 0 : period_of(job, rank->rank_index, rank->kind);
        size_t steps = period ? rank->items / period : 0;
        if (i > 0 && !infer_steps_are_finer(steps, most_steps))
            continue;
        most_steps = steps;
        survey->rank_index = rank->rank_index;
        survey->kind = rank->kind;
        survey->items = rank->items;
        survey->period = period;
    }
    VEC_FREE(ranks);
}

/* A stretch can be in many pieces, which loading joins. */
static size_t count_unsampled(const struct job *job, size_t rank_index)
{
    struct rank_summary loaded = {0};
    series_store_load(job->store, &job->ranks.items[rank_index],
                      &(struct series_query){1U << SERIES_UNSAMPLED, .span = ALL_TIME}, &loaded);
    size_t count = loaded.unsampled.count;
    series_free(&loaded);
    return count;
}

static void size_windows(struct survey *survey, const struct job *job)
{
    double items = (double)survey->items, step = (double)(survey->has_marks ? 1 : survey->period);
    double least = step > 0 ? step * LONG_RUN_STEPS / WINDOWS_IN_SHORTEST_RUN
                            : (double)LONG_RUN_CALLS / WINDOWS_IN_SHORTEST_RUN;
    double cycles = (double)count_unsampled(job, survey->rank_index);
    least = cycles > 0 && SAMPLING_CYCLES * items / cycles > least
                ? SAMPLING_CYCLES * items / cycles
                : least;
    double size = (double)series_store_size(job->store) +
                  (step > 0 ? items / step * (double)job->ranks.count * STEP_COST : 0);
    survey->least_in_window = (size_t)least;
    survey->in_window =
        (size_t)max64((int64_t)least, (int64_t)(items * (double)series_window_size() / (size + 1)));
    survey->in_margin = (size_t)max64(step > 0 ? (int64_t)step * MARGIN_STEPS : MARGIN_CALLS,
                                      (int64_t)survey->in_window / MARGINS_IN_WINDOW);
}

struct rank_clock *survey_run(struct survey *survey, struct job *job)
{
    size_t warnings = job->warnings.count;
    *survey = (struct survey){0};
    struct rank_clock *clocks = fit_clocks(survey, job);
    choose_series(survey, job);
    size_windows(survey, job);
    bool is_long = survey->items >= WINDOWS_IN_SHORTEST_RUN * survey->least_in_window;
    for (size_t rank_index = 0; rank_index < job->ranks.count; rank_index++)
        is_long &= clocks[rank_index].reference == 0;
    if (is_long)
        return clocks;
    clocks_free(clocks, job->ranks.count);
    string_vec_cut(&job->warnings, warnings);
    return NULL;
}
