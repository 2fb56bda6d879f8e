#include "watch/windows.h"

#include <math.h>

#include "report/json/json_report.h"
#include "report/prose/headline.h"
#include "watch/rank_figures.h"
#include "watch/thresholds.h"

/* How long a step may take: before any is known, at least, and in usual steps. */
#define LONGEST_FIRST_STEP (600 * SECOND)
#define LONG_STEP (60 * SECOND)
#define LONG_STEP_FACTOR 20

/* What a look holds, and where the next window starts. Times are on the common clock. */
struct extent {
    size_t first, end; /* the whole steps, as places in the table */
    size_t judged;
    int64_t cut, until;
};

static bool is_whole(const struct job_step *step)
{
    return step->judged || (step->is_unsampled && step->chosen && step->ranks);
}

/* Light detail times a few steps in a row. They are judged together, so a sample that has only
 * begun is left for the next window, with the step before it. */
static size_t end_of_whole_steps(const struct step_table *table)
{
    size_t end = table->steps.count;
    while (end && !is_whole(&table->steps.items[end - 1]))
        end--;
    size_t sample = end;
    while (sample && !table->steps.items[sample - 1].is_unsampled)
        sample--;
    return sample && sample < end && end - sample < WINDOW_STEPS ? sample : end;
}

/* The next window starts in the middle of this one's last step, which it then takes for cut. */
static struct extent extent_of(const struct look *look)
{
    const struct step_table *table = &look->analysis.table;
    struct extent extent = {.end = end_of_whole_steps(table), .cut = INT64_MAX, .until = INT64_MIN};
    while (extent.first < extent.end && !is_whole(&table->steps.items[extent.first]))
        extent.first++;
    extent.judged = step_table_judged_before(table, extent.end);
    for (size_t rank_index = 0; extent.end && rank_index < look->members.count; rank_index++) {
        const struct step_span *span = step_table_span(table, rank_index, extent.end - 1);
        if (!step_span_is_present(span) || look->alignment.clocks[rank_index].reference != 0)
            continue;
        bool has_host = table->source == STEPS_MARKED && span->host.end > span->host.start;
        struct interval time = has_host ? span->host : span->device;
        extent.cut = min64(extent.cut, table->source == STEPS_NONE
                                           ? time.end
                                           : time.start + (time.end - time.start) / 2);
        extent.until = max64(extent.until, span->device.end);
    }
    return extent.cut == INT64_MAX ? (struct extent){0} : extent;
}

static size_t wanted_steps(const struct step_windows *windows)
{
    return confirm_is_urgent(&windows->confirmer) ? HURRIED_STEPS : WINDOW_STEPS;
}

/* By the fastest of the last windows, so that a job that turns slow is not judged any later. It is
 * 0 before the first. */
static double recent_step(const struct watch_state *state)
{
    double step = state->history.count ? INFINITY : 0;
    for (size_t i = state->history.count, back = 0; i-- && back++ < MIN_REPEATS;)
        step = fmin(step, state->history.items[i].step_time);
    return step;
}

static int64_t wanted_span(const struct step_windows *windows, const struct watch_state *state)
{
    return max64(SHORTEST_WINDOW,
                 to_time(recent_step(state) * ((double)wanted_steps(windows) + 1)));
}

/* Whether its last steps are all far longer than they were. */
static bool crawls(const struct watch_state *state, const struct step_table *table,
                   const struct extent *extent)
{
    if (!state->history.count || extent->end - extent->first < MIN_REPEATS)
        return false;
    for (size_t i = extent->end - MIN_REPEATS; i < extent->end; i++)
        if ((double)table->steps.items[i].length < CRAWL_FACTOR * recent_step(state))
            return false;
    return true;
}

static int64_t longest_step(const struct watch_state *state)
{
    return state->step_time == UNKNOWN
               ? LONGEST_FIRST_STEP
               : max64(LONG_STEP, LONG_STEP_FACTOR * min64(state->step_time, 3600 * SECOND));
}

/* A job that has marked steps, and now marks none, may be in a long one, or evaluating. */
static bool is_ripe(const struct step_windows *windows, const struct watch_state *state,
                    const struct look *look, const struct extent *extent)
{
    const struct analysis *analysis = &look->analysis;
    size_t steps = extent->end - extent->first;
    if (windows->has_marks && analysis->table.source != STEPS_MARKED &&
        windows->span < longest_step(state))
        return false;
    if (analysis->table.source == STEPS_NONE)
        return steps && analysis->judged.collectives >= WINDOW_COLLECTIVES;
    return steps >= HURRIED_STEPS || crawls(state, &analysis->table, extent);
}

/* What a job records while it makes no steps must not pile up. */
static bool is_barren(const struct watch_state *state, const struct look *look, int64_t span)
{
    int64_t idle = span;
    VEC_EACH (member, look->members)
        idle = min64(idle, recording_time(*member) - (*member)->progress);
    return idle > longest_step(state) || span > 2 * HURRIED_STEPS * longest_step(state);
}

