#include "analysis/replay.h"

#include <math.h>

#include "analysis/repair.h"
#include "analysis/wiring.h"

#define MOST_UNMATCHED 0.3      /* of the exposed communication ... */
#define HARMLESS_UNMATCHED 0.02 /* ... unless it is this little of the time */
#define MOST_WEIGHED_APART                                                                         \
    64 /* of more suspects, those that are about as slow are weighed together */
/* A long run is replayed in pieces of about so many tasks, to bound the memory. */
#define TASKS_IN_A_PIECE 1000000
#define FEWEST_PERIODS_IN_A_PIECE 8
#define FEWEST_TO_SPARE_ONE 5
#define KEEPS_PACE 0.94
#define MODEL_REACH 3

bool replay_is_possible(const struct trial *trial)
{
    double unmatched = 0, exposed = 0, time = 0;
    for (size_t slot = 0; slot < trial->alignment->job->ranks.count; slot++) {
        VEC_EACH (period, trial->table->judged) {
            const struct breakdown *cell = &trial->cells[trial_index(trial, slot, *period)];
            unmatched += (double)cell->parts[PART_UNMATCHED];
            exposed += (double)(breakdown_length(cell) - breakdown_own_time(cell));
            time += (double)breakdown_length(cell);
        }
    }
    return unmatched <= MOST_UNMATCHED * exposed || unmatched <= HARMLESS_UNMATCHED * time;
}

/* Periods in a row. The first may be there only to bring the ranks into their stride. */
struct piece {
    const struct trial *trial;
    size_t slots, first, count;
    bool has_lead_in;
    struct graph graph;
    struct program *programs; /* by slot, like the next */
    struct ledger *ledgers;
    node_id *last_nodes;     /* by slot and period: the device's last in it, or NO_NODE */
    struct lapse *host_time; /* by slot, in its usual period */
};

static node_id last_node_in(const struct program *program, const struct stay *stay)
{
    const struct task *work = program_work_before(program, stay->device.end, INT64_MAX);
    const struct task *call = program_call_before(program, stay->device.end, INT64_MAX, NULL);
    const struct task *last = !work || (call && call->end > work->end) ? call : work;
    return last && stay_is_present(stay) ? last->end_node : NO_NODE;
}

/* In that period if any is sound in it, or else in the nearest. */
static model_vec find_models(const struct piece *piece, const struct ledger *ledgers,
                             const int_vec *peers, size_t period)
{
    model_vec models = {0};
    for (size_t tried = 0; models.count == 0 && tried <= 2 * MODEL_REACH; tried++) {
        size_t near = tried % 2 ? period + (tried + 1) / 2 : period - tried / 2;
        VEC_EACH (peer, *peers)
            if (near < piece->count && trial_is_sound(piece->trial, *peer, piece->first + near))
                VEC_PUSH(models, (struct model){&ledgers[*peer], near});
    }
    return models;
}

/* A rank that lost a record is repaired in that period whether it is a suspect or not. */
static void repair_rank(struct piece *piece, int slot, const struct suspect *suspect,
                        const bool *is_suspect)
{
    const struct trial *trial = piece->trial;
    const struct ledger *ledgers = piece->ledgers;
    enum circle_kind circle = suspect ? suspect->circle : CIRCLE_OF_STAGE;
    int_vec peers = peers_sample(&trial->peers, circle, slot, is_suspect);
    if (peers.count == 0 && !suspect) {
        VEC_FREE(peers);
        peers = peers_sample(&trial->peers, circle = CIRCLE_OF_JOB, slot, is_suspect);
    }
    int64_t *host_times = xcalloc(2 * piece->count, sizeof *host_times);
    for (size_t period = 0; period < piece->count; period++) {
        bool gapped = trial->gapped[trial_index(trial, slot, piece->first + period)];
        int64_t own = ledger_host_time(&ledgers[slot], period), saved = 0;
        if (suspect || gapped) {
            model_vec models = find_models(piece, ledgers, &peers, period);
            saved = repair_period(&piece->graph, &ledgers[slot], period, &models,
                                  circle == CIRCLE_OF_STAGE, !suspect);
            VEC_FREE(models);
        }
        host_times[period] = suspect ? own : own - saved;
        host_times[piece->count + period] = own - saved;
    }
    piece->host_time[slot] =
        (struct lapse){lower_median64(host_times, piece->count),
                       lower_median64(host_times + piece->count, piece->count)};
    free(host_times);
    VEC_KEEP(peer, peers, stay_is_present(timetable_stay(trial->table, *peer, piece->first)));
    if (suspect && circle == CIRCLE_OF_STAGE &&
        stay_is_present(timetable_stay(trial->table, slot, piece->first)))
        repair_start(&piece->graph, ledgers, slot, &peers);
    VEC_FREE(peers);
}

