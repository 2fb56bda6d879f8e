#include "analysis/replay/what_if.h"

#include <math.h>

#include "analysis/replay/like_peers.h"

#define STEPS_OF_USUAL_COSTS 64 /* a window of many ranks has no more */

struct editing {
    const struct what_if *what_if;
    const struct named_ranks *named;
    struct replay_window *window;
    struct usual_costs *usual; /* by step, modulo STEPS_OF_USUAL_COSTS */
};

/* A window's warm-up step is not judged, and takes the value of the next that is. */
static double cell_of(const struct editing *editing, const double *cells, int rank_index,
                      size_t step)
{
    const struct step_table *table = editing->window->set->table;
    size_t place = editing->window->first_judged + step - (step && editing->window->has_warm_up);
    return cells ? cells[rank_index * table->judged.count + place] : 1;
}

/* A lost call looks like the rank's own time, so that step is shortened in every case. */
static void mend_lost_calls(const struct editing *editing, int rank_index)
{
    struct replay_window *window = editing->window;
    const struct step_set *set = window->set;
    for (size_t step = 0; step < window->count; step++) {
        if (!set->lacks_call[step_set_index(set, rank_index, window->first + step)])
            continue;
        int_vec peers = peers_baseline(&set->peers, PEERS_IN_STAGE, rank_index,
                                       editing->named->in_scope[PEERS_IN_STAGE]);
        struct usual_costs usual = {0};
        like_peers_shorten(window,
                           &(struct like_peers){rank_index, &peers, (1U << COST_INPUT) - 1,
                                                .by_segment = true, .in_every_case = true},
                           step, 1, &usual);
        usual_costs_free(&usual);
        VEC_FREE(peers);
    }
}

static void make_like_peers(const struct editing *editing, struct edit edit, unsigned kinds,
                            bool in_every_case)
{
    struct replay_window *window = editing->window;
    int_vec peers = peers_baseline(&window->set->peers, edit.scope, edit.rank_index,
                                   editing->named->in_scope[edit.scope]);
    struct like_peers like = {edit.rank_index, &peers, kinds, edit.scope == PEERS_IN_STAGE,
                              in_every_case};
    for (size_t step = 0; step < window->count; step++) {
        double ratio = cell_of(editing, editing->what_if->cells, edit.rank_index, step);
        if (!isnan(ratio))
            like_peers_shorten(window, &like, step, ratio,
                               &editing->usual[step % STEPS_OF_USUAL_COSTS]);
    }
    if (like.by_segment && !in_every_case)
        like_peers_align_start(window, &like);
    VEC_FREE(peers);
}

static void even_out_work(const struct editing *editing, const int_vec *stage)
{
    int_vec ranks = {0};
    double *ratios = xcalloc(stage->count, sizeof *ratios);
    VEC_EACH (rank_index, *stage)
        if (!editing->named->in_scope[PEERS_IN_STAGE][*rank_index])
            VEC_PUSH(ranks, *rank_index);
    for (size_t step = 0; ranks.count > 1 && step < editing->window->count; step++) {
        for (size_t member = 0; member < ranks.count; member++)
            ratios[member] = cell_of(editing, editing->what_if->cells, ranks.items[member], step);
        like_peers_share_work(editing->window, &ranks, step, ratios);
    }
    VEC_FREE(ranks);
    free(ratios);
}

static void change_costs(const struct editing *editing, int rank_index)
{
    struct replay_window *window = editing->window;
    const struct cost_table *table = &window->cost_tables[rank_index];
    struct cost_editor editor = {&window->graph, table, .in_every_case = true};
    for (size_t step = 0; step < window->count; step++) {
        struct segments all = cost_table_segments(table, step);
        double value = cell_of(editing, editing->what_if->cells, rank_index, step);
        if (editing->what_if->change == CHANGE_HOST_LIMIT) {
            cost_editor_limit(&editor, all, cost_table_host_kind(table),
                              (int64_t)fmin(value, (double)MAX_DURATION));
            cost_editor_scale(&editor, all, COST_GC, 0);
        }
        if (editing->what_if->host_cells)
            cost_editor_scale(&editor, all, cost_table_host_kind(table),
                              cell_of(editing, editing->what_if->host_cells, rank_index, step));
        for (enum cost_kind kind = 0; kind < COST_KIND_COUNT; kind++)
            if (editing->what_if->cost_kinds >> kind & 1)
                cost_editor_scale(&editor, all, kind, value);
    }
    cost_editor_free(&editor);
}

