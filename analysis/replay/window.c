#include "analysis/replay/window.h"

#include "analysis/replay/build.h"
#include "base/tasks/parallel.h"

#define TASKS_IN_A_PIECE 200000
#define TASKS_AT_ONCE (8 * TASKS_IN_A_PIECE)
#define FEWEST_STEPS_IN_A_PIECE 8
#define PROGRAMS_AT_ONCE 64
#define KEEPS_PACE 0.96

static size_t tasks_in_a_step(const struct step_set *set)
{
    size_t tasks = 0;
    VEC_EACH (summary, set->alignment->job->ranks)
        tasks += summary->compute.count + summary->calls.count + summary->p2p.count;
    return 1 + tasks / max64((int64_t)set->table->steps.count, 1);
}

piece_vec pieces_plan(const struct step_set *set)
{
    const index_vec *judged = &set->table->judged;
    const struct job_step *steps = set->table->steps.items;
    size_t longest = FEWEST_STEPS_IN_A_PIECE + TASKS_IN_A_PIECE / tasks_in_a_step(set);
    piece_vec pieces = {0};
    for (size_t begin = 0, end = 1; begin < judged->count; begin = end++) {
        size_t first = judged->items[begin];
        while (end < judged->count && judged->items[end] == first + end - begin &&
               steps[judged->items[end]].follows)
            end++;
        /* In equal parts, since a short one would be replayed poorly. */
        for (size_t left = end - begin, parts = (left + longest - 1) / longest; parts; parts--) {
            size_t count = left / parts;
            bool lead_in = steps[first].follows && steps[first - 1].arrivals &&
                           steps[first - 1].ranks >= steps[first].ranks;
            VEC_PUSH(pieces, (struct piece){set, set->alignment->job->ranks.count, first - lead_in,
                                            count + lead_in, .has_lead_in = lead_in});
            first += count;
            left -= count;
        }
    }
    return pieces;
}

static node_id last_node_in(const struct program *program, const struct step_span *span)
{
    const struct rank_task *work = program_work_before(program, span->device.end, INT64_MAX);
    const struct rank_task *call = program_call_before(program, span->device.end, INT64_MAX, NULL);
    const struct rank_task *last = !work || (call && call->end > work->end) ? call : work;
    return last && step_span_is_present(span) ? last->end_node : NO_NODE;
}

void piece_discount_waits(struct piece *piece, int rank_index)
{
    double on_host = 0, in_all = 0;
    for (size_t i = piece->count > 1; i < piece->count; i++) {
        on_host += (double)ledger_host_time(&piece->ledgers[rank_index], i);
        in_all += (double)breakdown_length(
            &piece->set->cells[step_set_index(piece->set, rank_index, piece->first + i)]);
    }
    if (on_host < KEEPS_PACE * in_all)
        return;
    for (size_t i = 0; i < piece->count; i++) {
        const struct breakdown *cell =
            &piece->set->cells[step_set_index(piece->set, rank_index, piece->first + i)];
        ledger_limit_host_time(&piece->ledgers[rank_index], &piece->graph, i,
                               breakdown_own_time(cell));
    }
}

struct drafting {
    struct piece *piece;
    size_t first_rank_index;
};

static void draft_program(void *context, size_t index)
{
    const struct drafting *drafting = context;
    const struct piece *piece = drafting->piece;
    int rank_index = (int)(drafting->first_rank_index + index);
    program_make(&piece->programs[rank_index], piece->set, rank_index, piece->first, piece->count);
}

static void wire_program(struct piece *piece, struct wiring *wiring, int rank_index)
{
    struct program *program = &piece->programs[rank_index];
    wire_calls(wiring, program);
    wire_host(&piece->graph, program);
    wire_device(&piece->graph, program);
    piece->ledgers[rank_index] = ledger_make(&piece->graph, program);
    for (size_t i = 0; i < piece->count; i++)
        piece->last_nodes[rank_index * piece->count + i] =
            last_node_in(program, step_table_span(piece->set->table, rank_index, piece->first + i));
    program_drop_tasks(program);
    if (program->is_throttled)
        piece_discount_waits(piece, rank_index);
    piece->graph.changes.count = 0;
}

static void wire(struct piece *piece, int threads)
{
    struct wiring wiring = {piece->set->alignment, .graph = &piece->graph};
    piece->programs = xcalloc(piece->rank_count, sizeof *piece->programs);
    piece->ledgers = xcalloc(piece->rank_count, sizeof *piece->ledgers);
    piece->last_nodes = xcalloc(piece->rank_count * piece->count, sizeof(node_id));
    piece->host_time = xcalloc(piece->rank_count, sizeof(struct lapse));
    for (size_t rank_index = 0; rank_index < piece->rank_count; rank_index++) {
        if (rank_index % PROGRAMS_AT_ONCE == 0)
            parallel_for(threads,
                         min64((int64_t)(piece->rank_count - rank_index), PROGRAMS_AT_ONCE),
                         draft_program, &(struct drafting){piece, rank_index});
        wire_program(piece, &wiring, (int)rank_index);
    }
    wiring_free(&wiring);
}

static void unwire(struct piece *piece)
{
    for (size_t rank_index = 0; piece->programs && rank_index < piece->rank_count; rank_index++) {
        free(piece->ledgers[rank_index].totals);
        program_free(&piece->programs[rank_index]);
    }
    free(piece->ledgers);
    free(piece->programs);
    free(piece->last_nodes);
    free(piece->host_time);
    graph_free(&piece->graph);
    *piece = (struct piece){piece->set, piece->rank_count, piece->first, piece->count,
                            .has_lead_in = piece->has_lead_in};
}

struct visit {
    piece_vec *pieces;
    void (*use)(void *, struct piece *);
    void *context;
    int threads_for_each;
};

static void visit_piece(void *context, size_t index)
{
    const struct visit *visit = context;
    struct piece *piece = &visit->pieces->items[index];
    if (!piece->programs)
        wire(piece, visit->threads_for_each);
    visit->use(visit->context, piece);
    if (visit->pieces->count > 1) {
        unwire(piece);
        return;
    }
    graph_undo(&piece->graph);
    for (size_t rank_index = 0; rank_index < piece->rank_count; rank_index++)
        ledger_refresh(&piece->ledgers[rank_index], &piece->graph);
}

void pieces_visit(piece_vec *pieces, void (*use)(void *context, struct piece *piece), void *context)
{
    if (pieces->count == 0)
        return;
    const struct step_set *set = pieces->items->set;
    int64_t threads = set->alignment->job->threads, longest = 1;
    VEC_EACH (piece, *pieces)
        longest = max64(longest, (int64_t)piece->count);
    int64_t fitting = TASKS_AT_ONCE / (longest * (int64_t)tasks_in_a_step(set));
    int at_once = (int)max64(min64(min64(threads, fitting), (int64_t)pieces->count), 1);
    parallel_for(at_once, pieces->count, visit_piece,
                 &(struct visit){pieces, use, context, (int)(threads / at_once)});
}

void pieces_free(piece_vec *pieces)
{
    VEC_EACH (piece, *pieces)
        unwire(piece);
    VEC_FREE(*pieces);
}