/* The mean of the middle half. A median would jump about where every other step is long. */
static double usual_length(const double_vec *sorted)
{
    double sum = 0, count = (double)sorted->count;
    for (size_t i = 0; i < sorted->count; i++)
        sum += sorted->items[i] *
               fmax(fmin((double)i + 1, count * 3 / 4) - fmax((double)i, count / 4), 0);
    return sum / (count / 2);
}

static struct trend_point point_of(const struct step_windows *windows, const struct look *look,
                                   const struct extent *extent)
{
    const struct analysis *analysis = &look->analysis;
    const struct step_table *table = &analysis->table;
    double_vec lengths = {0};
    for (size_t i = extent->first; i < extent->end; i++)
        if (is_whole(&table->steps.items[i]))
            VEC_PUSH(lengths, (double)table->steps.items[i].length);
    stats_sort(lengths.items, lengths.count);
    const struct step_span *first = step_table_span(table, 0, extent->first);
    struct trend_point point = {
        usual_length(&lengths), lengths.items[lengths.count / 4],
        .step = table->source == STEPS_MARKED ? table->steps.items[extent->first].number : UNKNOWN,
        .wall_time = alignment_wall_time(&look->alignment, first->device.start),
        .window = windows->confirmer.windows};
    VEC_FREE(lengths);
    VEC_EACH (rank, analysis->ranks)
        for (int part = 0; table->unsampled == 0 && part < PART_COUNT; part++)
            point.parts[part] +=
                (double)rank->usual_step.parts[part] / (double)analysis->ranks.count;
    return point;
}

/* A job that is still starting leaves everything open, and that is no news. */
static bool has_got_going(const struct job *job)
{
    VEC_EACH (summary, job->ranks)
        if (summary->steps.count >= WINDOW_STEPS ||
            summary->calls.count + summary->p2p.count >= (size_t)WINDOW_STEPS * WINDOW_COLLECTIVES)
            return true;
    return false;
}

static void take_report(struct step_windows *windows, struct watch_state *state,
                        const struct analysis *analysis)
{
    windows->is_in_doubt =
        (analysis->verdict == VERDICT_INCONCLUSIVE || analysis->job->missing_ranks.count) &&
        (windows->has_judged || has_got_going(analysis->job));
    cJSON_Delete(state->report);
    state->report = json_report_tree(analysis);
    if (analysis->verdict != VERDICT_INCONCLUSIVE)
        return;
    free(state->doubt);
    struct analysis bare = *analysis;
    bare.findings.list.count = 0;
    bare.crash.first = NULL;
    state->doubt = headline_make(&bare, HEADLINE_WITHOUT_FINDINGS);
}

static void judge(struct step_windows *windows, struct watch_state *state, const struct look *look,
                  bool is_only_look)
{
    windows->has_judged = true;
    take_report(windows, state, &look->analysis);
    confirm_window(&windows->confirmer, state, &look->analysis, state->report, SCALE_SHORT,
                   is_only_look);
    rank_figures_take_lateness(state, look);
}

static void take_steps(struct step_windows *windows, struct watch_state *state,
                       const struct look *look, const struct extent *extent)
{
    const struct step_table *table = &look->analysis.table;
    if (table->source == STEPS_NONE || extent->first == extent->end)
        return;
    struct trend_point point = point_of(windows, look, extent);
    state->step_time = to_time(point.step_time);
    state->step =
        table->source == STEPS_MARKED ? table->steps.items[extent->end - 1].number : UNKNOWN;
    trend_add(&windows->trend, state, point);
}

/* A rank that has ended drops out once its last steps are judged. */
static bool takes_part(const struct recording *member, int64_t now)
{
    return recording_is_over(member) ? recording_time(member) - member->cut > SHORTEST_WINDOW
                                     : now - member->grew_at < LEFT_OUT_AFTER;
}

/* The time that all ranks' files hold beyond their cuts. */
static int64_t pending_span(const struct folder *folder, int64_t now)
{
    int64_t span = INT64_MAX;
    VEC_EACH (member, folder->members)
        if (!recording_is_over(*member) && takes_part(*member, now))
            span = min64(span, recording_time(*member) - (*member)->cut);
    return span == INT64_MAX ? 0 : span;
}

static void move_cuts(const struct folder *folder, int64_t by, int64_t now)
{
    VEC_EACH (member, folder->members)
        if (takes_part(*member, now))
            (*member)->long_cut = (*member)->cut += by;
}

/* How much of what is to be judged some follower has had to drop. */
static int64_t dropped_span(const struct folder *folder, int64_t now)
{
    int64_t span = 0;
    VEC_EACH (member, folder->members)
        if (takes_part(*member, now))
            span = max64(span, rank_follower_start((*member)->follower) - (*member)->cut);
    return span;
}

static int64_t first_cut(const struct folder *folder, const struct recording *member)
{
    return max64(recording_time(member) - folder->recent, member->identity.created);
}

/* A rank that is new, or was left out, starts where it stands. */
static void admit_members(const struct folder *folder, int64_t now)
{
    VEC_EACH (each, folder->members) {
        struct recording *member = *each;
        if (!member->cut)
            member->cut = member->long_cut = first_cut(folder, member);
        else if (!recording_is_over(member) && !takes_part(member, now))
            member->cut = member->long_cut = recording_time(member);
    }
}