/* Calls that share a kernel take as long as the longest of them. */
static void change_transfers(const struct editing *editing, int rank_index)
{
    const struct what_if *what_if = editing->what_if;
    struct graph *graph = &editing->window->graph;
    const struct rank_tasks *tasks = &editing->window->ranks[rank_index];
    int64_t usual = INT64_MIN;
    VEC_EACH (transfer, tasks->transfers) {
        size_t index =
            what_if_collective_index(editing->window->set->alignment, transfer->collective);
        usual =
            max64(usual, what_if->usual_transfers ? what_if->usual_transfers[index] : INT64_MAX);
        if (transfer < &VEC_LAST(tasks->transfers) && transfer[1].node == transfer->node)
            continue;
        int64_t length = graph_duration(graph, length_of(transfer->node));
        int64_t within = max64(min64(length, usual), 0);
        int64_t saved = what_if->change == CHANGE_NO_TRANSFER ? within : max64(length, 0) - within;
        if (saved)
            graph_change(graph, length_of(transfer->node), length - saved);
        usual = INT64_MIN;
    }
}

static void remove_bubble(struct replay_window *window, int rank_index)
{
    VEC_EACH (transfer, window->ranks[rank_index].transfers)
        if (transfer->collective->op == OP_SEND_RECV && transfer->wait != NO_DURATION)
            graph_change(&window->graph, transfer->wait, -MAX_DURATION);
}

static void change_rank(const struct editing *editing, int rank_index)
{
    const struct peers *peers = &editing->window->set->peers;
    const int_vec *stage = peers_group(peers, PEERS_IN_STAGE, rank_index);
    switch (editing->what_if->change) {
    case CHANGE_NO_SKEW:
        if (!named_ranks_have(editing->named, rank_index))
            make_like_peers(editing, (struct edit){rank_index, .scope = PEERS_IN_STAGE},
                            editing->what_if->cost_kinds, true);
        break;
    case CHANGE_EVEN_WORK:
        if (rank_index == stage->items[0])
            even_out_work(editing, stage);
        break;
    case CHANGE_SCALE:
    case CHANGE_HOST_LIMIT:
        change_costs(editing, rank_index);
        break;
    case CHANGE_USUAL_LINKS:
    case CHANGE_NO_TRANSFER:
        change_transfers(editing, rank_index);
        break;
    case CHANGE_LEVEL:
    case CHANGE_NO_BUBBLE:
        make_like_peers(editing, (struct edit){rank_index, .scope = PEERS_IN_JOB}, ALL_COST_KINDS,
                        true);
        change_transfers(editing, rank_index);
        if (editing->what_if->change == CHANGE_NO_BUBBLE)
            remove_bubble(editing->window, rank_index);
        break;
    case CHANGE_NONE:
    case CHANGE_LIKE_PEERS:
        break;
    }
}

void what_if_apply(const struct what_if *what_if, const struct named_ranks *named,
                   struct replay_window *window)
{
    struct usual_costs usual[STEPS_OF_USUAL_COSTS] = {0};
    const struct editing editing = {what_if, named, window, usual};
    for (int rank_index = 0; rank_index < (int)window->rank_count; rank_index++) {
        if (named_ranks_have(named, rank_index))
            continue;
        if (what_if->discounts_host_waits && window->ranks[rank_index].host_is_always_busy)
            window_discount_host_waits(window, rank_index);
        mend_lost_calls(&editing, rank_index);
    }
    for (int rank_index = 0; rank_index < (int)window->rank_count; rank_index++)
        change_rank(&editing, rank_index);
    VEC_EACH (edit, what_if->edits)
        make_like_peers(&editing, *edit,
                        ALL_COST_KINDS & ~(edit->keeps_collections ? 1U << COST_GC : 0), false);
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        usual_costs_free(&usual[i]);
}

static bool have_same_cells(const double *a, const double *b, size_t count)
{
    return a && b ? memcmp(a, b, count * sizeof *a) == 0 : a == b;
}

bool what_ifs_are_equal(const struct what_if *a, const struct what_if *b, size_t cell_count)
{
    bool are_equal = a->change == b->change && a->edits.count == b->edits.count &&
                     a->cost_kinds == b->cost_kinds && a->usual_transfers == b->usual_transfers &&
                     a->discounts_host_waits == b->discounts_host_waits;
    for (size_t i = 0; are_equal && i < a->edits.count; i++)
        are_equal = a->edits.items[i].rank_index == b->edits.items[i].rank_index &&
                    a->edits.items[i].scope == b->edits.items[i].scope &&
                    a->edits.items[i].keeps_collections == b->edits.items[i].keeps_collections;
    return are_equal && have_same_cells(a->cells, b->cells, cell_count) &&
           have_same_cells(a->host_cells, b->host_cells, cell_count);
}

void what_if_free(struct what_if *what_if)
{
    VEC_FREE(what_if->edits);
    free(what_if->cells);
    free(what_if->host_cells);
    what_if->cells = what_if->host_cells = NULL;
}
