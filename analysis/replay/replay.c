#include "analysis/replay/replay.h"

#include <math.h>
#include <stdatomic.h>

#define MOST_UNMATCHED 0.3      /* of the exposed communication ... */
#define HARMLESS_UNMATCHED 0.02 /* ... unless it is this little of the time */
/* Of more suspects, those that are about as slow are weighed together. */
#define MOST_WEIGHED_APART 64
#define FEWEST_STEPS_TO_SKIP_FIRST 5
#define FARTHEST_BASELINE 3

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
    return unmatched <= MOST_UNMATCHED * exposed || unmatched <= HARMLESS_UNMATCHED * time;
}

/* In that period if any is sound in it, or else in the nearest. */
static baseline_vec find_baselines(const struct replay_window *window,
                                   const struct cost_table *cost_tables, const int_vec *peers,
                                   size_t step)
{
    baseline_vec baselines = {0};
    for (size_t tried = 0; baselines.count == 0 && tried <= 2 * FARTHEST_BASELINE; tried++) {
        size_t near = tried % 2 ? step + (tried + 1) / 2 : step - tried / 2;
        VEC_EACH (peer, *peers)
            if (near < window->count &&
                step_set_is_comparable(window->set, *peer, window->first + near))
                VEC_PUSH(baselines, (struct baseline){&cost_tables[*peer], near});
    }
    return baselines;
}

/* A rank that lost a record is repaired in that period whether it is a suspect or not. */
static void edit_rank(struct replay_window *window, int rank_index,
                      const struct candidate *candidate, const bool *is_candidate)
{
    const struct step_set *set = window->set;
    const struct cost_table *cost_tables = window->cost_tables;
    enum peer_scope scope = candidate ? candidate->scope : PEERS_IN_STAGE;
    int_vec peers = peers_sample(&set->peers, scope, rank_index, is_candidate);
    if (peers.count == 0 && !candidate) {
        VEC_FREE(peers);
        peers = peers_sample(&set->peers, scope = PEERS_IN_JOB, rank_index, is_candidate);
    }
    int64_t *host_times = xcalloc(2 * window->count, sizeof *host_times);
    for (size_t step = 0; step < window->count; step++) {
        bool lacks_call = set->lacks_call[step_set_index(set, rank_index, window->first + step)];
        int64_t own = cost_table_host_time(&cost_tables[rank_index], step), saved = 0;
        if (candidate || lacks_call) {
            baseline_vec baselines = find_baselines(window, cost_tables, &peers, step);
            saved = cost_table_shorten_step(&window->graph, &cost_tables[rank_index], step,
                                            &baselines, scope == PEERS_IN_STAGE, !candidate);
            VEC_FREE(baselines);
        }
        host_times[step] = candidate ? own : own - saved;
        host_times[window->count + step] = own - saved;
    }
    window->host_time[rank_index] =
        (struct duration){lower_median64(host_times, window->count),
                          lower_median64(host_times + window->count, window->count)};
    free(host_times);
    VEC_KEEP(peer, peers, step_span_is_present(step_table_span(set->table, *peer, window->first)));
    if (candidate && scope == PEERS_IN_STAGE &&
        step_span_is_present(step_table_span(set->table, rank_index, window->first)))
        cost_table_align_start(&window->graph, cost_tables, rank_index, &peers);
    VEC_FREE(peers);
}

static void repair(struct replay_window *window, const candidate_vec *candidates)
{
    bool *is_candidate = candidates_by_rank(candidates, window->set);
    /* If a suspect is plainly slow, hosts that seem to take exactly as long do so because of it. */
    bool is_explained = false;
    VEC_EACH (candidate, *candidates)
        is_explained |= candidate->is_explained && !candidate->is_hidden;
    for (int rank_index = 0; is_explained && rank_index < (int)window->rank_count; rank_index++)
        if (window->ranks[rank_index].host_is_always_busy && !is_candidate[rank_index])
            window_discount_host_waits(window, rank_index);

    bool *is_slow_for_its_stage = candidates_in_scope(candidates, window->set, PEERS_IN_STAGE);
    VEC_EACH (candidate, *candidates)
        edit_rank(window, candidate->rank_index, candidate,
                  candidate->scope == PEERS_IN_STAGE ? is_slow_for_its_stage : is_candidate);
    for (int rank_index = 0; rank_index < (int)window->rank_count; rank_index++)
        if (!is_candidate[rank_index])
            edit_rank(window, rank_index, NULL, is_candidate);
    free(is_candidate);
    free(is_slow_for_its_stage);
}