static void start_long_window(struct step_windows *windows, const struct folder *folder)
{
    VEC_EACH (member, folder->members)
        (*member)->long_cut = (*member)->cut;
    windows->in_long = windows->long_size = 0;
}

static void judge_long_window(struct step_windows *windows, struct watch_state *state,
                              const struct folder *folder, int64_t now)
{
    if (windows->in_long < WINDOWS_IN_LONG && windows->long_size < series_window_size())
        return;
    struct look look = {0};
    VEC_EACH (member, folder->members)
        if (windows->in_long > 1 && takes_part(*member, now))
            look_add(&look, *member, (*member)->long_cut);
    if (look_at_steps(&look, folder) && look.analysis.table.judged.count) {
        cJSON *report = look.analysis.stragglers.count ? json_report_tree(&look.analysis) : NULL;
        confirm_window(&windows->confirmer, state, &look.analysis, report, SCALE_LONG, false);
        cJSON_Delete(report);
    }
    look_free(&look);
    start_long_window(windows, folder);
}

static void take_window(struct step_windows *windows, struct watch_state *state,
                        const struct look *look, const struct extent *extent)
{
    windows->confirmer.windows++;
    if (extent->judged >= MIN_REPEATS || look->analysis.table.source == STEPS_NONE) {
        judge(windows, state, look, false);
        windows->in_long++;
    }
    take_steps(windows, state, look, extent);
    rank_figures_add_waits(state, look, extent->until);
    for (size_t rank_index = 0; rank_index < look->members.count; rank_index++) {
        struct recording *member = look->members.items[rank_index];
        member->cut = max64(member->cut, look_local_time(look, rank_index, extent->cut));
    }
    windows->long_size += look->size;
    windows->retry_span = 0;
}

/* A long window that reached back before it would show only a part of its size. */
static bool has_new_finding(const struct watch_state *state)
{
    VEC_EACH (event, state->events)
        if (event->kind == EVENT_FINDING)
            return true;
    return false;
}

bool step_windows_advance(struct step_windows *windows, struct watch_state *state,
                          const struct folder *folder, int64_t now)
{
    admit_members(folder, now);
    int64_t span = pending_span(folder, now);
    int64_t wanted = max64(wanted_span(windows, state), windows->retry_span);
    if (span < wanted)
        return false;
    int64_t excess = max64(min64(dropped_span(folder, now), span),
                           windows->is_too_dense ? span - 2 * wanted : 0);
    if (excess) {
        move_cuts(folder, excess, now);
        state->skipped = min64(state->skipped + excess, MAX_TIME);
        windows->in_long = windows->long_size = 0;
        span -= excess;
    }
    windows->span = min64(span, MAX_DURATION);
    struct look look = {0};
    VEC_EACH (member, folder->members)
        if (takes_part(*member, now))
            look_add(&look, *member, (*member)->cut);
    VEC_EACH (summary, look.job.ranks)
        windows->has_marks |= summary->steps.count > 0;
    bool is_job = look_at_steps(&look, folder);
    struct extent extent = is_job ? extent_of(&look) : (struct extent){0};
    if (is_job && is_ripe(windows, state, &look, &extent)) {
        take_window(windows, state, &look, &extent);
    } else if (is_barren(state, &look, span)) {
        move_cuts(folder, span / 2, now);
    } else {
        windows->retry_span = span + span / 5;
    }
    if (is_job && !windows->has_judged)
        take_report(windows, state, &look.analysis);
    look_free(&look);
    if (has_new_finding(state))
        start_long_window(windows, folder);
    judge_long_window(windows, state, folder, now);
    return true;
}

void step_windows_finish(struct step_windows *windows, struct watch_state *state,
                         const struct folder *folder)
{
    /* What had no time to be confirmed is judged as a whole, so that it does not pass for fine. */
    bool is_only_look = windows->confirmer.windows < POINTS_TO_CONFIRM;
    struct look look = {0};
    int64_t dropped = 0;
    VEC_EACH (each, folder->members) {
        struct recording *member = *each;
        int64_t since = !member->cut   ? first_cut(folder, member)
                        : is_only_look ? member->long_cut
                                       : member->cut;
        dropped = max64(dropped, rank_follower_start(member->follower) - max64(since, member->cut));
        look_add(&look, member, since);
    }
    state->skipped = min64(state->skipped + dropped, MAX_TIME);
    if (look_at_steps(&look, folder)) {
        struct extent extent = extent_of(&look);
        if (is_only_look) {
            windows->confirmer.verdict = VERDICT_INCONCLUSIVE;
            judge(windows, state, &look, true);
        }
        take_steps(windows, state, &look, &extent);
        rank_figures_add_waits(state, &look, MAX_TIME);
    }
    look_free(&look);
}

void step_windows_free(struct step_windows *windows, struct watch_state *state)
{
    confirm_forget(&windows->confirmer, state);
    trend_free(&windows->trend);
    *windows = (struct step_windows){0};
}
