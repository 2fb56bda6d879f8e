#include "analysis/replay/replay.h"

#include <math.h>
#include <stdatomic.h>

#include "base/stats.h"

#define MAX_UNMATCHED 0.3       /* of the exposed communication ... */
#define HARMLESS_UNMATCHED 0.02 /* ... unless it is this little of the time */
#define MIN_STEPS_TO_SKIP_FIRST 5

bool replay_is_possible(const struct step_set *set)
{
    double unmatched = 0, exposed = 0, time = 0;
    for (size_t rank_index = 0; rank_index < set->alignment->job->ranks.count; rank_index++) {
        VEC_EACH (step, set->table->judged) {
            const struct breakdown *cell = &set->cells[step_set_index(set, rank_index, *step)];
            unmatched += (double)cell->parts[PART_UNMATCHED];
            exposed += (double)(breakdown_length(cell) - breakdown_own_time(cell));
            time += (double)breakdown_length(cell);
        }
    }
    return unmatched <= MAX_UNMATCHED * exposed || unmatched <= HARMLESS_UNMATCHED * time;
}

void replay_init(struct replay *replay, const struct step_set *set)
{
    *replay = (struct replay){set, replay_is_possible(set), .windows = replay_windows_plan(set)};
}

static void forget(struct known_answer *known)
{
    what_if_free(&known->what_if);
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        free(known->named.in_scope[scope]);
    free(known->prediction.by_step);
}

void replay_free(struct replay *replay)
{
    forget(&replay->unchanged);
    forget(&replay->last_by_edit);
    replay_windows_free(&replay->windows);
}

/* A stage with no file breaks the chain from one stage to the next. */
bool replay_can_predict(const struct replay *replay)
{
    const struct step_set *set = replay->set;
    return replay->is_possible &&
           !(set->peers.is_pipeline && set->alignment->job->missing_ranks.count);
}

/* How much sooner than measured the step ends, on average over the ranks. */
static double lead_after(const struct replay_window *window, size_t step)
{
    double total = 0, count = 0;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        const struct step_end *end = &window->ends[rank_index * window->count + step];
        if (end->node == NO_NODE)
            continue;
        int64_t time = window->graph.nodes.items[end->node].time;
        total += (double)(end->time -
                          min64(max64(time, end->time - MAX_DURATION), end->time + MAX_DURATION));
        count++;
    }
    return count ? total / count : 0;
}

/* The trace shows only part of what led up to its first step. So that step is assumed to become as
 * short as the others, but to gain no more than the best of them. */
static double gain_in_first(const struct replay_window *window, const double *gains)
{
    const struct job_step *steps = window->set->table->steps.items + window->first;
    double edited = 0, most = 0;
    for (size_t i = 1; i < window->count; i++) {
        most = fmax(most, gains[i]);
        edited += ((double)steps[i].length - gains[i]) / (double)(window->count - 1);
    }
    return fmax(fmin((double)steps->length - edited, fmax(most, gains[0])), 0);
}

/* A step cannot be shorter than the slowest host's time. A host's head start hides that in a short
 * replay, but would run out in a long job. */
static double host_limit(const struct replay_window *window, int64_t slowest_host)
{
    double length = 0;
    for (size_t i = window->has_warm_up; i < window->count; i++)
        length += (double)window->set->table->steps.items[window->first + i].length;
    return fmax(length - (double)slowest_host * (double)(window->count - window->has_warm_up), 0);
}

/* Runs the graph as it is now. `by_step` is that of the whole run, or NULL. */
static struct prediction run_case(struct replay_window *window, int64_t slowest_host,
                                  double *by_step)
{
    double *gains = xcalloc(window->count, sizeof *gains), lead = 0;
    graph_run(&window->graph);
    for (size_t i = 0; i < window->count; i++) {
        gains[i] = lead_after(window, i) - lead;
        lead += gains[i];
    }
    if (!window->has_warm_up && window->count > 2)
        gains[0] = gain_in_first(window, gains);
    size_t first = window->has_warm_up, count = window->count - first;
    double gain = stats_sum(gains + first, count), limit = host_limit(window, slowest_host);
    double kept = window->count > 2 && gain > limit ? limit / gain : 1;
    for (size_t i = 0; by_step && i < count; i++)
        by_step[window->first_judged + i] = kept * gains[first + i];
    free(gains);
    return (struct prediction){kept * gain, .host_limit = limit};
}

