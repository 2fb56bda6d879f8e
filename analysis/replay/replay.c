#include "analysis/replay/replay.h"

#include <math.h>
#include <stdatomic.h>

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
    VEC_FREE(replay->latest.edits);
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
static double gain_in_first(const struct replay_window *window, struct outcome times)
{
    const struct job_step *steps = window->set->table->steps.items + window->first;
    double edited = 0, most = 0, lead = lead_after(window, times, 0);
    for (size_t i = 1; i < window->count; i++) {
        double gain = lead_after(window, times, i) - lead;
        lead += gain;
        most = fmax(most, gain);
        edited += ((double)steps[i].length - gain) / (double)(window->count - 1);
    }
    return fmax(fmin((double)steps->length - edited, most), 0);
}

static int64_t gain_of(const struct replay_window *window, const uint8_t *edited,
                       struct outcome times)
{
    double gain = lead_after(window, times, window->count - 1);
    if (window->has_warm_up)
        gain -= lead_after(window, times, 0);
    else if (window->count > 2)
        gain += gain_in_first(window, times) - lead_after(window, times, 0);

    /* A step cannot be shorter than the slowest host's time. A host's head start hides that in a
     * short replay, but would run out in a long job. */
    double length = 0, slowest_host = 0, steps = (double)(window->count - window->has_warm_up);
    for (size_t i = window->has_warm_up; i < window->count; i++)
        length += (double)window->set->table->steps.items[window->first + i].length;
    for (size_t rank_index = 0; window->count > 2 && rank_index < window->rank_count;
         rank_index++) {
        const struct duration *host = &window->host_time[rank_index];
        slowest_host =
            fmax(slowest_host,
                 (double)(edited[rank_index] >> times.number & 1 ? host->edited : host->measured));
    }
    return (int64_t)fmax(fmin(gain, length - slowest_host * steps), 0);
}

/* Case 0 has every edit. Each later case leaves out one batch of them. */
struct cases {
    const window_vec *windows;
    const struct what_if *what_if;
    size_t batch, count;
    int64_t *gains; /* by window and case */
};

static void run_window(void *context, struct replay_window *window)
{
    const struct cases *cases = context;
    const struct what_if *what_if = cases->what_if;
    int64_t *gains = cases->gains + (window - cases->windows->items) * cases->count;
    what_if_apply(what_if, window);
    graph_order(&window->graph);
    case_times *times = xmalloc(window->graph.nodes.count * sizeof *times);
    uint8_t *edited = xcalloc(window->rank_count, sizeof *edited);
    for (size_t first = 0; first < cases->count; first += GRAPH_CASES) {
        for (size_t i = 0; i < what_if->edits.count; i++) {
            size_t left_out_of = 1 + i / cases->batch - first;
            edited[what_if->edits.items[i].rank_index] =
                ~(left_out_of < GRAPH_CASES ? 1U << left_out_of : 0);
        }
        graph_run(&window->graph, edited, times);
        for (int i = 0; i < GRAPH_CASES && first + i < cases->count; i++)
            gains[first + i] = gain_of(window, edited, (struct outcome){times, i});
    }
    free(edited);
    free(times);
}

/* Sets `latest`, and returns the gain of each case. The caller frees it. */
static int64_t *run_cases(struct replay *replay, const struct what_if *what_if, size_t batch,
                          size_t count)
{
    int64_t *gains = xcalloc((replay->windows.count + 1) * count, sizeof *gains);
    windows_visit(&replay->windows, run_window,
                  &(struct cases){&replay->windows, what_if, batch, count, gains});
    for (size_t i = count; i < replay->windows.count * count; i++)
        gains[i % count] += gains[i];
    replay->latest.edits.count = 0;
    VEC_EACH (edit, what_if->edits)
        VEC_PUSH(replay->latest.edits, *edit);
    replay->latest.discounts_host_waits = what_if->discounts_host_waits;
    replay->latest_gain = min64(gains[0], replay->set->time - 1);
    return gains;
}

int64_t replay_gain(struct replay *replay, const struct what_if *what_if)
{
    if (!what_if_equal(what_if, &replay->latest))
        free(run_cases(replay, what_if, 1, 1));
    return replay->latest_gain;
}

int64_t replay_gain_by_edit(struct replay *replay, const struct what_if *what_if, int64_t *by_edit)
{
    size_t count = what_if->edits.count, batch = 1 + count / REPLAY_BATCHES_FROM;
    int64_t *gains = run_cases(replay, what_if, batch, 1 + (count + batch - 1) / batch);
    for (size_t i = 0; i < count; i++)
        by_edit[i] = max64(gains[0] - gains[1 + i / batch], 0);
    free(gains);
    return replay->latest_gain;
}

struct host_times {
    int64_t *times;
    atomic_bool may_wait;
};

static void note_host_times(void *context, struct replay_window *window)
{
    struct host_times *hosts = context;
    /* A host that is ahead did part of the first step before the trace began. */
    size_t first = window->has_warm_up || window->count >= MIN_STEPS_TO_SKIP_FIRST;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        if (window->ranks[rank_index].host_is_always_busy)
            hosts->may_wait = true;
        for (size_t i = first; i < window->count; i++)
            hosts->times[step_set_index(window->set, rank_index, window->first + i)] =
                cost_table_host_time(&window->cost_tables[rank_index], i);
    }
}

int64_t *replay_host_times(struct replay *replay, bool *may_wait)
{
    const struct step_set *set = replay->set;
    struct host_times hosts = {
        xcalloc(set->alignment->job->ranks.count * set->table->steps.count, sizeof(int64_t)),
        false};
    windows_visit(&replay->windows, note_host_times, &hosts);
    *may_wait = hosts.may_wait;
    return hosts.times;
}
