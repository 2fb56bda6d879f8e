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
    *replay = (struct replay){set, replay_is_possible(set), .windows = windows_plan(set)};
}

void replay_free(struct replay *replay)
{
    windows_free(&replay->windows);
}

/* A stage with no file breaks the chain from one stage to the next. */
bool replay_can_predict(const struct replay *replay)
{
    const struct step_set *set = replay->set;
    return replay->is_possible &&
           !(set->peers.is_pipeline && set->alignment->job->missing_ranks.count);
}

/* The times of one case. */
struct outcome {
    case_times *all;
    int number;
};

/* How much sooner than measured the step ends, on average over the ranks. */
static double lead_after(const struct replay_window *window, struct outcome times, size_t step)
{
    double total = 0, count = 0;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        node_id node = window->last_nodes[rank_index * window->count + step];
        total +=
            node == NO_NODE
                ? 0
                : (double)(window->graph.nodes.items[node].time - times.all[node][times.number]);
        count += node != NO_NODE;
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

/* One run of the graph gives several cases. */
struct graph_pass {
    const struct replay_window *window;
    uint8_t *edited;        /* by rank index, with a bit for each case */
    struct duration *hosts; /* by rank index: its host's usual time */
    case_times *times;
};

/* A step cannot be shorter than the slowest host's time. A host's head start hides that in a short
 * replay, but would run out in a long job. */
static double host_limit(const struct graph_pass *pass, int number)
{
    const struct replay_window *window = pass->window;
    double length = 0, slowest = 0;
    for (size_t i = window->has_warm_up; i < window->count; i++)
        length += (double)window->set->table->steps.items[window->first + i].length;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        const struct duration *host = &pass->hosts[rank_index];
        slowest = fmax(slowest, (double)(pass->edited[rank_index] >> number & 1 ? host->edited
                                                                                : host->measured));
    }
    return fmax(length - slowest * (double)(window->count - window->has_warm_up), 0);
}

/* `by_step` is that of the whole run, or NULL. */
static struct prediction read_case(const struct graph_pass *pass, int number, double *by_step)
{
    const struct replay_window *window = pass->window;
    double *gains = xcalloc(window->count, sizeof *gains), lead = 0;
    for (size_t i = 0; i < window->count; i++) {
        gains[i] = lead_after(window, (struct outcome){pass->times, number}, i) - lead;
        lead += gains[i];
    }
    if (!window->has_warm_up && window->count > 2)
        gains[0] = gain_in_first(window, gains);
    size_t first = window->has_warm_up, count = window->count - first;
    double gain = stats_sum(gains + first, count), limit = host_limit(pass, number);
    double kept = window->count > 2 && gain > limit ? limit / gain : 1;
    size_t place = step_table_judged_before(window->set->table, window->first + first);
    for (size_t i = 0; by_step && i < count; i++)
        by_step[place + i] = kept * gains[first + i];
    free(gains);
    return (struct prediction){kept * gain, .host_limit = limit};
}

/* Case 0 of a what-if has every edit. Each later case leaves out one batch of them. */
struct questions {
    const struct replay *replay;
    const struct named_ranks *named;
    const struct what_if *const *what_ifs;
    size_t count, batch, cases;
    struct prediction *predictions; /* by what-if */
    struct prediction *parts;       /* by window, what-if and case */
};

static void run_what_if(const struct questions *questions, size_t index, struct graph_pass *pass,
                        struct prediction *parts)
{
    const struct what_if *what_if = questions->what_ifs[index];
    const struct replay_window *window = pass->window;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        pass->edited[rank_index] = 0;
        pass->hosts[rank_index] =
            cost_table_usual_host_time(&window->cost_tables[rank_index], &window->graph);
    }
    for (size_t first = 0; first < questions->cases; first += GRAPH_CASES) {
        for (size_t i = 0; i < what_if->edits.count; i++) {
            size_t left_out_of = 1 + i / questions->batch - first;
            pass->edited[what_if->edits.items[i].rank_index] =
                ~(left_out_of < GRAPH_CASES ? 1U << left_out_of : 0);
        }
        graph_run(&window->graph, pass->edited, pass->times);
        for (int i = 0; i < GRAPH_CASES && first + i < questions->cases; i++)
            parts[first + i] =
                read_case(pass, i, first + i ? NULL : questions->predictions[index].by_step);
    }
}