static int64_t host_time_of(const struct replay_window *window, size_t rank_index)
{
    return cost_table_usual_host_time(&window->cost_tables[rank_index], &window->graph);
}

/* Of the ranks that are not edited. */
static int64_t slowest_other_host(const struct replay_window *window, const struct what_if *what_if)
{
    bool *is_edited = xcalloc(window->rank_count, sizeof *is_edited);
    int64_t slowest = 0;
    VEC_EACH (edit, what_if->edits)
        is_edited[edit->rank_index] = true;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++)
        if (!is_edited[rank_index])
            slowest = max64(slowest, host_time_of(window, rank_index));
    free(is_edited);
    return slowest;
}

/* Case 0 of a what-if has every edit. Each later case leaves out one batch of them. */
struct question {
    const struct what_if *what_if;
    struct prediction *prediction;
};

struct questions {
    const struct replay *replay;
    const struct named_ranks *named;
    size_t batch, cases;
    VEC(struct question) list;
    struct prediction *parts; /* by window, question and case */
};

static void run_question(const struct questions *questions, const struct question *question,
                         struct replay_window *window, struct prediction *parts)
{
    const struct what_if *what_if = question->what_if;
    what_if_apply(what_if, questions->named, window);
    int64_t others = slowest_other_host(window, what_if);
    size_t in_every_case = window->graph.changes.count;
    for (size_t number = 0; number < questions->cases; number++) {
        int64_t slowest = others;
        for (size_t i = 0; i < what_if->edits.count; i++) {
            int rank_index = what_if->edits.items[i].rank_index;
            if (number != 1 + i / questions->batch)
                window_edit_rank(window, rank_index);
            slowest = max64(slowest, host_time_of(window, rank_index));
        }
        parts[number] = run_case(window, slowest, number ? NULL : question->prediction->by_step);
        graph_undo(&window->graph, in_every_case);
    }
    window_undo(window);
}

static void run_window(void *context, struct replay_window *window)
{
    const struct questions *questions = context;
    size_t place = window - questions->replay->windows.items, count = questions->list.count;
    for (size_t i = 0; i < count; i++)
        run_question(questions, &questions->list.items[i], window,
                     questions->parts + (place * count + i) * questions->cases);
}

/* Adds each later window's `each` parts to the first's. */
static void sum_windows(const struct replay *replay, struct prediction *parts, size_t each)
{
    for (size_t i = each; i < replay->windows.count * each; i++) {
        parts[i % each].gain += parts[i].gain;
        parts[i % each].host_limit += parts[i].host_limit;
    }
}

/* Leaves the sums over the windows at the start of `parts`, which the caller frees. */
static void answer(struct replay *replay, struct questions *questions)
{
    size_t each = questions->list.count * questions->cases;
    questions->parts = xcalloc((replay->windows.count + 1) * each, sizeof *questions->parts);
    VEC_EACH (question, questions->list)
        question->prediction->by_step = xcalloc(replay->set->table->judged.count, sizeof(double));
    if (each)
        replay_windows_visit(&replay->windows, run_window, questions);
    sum_windows(replay, questions->parts, each);
    for (size_t i = 0; i < questions->list.count; i++) {
        struct prediction *prediction = questions->list.items[i].prediction;
        prediction->gain = questions->parts[i * questions->cases].gain;
        prediction->host_limit = questions->parts[i * questions->cases].host_limit;
    }
    VEC_FREE(questions->list);
}

static void *copy_of(const void *items, size_t size)
{
    return items ? memcpy(xmalloc(size), items, size) : NULL;
}

static struct prediction copy_prediction(const struct replay *replay, struct prediction prediction)
{
    prediction.by_step =
        copy_of(prediction.by_step, replay->set->table->judged.count * sizeof(double));
    return prediction;
}

static void remember(struct replay *replay, const struct named_ranks *named,
                     const struct what_if *what_if, struct prediction prediction)
{
    size_t ranks = replay->set->alignment->job->ranks.count;
    size_t size = ranks * replay->set->table->judged.count * sizeof(double);
    struct known_answer *known = &replay->last_by_edit;
    forget(known);
    *known = (struct known_answer){*what_if, .prediction = copy_prediction(replay, prediction)};
    known->what_if.edits.items =
        copy_of(what_if->edits.items, what_if->edits.count * sizeof(struct edit));
    known->what_if.cells = copy_of(what_if->cells, size);
    known->what_if.host_cells = copy_of(what_if->host_cells, size);
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        known->named.in_scope[scope] = copy_of(named->in_scope[scope], ranks * sizeof(bool));
}

