#include "analysis/replay/what_if.h"

#define FARTHEST_BASELINE 3 /* steps */

/* The peers that are comparable in that step. If none is, those of the nearest step. */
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

/* `edit` may be NULL. A step in which the rank lacks a call is shortened even then, and as measured
 * too: the lost call looks like the rank's own time. */
static void edit_rank(struct replay_window *window, int rank_index, const struct edit *edit,
                      const bool *left_out)
{
    const struct step_set *set = window->set;
    const struct cost_table *cost_tables = window->cost_tables;
    enum peer_scope scope = edit ? edit->scope : PEERS_IN_STAGE;
    int_vec peers = peers_sample(&set->peers, scope, rank_index, left_out);
    if (peers.count == 0 && !edit) {
        VEC_FREE(peers);
        peers = peers_sample(&set->peers, scope = PEERS_IN_JOB, rank_index, left_out);
    }
    int64_t *host_times = xcalloc(2 * window->count, sizeof *host_times);
    for (size_t step = 0; step < window->count; step++) {
        bool lacks_call = set->lacks_call[step_set_index(set, rank_index, window->first + step)];
        int64_t own = cost_table_host_time(&cost_tables[rank_index], step), saved = 0;
        if (edit || lacks_call) {
            baseline_vec baselines = find_baselines(window, cost_tables, &peers, step);
            saved = cost_table_shorten_step(&window->graph, &cost_tables[rank_index], step,
                                            &baselines, scope == PEERS_IN_STAGE, !edit);
            VEC_FREE(baselines);
        }
        host_times[step] = edit ? own : own - saved;
        host_times[window->count + step] = own - saved;
    }
    window->host_time[rank_index] =
        (struct duration){lower_median64(host_times, window->count),
                          lower_median64(host_times + window->count, window->count)};
    free(host_times);
    VEC_KEEP(peer, peers, step_span_is_present(step_table_span(set->table, *peer, window->first)));
    if (edit && scope == PEERS_IN_STAGE &&
        step_span_is_present(step_table_span(set->table, rank_index, window->first)))
        cost_table_align_start(&window->graph, cost_tables, rank_index, &peers);
    VEC_FREE(peers);
}

/* By rank index: whether it has an edit of that scope or a narrower one. The caller frees it. */
static bool *edited_within(const struct what_if *what_if, size_t rank_count, enum peer_scope scope)
{
    bool *is_edited = xcalloc(rank_count, sizeof *is_edited);
    VEC_EACH (edit, what_if->edits)
        is_edited[edit->rank_index] = edit->scope <= scope;
    return is_edited;
}

void what_if_apply(const struct what_if *what_if, struct replay_window *window)
{
    int rank_count = (int)window->rank_count;
    bool *is_edited = edited_within(what_if, rank_count, PEERS_IN_JOB);
    /* A rank that is only slower than other stages is still a baseline for its own stage. */
    bool *is_edited_in_stage = edited_within(what_if, rank_count, PEERS_IN_STAGE);
    for (int rank_index = 0; what_if->discounts_host_waits && rank_index < rank_count; rank_index++)
        if (window->ranks[rank_index].host_is_always_busy && !is_edited[rank_index])
            window_discount_host_waits(window, rank_index);
    VEC_EACH (edit, what_if->edits)
        edit_rank(window, edit->rank_index, edit,
                  edit->scope == PEERS_IN_STAGE ? is_edited_in_stage : is_edited);
    for (int rank_index = 0; rank_index < rank_count; rank_index++)
        if (!is_edited[rank_index])
            edit_rank(window, rank_index, NULL, is_edited);
    free(is_edited);
    free(is_edited_in_stage);
}

bool what_if_equal(const struct what_if *a, const struct what_if *b)
{
    bool equal =
        a->discounts_host_waits == b->discounts_host_waits && a->edits.count == b->edits.count;
    for (size_t i = 0; equal && i < a->edits.count; i++)
        equal = a->edits.items[i].rank_index == b->edits.items[i].rank_index &&
                a->edits.items[i].scope == b->edits.items[i].scope;
    return equal;
}