/* If the host only just keeps pace, takes it that it was held up, unseen, for as long as the device
 * was. */
static void discount_waits(struct piece *piece, int slot)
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

static void wire(struct piece *piece)
{
    struct wiring wiring = {piece->trial->alignment, .graph = &piece->graph};
    piece->programs = xcalloc(piece->slots, sizeof *piece->programs);
    piece->ledgers = xcalloc(piece->slots, sizeof *piece->ledgers);
    piece->last_nodes = xcalloc(piece->slots * piece->count, sizeof(node_id));
    piece->host_time = xcalloc(piece->slots, sizeof(struct lapse));
    for (int slot = 0; slot < (int)piece->slots; slot++) {
        struct program *program = &piece->programs[slot];
        program_make(program, piece->trial, slot, piece->first, piece->count);
        wire_calls(&wiring, program);
        wire_host(&piece->graph, program);
        wire_device(&piece->graph, program);
        piece->ledgers[slot] = ledger_make(&piece->graph, program);
        for (size_t i = 0; i < piece->count; i++)
            piece->last_nodes[slot * piece->count + i] =
                last_node_in(program, timetable_stay(piece->trial->table, slot, piece->first + i));
        program_drop_tasks(program);
        if (program->is_throttled)
            discount_waits(piece, slot);
    }
    wiring_free(&wiring);
}

static void piece_free(struct piece *piece)
{
    for (size_t slot = 0; slot < piece->slots; slot++) {
        free(piece->ledgers[slot].totals);
        program_free(&piece->programs[slot]);
    }
    free(piece->ledgers);
    free(piece->programs);
    free(piece->last_nodes);
    free(piece->host_time);
    graph_free(&piece->graph);
}

static void repair(struct piece *piece, const suspect_vec *suspects)
{
    bool *is_suspect = suspects_by_slot(suspects, piece->trial);
    /* If a suspect is plainly slow, hosts that seem to take exactly as long do so because of it. */
    bool is_plain = false;
    VEC_EACH (suspect, *suspects)
        is_plain |= suspect->is_plain && !suspect->is_hidden;
    for (int slot = 0; is_plain && slot < (int)piece->slots; slot++)
        if (piece->programs[slot].never_rests && !is_suspect[slot])
            discount_waits(piece, slot);

    bool *is_slow_for_its_stage = suspects_in_circle(suspects, piece->trial, CIRCLE_OF_STAGE);
    VEC_EACH (suspect, *suspects)
        repair_rank(piece, suspect->slot, suspect,
                    suspect->circle == CIRCLE_OF_STAGE ? is_slow_for_its_stage : is_suspect);
    for (int slot = 0; slot < (int)piece->slots; slot++)
        if (!is_suspect[slot])
            repair_rank(piece, slot, NULL, is_suspect);
    free(is_suspect);
    free(is_slow_for_its_stage);
}

/* How much sooner than measured the period is over, on average over the ranks. */
static double lead_after(const struct piece *piece, const int64_t *times, size_t period)
{
    double total = 0, count = 0;
    for (size_t slot = 0; slot < piece->slots; slot++) {
        node_id node = piece->last_nodes[slot * piece->count + period];
        total += node == NO_NODE ? 0 : (double)(piece->graph.nodes.items[node].time - times[node]);
        count += node != NO_NODE;
    }
    return count ? total / count : 0;
}

/* The trace shows only part of what led up to its first period. So that one is taken to become
 * like the others, as far as any of them gained as much. */
static double gain_in_first(const struct piece *piece, const int64_t *times)
{
    const struct period *periods = piece->trial->table->periods.items + piece->first;
    double repaired = 0, most = 0, lead = lead_after(piece, times, 0);
    for (size_t i = 1; i < piece->count; i++) {
        double gain = lead_after(piece, times, i) - lead;
        lead += gain;
        most = fmax(most, gain);
        repaired += ((double)periods[i].length - gain) / (double)(piece->count - 1);
    }
    return fmax(fmin((double)periods->length - repaired, most), 0);
}

