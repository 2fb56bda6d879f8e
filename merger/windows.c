#include "merger/windows.h"

#include "base/tasks/parallel.h"
#include "merger/infer_steps.h"
#include "merger/p2p.h"
#include "merger/step_choice.h"
#include "trace/group_index.h"

/* A hang is compared with the job's earlier waits that are at least this long. */
#define LONG_WAIT SECOND
/* CUDA lets a host run ahead by about 1,000 launches on a stream, each of which may be a step. */
#define LAUNCH_QUEUE 2048

/* Times in the run. */

static struct interval local_span(const struct windows *windows, size_t rank_index,
                                  struct interval span)
{
    const clock_map *map = &windows->run.clocks[rank_index].map;
    return (struct interval){span.start == INT64_MIN ? INT64_MIN : clock_to_local(map, span.start),
                             span.end == INT64_MAX ? INT64_MAX : clock_to_local(map, span.end)};
}

/* Of an item of the survey's series. The first and the one after the last are unbounded. */
static int64_t time_of(const struct windows *windows, int64_t item)
{
    const struct survey *survey = &windows->survey;
    if (item <= 0 || item >= (int64_t)survey->items)
        return item <= 0 ? INT64_MIN : INT64_MAX;
    const struct job *job = windows->job;
    return clock_to_common(&windows->run.clocks[survey->rank_index].map,
                           series_store_start_of(job->store, &job->ranks.items[survey->rank_index],
                                                 survey->kind, (size_t)item));
}

/* The last that starts by then. */
static int64_t item_at(const struct windows *windows, int64_t time)
{
    int64_t low = 0;
    for (int64_t high = (int64_t)windows->survey.items; high - low > 1;) {
        int64_t middle = low + (high - low) / 2;
        *(time_of(windows, middle) <= time ? &low : &high) = middle;
    }
    return low;
}

struct under_way {
    struct interval on_host; /* calls */
    struct interval queued;  /* steps, and work for a GPU */
};

static void include(struct interval *all, const clock_map *map, enum series_kind kind,
                    const void *item)
{
    struct interval reach = series_item_reach(&all_series[kind], item);
    *all = interval_hull(*all, (struct interval){clock_to_common(map, reach.start),
                                                 clock_to_common(map, reach.end)});
}

