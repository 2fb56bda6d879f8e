#include "analysis/replay/window.h"

#include "analysis/replay/build.h"
#include "base/tasks/parallel.h"

#define TASKS_IN_A_PIECE 200000
#define TASKS_AT_ONCE (8 * TASKS_IN_A_PIECE)
#define FEWEST_PERIODS_IN_A_PIECE 8
#define PROGRAMS_AT_ONCE 64
#define KEEPS_PACE 0.96

static size_t tasks_in_a_period(const struct trial *trial)
{
    size_t tasks = 0;
    VEC_EACH (digest, trial->alignment->job->ranks)
        tasks += digest->compute.count + digest->calls.count + digest->exchanges.count;
    return 1 + tasks / max64((int64_t)trial->table->periods.count, 1);
}

piece_vec pieces_plan(const struct trial *trial)
{
    const index_vec *judged = &trial->table->judged;
    const struct period *periods = trial->table->periods.items;
    size_t longest = FEWEST_PERIODS_IN_A_PIECE + TASKS_IN_A_PIECE / tasks_in_a_period(trial);
    piece_vec pieces = {0};
    for (size_t begin = 0, end = 1; begin < judged->count; begin = end++) {
        size_t first = judged->items[begin];
        while (end < judged->count && judged->items[end] == first + end - begin &&
               periods[judged->items[end]].follows)
            end++;
        /* In equal parts, since a short one would be replayed poorly. */
        for (size_t left = end - begin, parts = (left + longest - 1) / longest; parts; parts--) {
            size_t count = left / parts;
            bool lead_in = periods[first].follows && periods[first - 1].arrivals &&
                           periods[first - 1].ranks >= periods[first].ranks;
            VEC_PUSH(pieces,
                     (struct piece){trial, trial->alignment->job->ranks.count, first - lead_in,
                                    count + lead_in, .has_lead_in = lead_in});
            first += count;
            left -= count;
        }
    }
    return pieces;
}

static node_id last_node_in(const struct program *program, const struct stay *stay)
{
    const struct task *work = program_work_before(program, stay->device.end, INT64_MAX);
    const struct task *call = program_call_before(program, stay->device.end, INT64_MAX, NULL);
    const struct task *last = !work || (call && call->end > work->end) ? call : work;
    return last && stay_is_present(stay) ? last->end_node : NO_NODE;
}

void piece_discount_waits(struct piece *piece, int slot)
{
    double on_host = 0, in_all = 0;
    for (size_t i = piece->count > 1; i < piece->count; i++) {
        on_host += (double)ledger_host_time(&piece->ledgers[slot], i);
        in_all += (double)breakdown_length(
            &piece->trial->cells[trial_index(piece->trial, slot, piece->first + i)]);
    }
    if (on_host < KEEPS_PACE * in_all)
        return;
    for (size_t i = 0; i < piece->count; i++) {
        const struct breakdown *cell =
            &piece->trial->cells[trial_index(piece->trial, slot, piece->first + i)];
        ledger_limit_host_time(&piece->ledgers[slot], &piece->graph, i, breakdown_own_time(cell));
    }
}

struct drafting {
    struct piece *piece;
    size_t first_slot;
};

static void draft_program(void *context, size_t index)
{
    const struct drafting *drafting = context;
    const struct piece *piece = drafting->piece;
    int slot = (int)(drafting->first_slot + index);
    program_make(&piece->programs[slot], piece->trial, slot, piece->first, piece->count);
}

static void wire_program(struct piece *piece, struct wiring *wiring, int slot)
{
    struct program *program = &piece->programs[slot];
    wire_calls(wiring, program);
    wire_host(&piece->graph, program);
    wire_device(&piece->graph, program);
    piece->ledgers[slot] = ledger_make(&piece->graph, program);
    for (size_t i = 0; i < piece->count; i++)
        piece->last_nodes[slot * piece->count + i] =
            last_node_in(program, timetable_stay(piece->trial->table, slot, piece->first + i));
    program_drop_tasks(program);
    if (program->is_throttled)
        piece_discount_waits(piece, slot);
    piece->graph.changes.count = 0;
}

static void wire(struct piece *piece, int threads)
{
    struct wiring wiring = {piece->trial->alignment, .graph = &piece->graph};
    piece->programs = xcalloc(piece->slots, sizeof *piece->programs);
    piece->ledgers = xcalloc(piece->slots, sizeof *piece->ledgers);
    piece->last_nodes = xcalloc(piece->slots * piece->count, sizeof(node_id));
    piece->host_time = xcalloc(piece->slots, sizeof(struct lapse));
    for (size_t slot = 0; slot < piece->slots; slot++) {
        if (slot % PROGRAMS_AT_ONCE == 0)
            parallel_for(threads, min64((int64_t)(piece->slots - slot), PROGRAMS_AT_ONCE),
                         draft_program, &(struct drafting){piece, slot});
        wire_program(piece, &wiring, (int)slot);
    }
    wiring_free(&wiring);
}

static void unwire(struct piece *piece)
{
    for (size_t slot = 0; piece->programs && slot < piece->slots; slot++) {
        free(piece->ledgers[slot].totals);
        program_free(&piece->programs[slot]);
    }
    free(piece->ledgers);
    free(piece->programs);
    free(piece->last_nodes);
    free(piece->host_time);
    graph_free(&piece->graph);
    *piece = (struct piece){piece->trial, piece->slots, piece->first, piece->count,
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
    for (size_t slot = 0; slot < piece->slots; slot++)
        ledger_refresh(&piece->ledgers[slot], &piece->graph);
}

void pieces_visit(piece_vec *pieces, void (*use)(void *context, struct piece *piece), void *context)
{
    if (pieces->count == 0)
        return;
    const struct trial *trial = pieces->items->trial;
    int64_t threads = trial->alignment->job->threads, longest = 1;
    VEC_EACH (piece, *pieces)
        longest = max64(longest, (int64_t)piece->count);
    int64_t fitting = TASKS_AT_ONCE / (longest * (int64_t)tasks_in_a_period(trial));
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
