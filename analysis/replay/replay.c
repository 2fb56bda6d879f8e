#include "analysis/replay/replay.h"

#include <math.h>
#include <stdatomic.h>

#define MOST_UNMATCHED 0.3      /* of the exposed communication ... */
#define HARMLESS_UNMATCHED 0.02 /* ... unless it is this little of the time */
/* Of more suspects, those that are about as slow are weighed together. */
#define MOST_WEIGHED_APART 64
#define FEWEST_TO_SPARE_ONE 5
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

static void repair(struct piece *piece, const suspect_vec *suspects)
{
    bool *is_suspect = suspects_by_slot(suspects, piece->trial);
    /* If a suspect is plainly slow, hosts that seem to take exactly as long do so because of it. */
    bool is_plain = false;
    VEC_EACH (suspect, *suspects)
        is_plain |= suspect->is_plain && !suspect->is_hidden;
    for (int slot = 0; is_plain && slot < (int)piece->slots; slot++)
        if (piece->programs[slot].never_rests && !is_suspect[slot])
            piece_discount_waits(piece, slot);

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

/* The times of one case. */
struct outcome {
    case_times *all;
    int number;
};

/* How much sooner than measured the period is over, on average over the ranks. */
static double lead_after(const struct piece *piece, struct outcome times, size_t period)
{
    double total = 0, count = 0;
    for (size_t slot = 0; slot < piece->slots; slot++) {
        node_id node = piece->last_nodes[slot * piece->count + period];
        total +=
            node == NO_NODE
                ? 0
                : (double)(piece->graph.nodes.items[node].time - times.all[node][times.number]);
        count += node != NO_NODE;
    }
    return count ? total / count : 0;
}

/* The trace shows only part of what led up to its first period. So that one is taken to become
 * like the others, as far as any of them gained as much. */
static double gain_in_first(const struct piece *piece, struct outcome times)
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

static int64_t gain_of(const struct piece *piece, const uint8_t *repaired, struct outcome times)
{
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
            fmax(slowest_host,
                 (double)(repaired[slot] >> times.number & 1 ? host->repaired : host->measured));
    }
    return (int64_t)fmax(fmin(gain, length - slowest_host * periods), 0);
}

/* Case 0 has every suspect repaired, and each later one all but one batch of them. */
struct weighing {
    const piece_vec *pieces;
    const suspect_vec *suspects;
    size_t batch, cases;
    int64_t *gains; /* by piece and case */
};

static void weigh_piece(void *context, struct piece *piece)
{
    const struct weighing *weighing = context;
    const suspect_vec *suspects = weighing->suspects;
    int64_t *gains = weighing->gains + (piece - weighing->pieces->items) * weighing->cases;
    repair(piece, suspects);
    graph_order(&piece->graph);
    case_times *times = xmalloc(piece->graph.nodes.count * sizeof *times);
    uint8_t *repaired = xcalloc(piece->slots, sizeof *repaired);
    for (size_t first = 0; first < weighing->cases; first += GRAPH_CASES) {
        for (size_t i = 0; i < suspects->count; i++) {
            size_t left_out_of = 1 + i / weighing->batch - first;
            repaired[suspects->items[i].slot] =
                ~(left_out_of < GRAPH_CASES ? 1U << left_out_of : 0);
        }
        graph_run(&piece->graph, repaired, times);
        for (int i = 0; i < GRAPH_CASES && first + i < weighing->cases; i++)
            gains[first + i] = gain_of(piece, repaired, (struct outcome){times, i});
    }
    free(repaired);
    free(times);
}

static int by_falling_excess(const void *a, const void *b)
{
    const struct suspect *left = a, *right = b;
    return left->excess != right->excess ? COMPARE(right->excess, left->excess)
                                         : COMPARE(left->slot, right->slot);
}

struct host_times {
    int64_t *times;
    atomic_bool is_doubtful;
};

static void note_host_times(void *context, struct piece *piece)
{
    struct host_times *hosts = context;
    /* A host that is ahead did part of the first period before the trace began. */
    size_t first = piece->has_lead_in || piece->count >= FEWEST_TO_SPARE_ONE;
    for (size_t slot = 0; slot < piece->slots; slot++) {
        if (piece->programs[slot].never_rests)
            hosts->is_doubtful = true;
        for (size_t i = first; i < piece->count; i++)
            hosts->times[trial_index(piece->trial, slot, piece->first + i)] =
                ledger_host_time(&piece->ledgers[slot], i);
    }
}

int64_t *replay_host_times(const struct trial *trial, piece_vec *pieces, bool *doubtful)
{
    struct host_times hosts = {
        xcalloc(trial->alignment->job->ranks.count * trial->table->periods.count, sizeof(int64_t)),
        false};
    pieces_visit(pieces, note_host_times, &hosts);
    *doubtful |= hosts.is_doubtful;
    return hosts.times;
}

int64_t replay_weigh(const struct trial *trial, piece_vec *pieces, suspect_vec *suspects)
{
    size_t batch = 1 + suspects->count / MOST_WEIGHED_APART;
    size_t cases = 1 + (suspects->count + batch - 1) / batch;
    int64_t *gains = xcalloc((pieces->count + 1) * cases, sizeof *gains);
    VEC_SORT(*suspects, by_falling_excess);
    pieces_visit(pieces, weigh_piece, &(struct weighing){pieces, suspects, batch, cases, gains});
    for (size_t i = cases; i < pieces->count * cases; i++)
        gains[i % cases] += gains[i];
    VEC_EACH (suspect, *suspects) {
        int64_t alone = gains[0] - gains[1 + (suspect - suspects->items) / batch];
        suspect->gain =
            max64(suspects->count >= MOST_WEIGHED_APART ? min64(alone, suspect->excess) : alone, 0);
    }
    int64_t gain = min64(gains[0], trial->time - 1);
    free(gains);
    return gain;
}