static int64_t gain_of(const struct piece *piece, const bool *repaired, int64_t *times)
{
    graph_run(&piece->graph, repaired, times);
    double gain = lead_after(piece, times, piece->count - 1);
    if (piece->has_lead_in)
        gain -= lead_after(piece, times, 0);
    else if (piece->count > 2)
        gain += gain_in_first(piece, times) - lead_after(piece, times, 0);

    /* A host's head start carries a short replay, but not a long job. */
    double length = 0, slowest_host = 0, periods = (double)(piece->count - piece->has_lead_in);
    for (size_t i = piece->has_lead_in; i < piece->count; i++)
        length += (double)piece->trial->table->periods.items[piece->first + i].length;
    for (size_t slot = 0; piece->count > 2 && slot < piece->slots; slot++) {
        const struct lapse *host = &piece->host_time[slot];
        slowest_host =
            fmax(slowest_host, (double)(repaired[slot] ? host->repaired : host->measured));
    }
    return (int64_t)fmax(fmin(gain, length - slowest_host * periods), 0);
}

static int64_t weigh_piece(struct piece *piece, suspect_vec *suspects)
{
    repair(piece, suspects);
    graph_order(&piece->graph);
    int64_t *times = xcalloc(piece->graph.nodes.count, sizeof *times);
    bool *repaired = suspects_by_slot(suspects, piece->trial);
    int64_t gain = gain_of(piece, repaired, times);
    size_t batch = 1 + suspects->count / MOST_WEIGHED_APART;
    for (size_t first = 0; first < suspects->count; first += batch) {
        size_t end = first + batch < suspects->count ? first + batch : suspects->count;
        for (size_t i = first; i < end; i++)
            repaired[suspects->items[i].slot] = false;
        int64_t alone = gain - gain_of(piece, repaired, times);
        for (size_t i = first; i < end; i++) {
            repaired[suspects->items[i].slot] = true;
            suspects->items[i].gain += alone;
        }
    }
    free(repaired);
    free(times);
    return gain;
}

static size_t periods_in_a_piece(const struct trial *trial)
{
    size_t tasks = 1;
    VEC_EACH (digest, trial->alignment->job->ranks)
        tasks += digest->compute.count + digest->calls.count + digest->exchanges.count;
    return FEWEST_PERIODS_IN_A_PIECE + TASKS_IN_A_PIECE * trial->table->periods.count / tasks;
}

static int by_falling_excess(const void *a, const void *b)
{
    const struct suspect *left = a, *right = b;
    return left->excess != right->excess ? COMPARE(right->excess, left->excess)
                                         : COMPARE(left->slot, right->slot);
}

/* `next` is a place among the judged periods, and moves on. False when none is left. */
static bool take_piece(struct piece *piece, const struct trial *trial, size_t *next)
{
    const index_vec *judged = &trial->table->judged;
    const struct period *periods = trial->table->periods.items;
    size_t begin = *next, end = begin + 1, longest = periods_in_a_piece(trial);
    if (begin == judged->count)
        return false;
    size_t first = judged->items[begin];
    while (end < judged->count && end - begin < longest &&
           judged->items[end] == first + end - begin && periods[judged->items[end]].follows)
        end++;
    bool lead_in = periods[first].follows && periods[first - 1].arrivals &&
                   periods[first - 1].ranks >= periods[first].ranks;
    *piece = (struct piece){trial, trial->alignment->job->ranks.count, first - lead_in,
                            end - begin + lead_in, .has_lead_in = lead_in};
    *next = end;
    wire(piece);
    return true;
}

int64_t *replay_host_times(const struct trial *trial, bool *doubtful)
{
    int64_t *times =
        xcalloc(trial->alignment->job->ranks.count * trial->table->periods.count, sizeof *times);
    struct piece piece;
    for (size_t next = 0; take_piece(&piece, trial, &next); piece_free(&piece)) {
        /* A host that is ahead did part of the first period before the trace began. */
        size_t first = piece.has_lead_in || piece.count >= FEWEST_TO_SPARE_ONE;
        for (size_t slot = 0; slot < piece.slots; slot++)
            *doubtful |= piece.programs[slot].never_rests;
        for (size_t slot = 0; slot < piece.slots; slot++)
            for (size_t i = first; i < piece.count; i++)
                times[trial_index(trial, slot, piece.first + i)] =
                    ledger_host_time(&piece.ledgers[slot], i);
    }
    return times;
}

int64_t replay_weigh(const struct trial *trial, suspect_vec *suspects)
{
    int64_t gain = 0;
    struct piece piece;
    VEC_SORT(*suspects, by_falling_excess);
    VEC_EACH (suspect, *suspects)
        suspect->gain = 0;
    for (size_t next = 0; take_piece(&piece, trial, &next); piece_free(&piece))
        gain += weigh_piece(&piece, suspects);
    VEC_EACH (suspect, *suspects)
        suspect->gain =
            max64(suspects->count >= MOST_WEIGHED_APART ? min64(suspect->gain, suspect->excess)
                                                        : suspect->gain,
                  0);
    return min64(gain, trial->time - 1);
}