/* The times of one case. */
struct outcome {
    case_times *all;
    int number;
};

/* How much sooner than measured the period is over, on average over the ranks. */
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

/* The trace shows only part of what led up to its first period. So that one is taken to become
 * like the others, as far as any of them gained as much. */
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

    /* A host's head start carries a short replay, but not a long job. */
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

/* Case 0 has every suspect repaired, and each later one all but one batch of them. */
struct weighing {
    const window_vec *windows;
    const candidate_vec *candidates;
    size_t batch, cases;
    int64_t *gains; /* by piece and case */
};

static void weigh_piece(void *context, struct replay_window *window)
{
    const struct weighing *weighing = context;
    const candidate_vec *candidates = weighing->candidates;
    int64_t *gains = weighing->gains + (window - weighing->windows->items) * weighing->cases;
    repair(window, candidates);
    graph_order(&window->graph);
    case_times *times = xmalloc(window->graph.nodes.count * sizeof *times);
    uint8_t *edited = xcalloc(window->rank_count, sizeof *edited);
    for (size_t first = 0; first < weighing->cases; first += GRAPH_CASES) {
        for (size_t i = 0; i < candidates->count; i++) {
            size_t left_out_of = 1 + i / weighing->batch - first;
            edited[candidates->items[i].rank_index] =
                ~(left_out_of < GRAPH_CASES ? 1U << left_out_of : 0);
        }
        graph_run(&window->graph, edited, times);
        for (int i = 0; i < GRAPH_CASES && first + i < weighing->cases; i++)
            gains[first + i] = gain_of(window, edited, (struct outcome){times, i});
    }
    free(edited);
    free(times);
}

static int by_falling_excess(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return left->excess != right->excess ? COMPARE(right->excess, left->excess)
                                         : COMPARE(left->rank_index, right->rank_index);
}

struct host_times {
    int64_t *times;
    atomic_bool is_doubtful;
};

static void note_host_times(void *context, struct replay_window *window)
{
    struct host_times *hosts = context;
    /* A host that is ahead did part of the first period before the trace began. */
    size_t first = window->has_warm_up || window->count >= FEWEST_STEPS_TO_SKIP_FIRST;
    for (size_t rank_index = 0; rank_index < window->rank_count; rank_index++) {
        if (window->ranks[rank_index].host_is_always_busy)
            hosts->is_doubtful = true;
        for (size_t i = first; i < window->count; i++)
            hosts->times[step_set_index(window->set, rank_index, window->first + i)] =
                cost_table_host_time(&window->cost_tables[rank_index], i);
    }
}

int64_t *replay_host_times(const struct step_set *set, window_vec *windows, bool *doubtful)
{
    struct host_times hosts = {
        xcalloc(set->alignment->job->ranks.count * set->table->steps.count, sizeof(int64_t)),
        false};
    windows_visit(windows, note_host_times, &hosts);
    *doubtful |= hosts.is_doubtful;
    return hosts.times;
}

int64_t replay_weigh(const struct step_set *set, window_vec *windows, candidate_vec *candidates)
{
    size_t batch = 1 + candidates->count / MOST_WEIGHED_APART;
    size_t cases = 1 + (candidates->count + batch - 1) / batch;
    int64_t *gains = xcalloc((windows->count + 1) * cases, sizeof *gains);
    VEC_SORT(*candidates, by_falling_excess);
    windows_visit(windows, weigh_piece,
                  &(struct weighing){windows, candidates, batch, cases, gains});
    for (size_t i = cases; i < windows->count * cases; i++)
        gains[i % cases] += gains[i];
    VEC_EACH (candidate, *candidates) {
        int64_t alone = gains[0] - gains[1 + (candidate - candidates->items) / batch];
        candidate->gain = max64(
            candidates->count >= MOST_WEIGHED_APART ? min64(alone, candidate->excess) : alone, 0);
    }
    int64_t gain = min64(gains[0], set->time - 1);
    free(gains);
    return gain;
}