static bool answers(const struct replay *replay, const struct known_answer *known,
                    const struct named_ranks *named, const struct what_if *what_if)
{
    size_t ranks = replay->set->alignment->job->ranks.count;
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        if (known->named.in_scope[scope] &&
            memcmp(known->named.in_scope[scope], named->in_scope[scope], ranks * sizeof(bool)) != 0)
            return false;
    return known->prediction.by_step &&
           what_ifs_are_equal(&known->what_if, what_if, ranks * replay->set->table->judged.count);
}

void replay_predict(struct replay *replay, const struct named_ranks *named,
                    const struct what_if *const *what_ifs, size_t count,
                    struct prediction *predictions)
{
    struct questions questions = {replay, named, .batch = 1, .cases = 1};
    for (size_t i = 0; i < count; i++) {
        if (answers(replay, &replay->unchanged, named, what_ifs[i]))
            predictions[i] = copy_prediction(replay, replay->unchanged.prediction);
        else if (answers(replay, &replay->last_by_edit, named, what_ifs[i]))
            predictions[i] = copy_prediction(replay, replay->last_by_edit.prediction);
        else
            VEC_PUSH(questions.list, (struct question){what_ifs[i], &predictions[i]});
    }
    answer(replay, &questions);
    free(questions.parts);
}

struct prediction replay_predict_by_edit(struct replay *replay, const struct named_ranks *named,
                                         const struct what_if *what_if, double *by_edit)
{
    size_t count = what_if->edits.count, batch = 1 + count / REPLAY_BATCHES_FROM;
    struct prediction all = {0};
    struct questions questions = {replay, named, batch, .cases = 1 + (count + batch - 1) / batch};
    VEC_PUSH(questions.list, (struct question){what_if, &all});
    answer(replay, &questions);
    for (size_t i = 0; i < count; i++)
        by_edit[i] = fmax(all.gain - fmax(questions.parts[1 + i / batch].gain, 0), 0);
    free(questions.parts);
    remember(replay, named, what_if, all);
    return all;
}

struct as_measured {
    const struct replay *replay;
    int64_t *host_times;
    double *errors; /* by window, like the next */
    struct prediction *parts;
    double *by_step;
    atomic_bool hosts_may_wait;
};

static void run_as_measured(void *context, struct replay_window *window)
{
    struct as_measured *result = context;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        if (window->ranks[rank_index].host_is_always_busy)
            result->hosts_may_wait = true;
        /* A host that is ahead did part of the first step before the trace began. */
        size_t first = window->has_warm_up || (window->count >= MIN_STEPS_TO_SKIP_FIRST &&
                                               window->ranks[rank_index].has_launches);
        for (size_t i = first; i < window->count; i++)
            result->host_times[step_set_index(window->set, rank_index, window->first + i)] =
                cost_table_host_time(&window->cost_tables[rank_index], i);
    }
    size_t place = window - result->replay->windows.items;
    result->parts[place] =
        run_case(window, slowest_other_host(window, &(struct what_if){0}), result->by_step);
    result->errors[place] = lead_after(window, window->count - 1);
}

int64_t *replay_as_measured(struct replay *replay, double *error)
{
    const struct step_set *set = replay->set;
    size_t count = set->alignment->job->ranks.count * set->table->steps.count;
    struct as_measured result = {replay,
                                 xcalloc(count, sizeof(int64_t)),
                                 xcalloc(replay->windows.count, sizeof(double)),
                                 xcalloc(replay->windows.count, sizeof(struct prediction)),
                                 xcalloc(set->table->judged.count, sizeof(double)),
                                 false};
    for (size_t i = 0; i < count; i++)
        result.host_times[i] = UNKNOWN;
    replay_windows_visit(&replay->windows, run_as_measured, &result);
    *error = stats_sum(result.errors, replay->windows.count);
    replay->hosts_may_wait = result.hosts_may_wait;
    sum_windows(replay, result.parts, 1);
    result.parts->by_step = result.by_step;
    /* Where calls are lost, even a question with no change mends them. */
    if (!replay->unchanged.prediction.by_step && !memchr(set->lacks_call, true, count))
        replay->unchanged.prediction = copy_prediction(replay, *result.parts);
    free(result.by_step);
    free(result.parts);
    free(result.errors);
    return result.host_times;
}