static void add_under_way(struct under_way *all, const struct windows *windows, size_t rank_index,
                          struct series_query query)
{
    const struct rank_summary *summary = &windows->job->ranks.items[rank_index];
    const clock_map *map = &windows->run.clocks[rank_index].map;
    struct rank_summary found = {0};
    query.span = local_span(windows, rank_index, query.span);
    series_store_load(windows->job->store, summary, &query, &found);
    VEC_EACH (step, found.steps)
        include(&all->queued, map, SERIES_STEPS, step);
    VEC_EACH (work, found.activity.work)
        include(&all->queued, map, SERIES_WORK, work);
    const call_vec *const lists[] = {&found.calls, &found.p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            include(summary->groups.items[call->group].on_device ? &all->queued : &all->on_host,
                    map, SERIES_CALLS, call);
    series_free(&found);
}

/* Widens a time near that item to all of those series that has been issued by then and is not over.
 * A call can last as long as the run, so there are limits. */
static struct interval reach_of(const struct windows *windows, unsigned kinds, int64_t time,
                                int64_t item)
{
    struct interval moment = {time, time};
    struct under_way all = {moment, moment};
    if (time == INT64_MIN || time == INT64_MAX)
        return moment;
    for (size_t rank_index = 0; rank_index < windows->job->ranks.count; rank_index++)
        add_under_way(&all, windows, rank_index, (struct series_query){kinds, .span = moment});
    int64_t on_host = (int64_t)windows->survey.least_in_window, queued = on_host + LAUNCH_QUEUE;
    return (struct interval){min64(max64(all.on_host.start, time_of(windows, item - on_host)),
                                   max64(all.queued.start, time_of(windows, item - queued))),
                             max64(min64(all.on_host.end, time_of(windows, item + on_host)),
                                   min64(all.queued.end, time_of(windows, item + queued)))};
}

/* A step that some rank has begun is needed whole, up to where its GPU is done with it. */
static struct interval with_margins(const struct windows *windows, int64_t first, int64_t end)
{
    const unsigned issued = SERIES_OF_CALLS | 1U << SERIES_WORK;
    first -= (int64_t)windows->survey.in_margin;
    end += (int64_t)windows->survey.in_margin;
    int64_t until = time_of(windows, end);
    if (windows->survey.has_marks)
        until = reach_of(windows, 1U << SERIES_STEPS, until, end).end;
    return (struct interval){reach_of(windows, issued, time_of(windows, first), first).start,
                             reach_of(windows, issued, until, end).end};
}

/* What lies outside `span` is left out by --steps or --last, so the outer windows own all of it. */
static void plan(struct windows *windows, struct interval span, struct step anchor)
{
    const struct survey *survey = &windows->survey;
    int64_t first = item_at(windows, span.start), items = item_at(windows, span.end) + 1 - first;
    int64_t count = max64(min64((items - 1) / (int64_t)survey->in_window + 1,
                                items / (int64_t)survey->least_in_window),
                          1);
    windows->list.count = 0;
    for (int64_t i = 0, start = INT64_MIN; i < count; i++) {
        int64_t end = first + items * (i + 1) / count;
        struct interval own = {start,
                               i + 1 < count ? max64(time_of(windows, end), start) : INT64_MAX};
        VEC_PUSH(windows->list,
                 (struct window){own, with_margins(windows, first + items * i / count, end),
                                 survey->has_marks, survey->period > 0, survey->has_matches,
                                 .anchor = anchor});
        start = own.end;
    }
}

/* Loading. */

struct loading {
    struct windows *windows;
    struct series_query query; /* its span is on the common clock */
};

static void load_rank(void *context, size_t rank_index)
{
    const struct loading *loading = context;
    struct windows *windows = loading->windows;
    struct series_query query = loading->query;
    query.span = local_span(windows, rank_index, query.span);
    job_load_series(windows->job, rank_index, &query);
    alignment_move_series(&windows->run, rank_index, &windows->job->ranks.items[rank_index]);
}

static void load(struct windows *windows, unsigned kinds, struct interval span)
{
    struct job *job = windows->job;
    parallel_for(job->threads, job->ranks.count, load_rank,
                 &(struct loading){windows, {kinds, .span = span}});
    VEC_EACH (summary, job->ranks)
        summary->final.earlier_progress =
            max64(windows->earlier_progress[summary - job->ranks.items], span.start);
}

/* Each summary becomes a copy that shares all but its series and its list of groups. */
static void set_aside(struct windows *windows)
{
    struct job *job = windows->job;
    size_t size = job->ranks.count * sizeof *job->ranks.items;
    windows->set_aside = memcpy(xmalloc(size), job->ranks.items, size);
    windows->provides = job->provides;
    windows->warnings_before = job->warnings.count;
    VEC_EACH (summary, job->ranks) {
        const struct rank_summary *original = &windows->set_aside[summary - job->ranks.items];
        series_forget(summary);
        memset(&summary->groups, 0, sizeof summary->groups);
        VEC_EACH (group, original->groups)
            VEC_PUSH(summary->groups, *group);
    }
}

static void put_back(struct windows *windows)
{
    struct job *job = windows->job;
    VEC_EACH (summary, job->ranks) {
        const struct rank_summary *original = &windows->set_aside[summary - job->ranks.items];
        series_free(summary);
        for (size_t added = original->groups.count; added < summary->groups.count; added++)
            group_free(&summary->groups.items[added]);
        VEC_FREE(summary->groups);
        *summary = *original;
    }
    job->provides = windows->provides;
    free(windows->set_aside);
}

static void apply_options(const struct windows *windows, struct alignment *alignment)
{
    if (!windows->is_literal)
        alignment_add_unrecorded_waits(alignment);
    if (windows->job->last)
        alignment_keep_last(alignment);
}

static void infer_steps(struct windows *windows, struct window *window)
{
    const struct survey *survey = &windows->survey;
    struct rank_summary only_one_kind = windows->job->ranks.items[survey->rank_index];
    (survey->kind == SERIES_CALLS ? &only_one_kind.p2p : &only_one_kind.calls)->count = 0;
    infer_steps_of_window(window, &windows->loaded, &only_one_kind, survey->period);
    if (window == &VEC_LAST(windows->list))
        return;
    const int64_vec *ends = &window->step_ends;
    size_t begun = VEC_PARTITION(end, *ends, *end < window->own.end);
    window[1].anchor = ends->count ? (struct step){window->first_step + (int64_t)begun,
                                                   .start = begun < ends->count ? ends->items[begun]
                                                                                : window->own.end}
                                   : window->anchor;
}

const struct alignment *windows_load(struct windows *windows, size_t index)
{
    if (!windows_are_of_long_run(windows))
        return &windows->run;
    struct window *window = &windows->list.items[index];
    set_aside(windows);
    load(windows, EVERY_SERIES, window->loaded);
    /* Equal counts of sends and receives between two arbitrary moments prove nothing. */
    if (!window->has_marks)
        windows->job->provides &= ~HAS_EXACT_P2P_ORDER;
    alignment_of_window(&windows->loaded, &windows->run, window);
    apply_options(windows, &windows->loaded);
    if (window->has_period)
        infer_steps(windows, window);
    if (windows->steps.given)
        step_choice_mark(&windows->loaded);
    return &windows->loaded;
}

void windows_load_spans(struct windows *windows, const interval_set *spans)
{
    struct job *job = windows->job;
    struct rank_summary *gathered = xcalloc(job->ranks.count, sizeof *gathered);
    set_aside(windows);
    VEC_EACH (span, *spans) {
        load(windows, EVERY_SERIES, *span);
        VEC_EACH (summary, job->ranks) {
            struct rank_summary *rest = &gathered[summary - job->ranks.items];
            /* What reaches into the span before has been loaded with that. */
            series_drop_until(summary, span > spans->items ? span[-1].end : INT64_MIN);
            series_move(rest, summary);
        }
    }
    VEC_EACH (summary, job->ranks) {
        series_move(summary, &gathered[summary - job->ranks.items]);
        series_sort(summary);
    }
    free(gathered);
}

void windows_unload(struct windows *windows)
{
    if (!windows_are_of_long_run(windows))
        return;
    const struct window *window = windows->loaded.part;
    if (window) {
        if (windows->list.count > 1)
            window_warnings_merge(&windows->warnings, &windows->job->warnings,
                                  windows->warnings_before, window->own.start);
        VEC_FREE(windows->list.items[window - windows->list.items].step_ends);
        alignment_free(&windows->loaded);
        windows->loaded = (struct alignment){0};
    }
    put_back(windows);
}

bool windows_own(const struct windows *windows, size_t index, int64_t time)
{
    return !windows_are_of_long_run(windows) ||
           alignment_owns(&(struct alignment){.part = &windows->list.items[index]}, time);
}

static bool is_of_end(const void *since, enum series_kind kind, const void *item)
{
    struct interval span = series_item_span(&all_series[kind], item);
    return span.end >= *(const int64_t *)since ||
           (1U << kind & SERIES_OF_CALLS && span.end - span.start >= LONG_WAIT);
}

/* Hangs and crashes are judged by how the run ends. */
static void load_end(struct windows *windows)
{
    struct job *job = windows->job;
    int64_t since =
        time_of(windows, (int64_t)windows->survey.items - (int64_t)windows->survey.least_in_window);
    VEC_EACH (summary, job->ranks) {
        size_t rank_index = summary - job->ranks.items;
        struct interval end = local_span(windows, rank_index, (struct interval){since, INT64_MAX});
        struct series_query query = {EVERY_SERIES, .span = end};
        if (summary->final.open_calls.count)
            query = (struct series_query){EVERY_SERIES, ALL_TIME, is_of_end, &end.start};
        job_load_series(job, rank_index, &query);
        alignment_move_series(&windows->run, rank_index, summary);
        summary->final.earlier_progress = max64(summary->final.earlier_progress, since);
    }
    p2p_settle_open(job);
}

static struct interval time_kept(const struct windows *windows)
{
    return (struct interval){windows->job->last ? windows->run.window.start : INT64_MIN, INT64_MAX};
}

void windows_make(struct windows *windows, struct job *job, bool is_literal)
{
    *windows = (struct windows){job, .is_literal = is_literal};
    struct rank_clock *clocks = job->store ? survey_run(&windows->survey, job) : NULL;
    if (!clocks) {
        if (job->store)
            job_load_all_series(job);
        alignment_make(&windows->run, job);
        apply_options(windows, &windows->run);
        return;
    }
    alignment_of_clocks(&windows->run, job, clocks);
    if (job->last)
        alignment_keep_last(&windows->run);
    plan(windows, time_kept(windows), (struct step){1, .start = UNKNOWN});
    windows->earlier_progress = xcalloc(job->ranks.count, sizeof(int64_t));
    VEC_EACH (summary, job->ranks)
        windows->earlier_progress[summary - job->ranks.items] = summary->final.earlier_progress;
    load_end(windows);
}

static void find_steps(struct windows *windows, size_t index, struct step_choice *choice)
{
    struct job *job = windows->job;
    struct interval own = windows->list.items[index].own;
    own.start = max64(own.start, time_kept(windows).start);
    if (windows->survey.period) {
        windows_load(windows, index);
    } else {
        set_aside(windows);
        load(windows, 1U << SERIES_STEPS, own);
    }
    VEC_EACH (summary, job->ranks) {
        VEC_KEEP(step, summary->steps, step->end > own.start && step->start < own.end);
        step_choice_add(choice, summary);
    }
    /* They will be given again, if that time is looked at. */
    string_vec_cut(&job->warnings, windows->warnings_before);
    windows_unload(windows);
}

bool windows_choose_steps(struct windows *windows, const struct step_range *steps,
                          struct error *error)
{
    windows->steps = *steps;
    if (!windows_are_of_long_run(windows) || !steps->given)
        return step_choice_apply(&windows->run, steps, error);
    struct step_choice choice = step_choice_start(steps);
    bool are_inferred = windows->survey.period > 0;
    /* Marked steps may be counted anew, and inferred ones only rise. */
    for (size_t index = 0; index < windows->list.count; index++)
        if (!are_inferred || choice.first == UNKNOWN || choice.numbers.end < steps->last)
            find_steps(windows, index, &choice);
    if (!step_choice_check(&choice, windows->job, are_inferred, error))
        return false;
    plan(windows, choice.time, (struct step){choice.first, .start = choice.time.start});
    return true;
}

void windows_free(struct windows *windows)
{
    alignment_free(&windows->run);
    VEC_FREE(windows->list);
    free(windows->earlier_progress);
    window_warnings_free(&windows->warnings);
}