static void run_window(void *context, struct replay_window *window)
{
    const struct questions *questions = context;
    size_t place = window - questions->replay->windows.items;
    struct graph_pass pass = {window, xcalloc(window->rank_count, sizeof *pass.edited),
                              xcalloc(window->rank_count, sizeof *pass.hosts),
                              xmalloc(window->graph.nodes.count * sizeof *pass.times)};
    graph_order(&window->graph);
    for (size_t i = 0; i < questions->count; i++) {
        what_if_apply(questions->what_ifs[i], questions->named, window);
        run_what_if(questions, i, &pass,
                    questions->parts + (place * questions->count + i) * questions->cases);
        window_undo(window);
    }
    free(pass.edited);
    free(pass.hosts);
    free(pass.times);
}

/* Leaves the sums over the windows at the start of `parts`, which the caller frees. */
static void answer(struct replay *replay, struct questions *questions)
{
    size_t each = questions->count * questions->cases;
    questions->parts = xcalloc((replay->windows.count + 1) * each, sizeof *questions->parts);
    for (size_t i = 0; i < questions->count; i++)
        questions->predictions[i].by_step =
            xcalloc(replay->set->table->judged.count, sizeof(double));
    windows_visit(&replay->windows, run_window, questions);
    for (size_t i = each; i < replay->windows.count * each; i++) {
        questions->parts[i % each].gain += questions->parts[i].gain;
        questions->parts[i % each].host_limit += questions->parts[i].host_limit;
    }
    for (size_t i = 0; i < questions->count; i++) {
        questions->predictions[i].gain = questions->parts[i * questions->cases].gain;
        questions->predictions[i].host_limit = questions->parts[i * questions->cases].host_limit;
    }
}

void replay_predict(struct replay *replay, const struct named_ranks *named,
                    const struct what_if *const *what_ifs, size_t count,
                    struct prediction *predictions)
{
    struct questions questions = {replay, named, what_ifs, count, 1, 1, .predictions = predictions};
    answer(replay, &questions);
    free(questions.parts);
}

struct prediction replay_predict_by_edit(struct replay *replay, const struct named_ranks *named,
                                         const struct what_if *what_if, double *by_edit)
{
    size_t count = what_if->edits.count, batch = 1 + count / REPLAY_BATCHES_FROM;
    struct prediction all = {0};
    struct questions questions = {
        replay, named, &what_if, 1, batch, 1 + (count + batch - 1) / batch, .predictions = &all};
    answer(replay, &questions);
    for (size_t i = 0; i < count; i++)
        by_edit[i] = fmax(all.gain - fmax(questions.parts[1 + i / batch].gain, 0), 0);
    free(questions.parts);
    return all;
}

struct as_measured {
    const struct replay *replay;
    int64_t *host_times;
    double *errors; /* by window */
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
    uint8_t *edited = xcalloc(window->rank_count, sizeof *edited);
    case_times *times = xmalloc(window->graph.nodes.count * sizeof *times);
    graph_order(&window->graph);
    graph_run(&window->graph, edited, times);
    result->errors[window - result->replay->windows.items] =
        lead_after(window, (struct outcome){times, 0}, window->count - 1);
    free(times);
    free(edited);
}

int64_t *replay_as_measured(struct replay *replay, double *error)
{
    const struct step_set *set = replay->set;
    size_t count = set->alignment->job->ranks.count * set->table->steps.count;
    struct as_measured result = {replay, xcalloc(count, sizeof(int64_t)),
                                 xcalloc(replay->windows.count, sizeof(double)), false};
    for (size_t i = 0; i < count; i++)
        result.host_times[i] = UNKNOWN;
    windows_visit(&replay->windows, run_as_measured, &result);
    *error = stats_sum(result.errors, replay->windows.count);
    replay->hosts_may_wait = result.hosts_may_wait;
    free(result.errors);
    return result.host_times;
}
