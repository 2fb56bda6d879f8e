#include "analysis/replay/replay.h"

#include <math.h>
#include <stdatomic.h>

#define MOST_UNMATCHED 0.3      /* of the exposed communication ... */
#define HARMLESS_UNMATCHED 0.02 /* ... unless it is this little of the time */
/* Of more suspects, those that are about as slow are weighed together. */
#define MOST_WEIGHED_APART 64
#define FEWEST_TO_SPARE_ONE 5
#define MODEL_REACH 3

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
static model_vec find_models(const struct piece *piece, const struct ledger *ledgers,
                             const int_vec *peers, size_t step)
{
    model_vec models = {0};
    for (size_t tried = 0; models.count == 0 && tried <= 2 * MODEL_REACH; tried++) {
        size_t near = tried % 2 ? step + (tried + 1) / 2 : step - tried / 2;
        VEC_EACH (peer, *peers)
            if (near < piece->count &&
                step_set_is_comparable(piece->set, *peer, piece->first + near))
                VEC_PUSH(models, (struct model){&ledgers[*peer], near});
    }
    return models;
}

/* A rank that lost a record is repaired in that period whether it is a suspect or not. */
static void repair_rank(struct piece *piece, int rank_index, const struct suspect *suspect,
                        const bool *is_suspect)
{
    const struct step_set *set = piece->set;
    const struct ledger *ledgers = piece->ledgers;
    enum circle_kind circle = suspect ? suspect->circle : CIRCLE_OF_STAGE;
    int_vec peers = peers_sample(&set->peers, circle, rank_index, is_suspect);
    if (peers.count == 0 && !suspect) {
        VEC_FREE(peers);
        peers = peers_sample(&set->peers, circle = CIRCLE_OF_JOB, rank_index, is_suspect);
    }
    int64_t *host_times = xcalloc(2 * piece->count, sizeof *host_times);
    for (size_t step = 0; step < piece->count; step++) {
        bool gapped = set->gapped[step_set_index(set, rank_index, piece->first + step)];
        int64_t own = ledger_host_time(&ledgers[rank_index], step), saved = 0;
        if (suspect || gapped) {
            model_vec models = find_models(piece, ledgers, &peers, step);
            saved = repair_step(&piece->graph, &ledgers[rank_index], step, &models,
                                circle == CIRCLE_OF_STAGE, !suspect);
            VEC_FREE(models);
        }
        host_times[step] = suspect ? own : own - saved;
        host_times[piece->count + step] = own - saved;
    }
    piece->host_time[rank_index] =
        (struct lapse){lower_median64(host_times, piece->count),
                       lower_median64(host_times + piece->count, piece->count)};
    free(host_times);
    VEC_KEEP(peer, peers, step_span_is_present(step_table_span(set->table, *peer, piece->first)));
    if (suspect && circle == CIRCLE_OF_STAGE &&
        step_span_is_present(step_table_span(set->table, rank_index, piece->first)))
        repair_start(&piece->graph, ledgers, rank_index, &peers);
    VEC_FREE(peers);
}

static void repair(struct piece *piece, const suspect_vec *suspects)
{
    bool *is_suspect = suspects_by_rank(suspects, piece->set);
    /* If a suspect is plainly slow, hosts that seem to take exactly as long do so because of it. */
    bool is_plain = false;
    VEC_EACH (suspect, *suspects)
        is_plain |= suspect->is_plain && !suspect->is_hidden;
    for (int rank_index = 0; is_plain && rank_index < (int)piece->rank_count; rank_index++)
        if (piece->programs[rank_index].never_rests && !is_suspect[rank_index])
            piece_discount_waits(piece, rank_index);

    bool *is_slow_for_its_stage = suspects_in_circle(suspects, piece->set, CIRCLE_OF_STAGE);
    VEC_EACH (suspect, *suspects)
        repair_rank(piece, suspect->rank_index, suspect,
                    suspect->circle == CIRCLE_OF_STAGE ? is_slow_for_its_stage : is_suspect);
    for (int rank_index = 0; rank_index < (int)piece->rank_count; rank_index++)
        if (!is_suspect[rank_index])
            repair_rank(piece, rank_index, NULL, is_suspect);
    free(is_suspect);
    free(is_slow_for_its_stage);
}

/* The times of one case. */
struct outcome {
    case_times *all;
    int number;
};

/* How much sooner than measured the period is over, on average over the ranks. */
static double lead_after(const struct piece *piece, struct outcome times, size_t step)
{
    double total = 0, count = 0;
    for (size_t rank_index = 0; rank_index < piece->rank_count; rank_index++) {
        node_id node = piece->last_nodes[rank_index * piece->count + step];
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
    const struct job_step *steps = piece->set->table->steps.items + piece->first;
    double repaired = 0, most = 0, lead = lead_after(piece, times, 0);
    for (size_t i = 1; i < piece->count; i++) {
        double gain = lead_after(piece, times, i) - lead;
        lead += gain;
        most = fmax(most, gain);
        repaired += ((double)steps[i].length - gain) / (double)(piece->count - 1);
    }
    return fmax(fmin((double)steps->length - repaired, most), 0);
}

static int64_t gain_of(const struct piece *piece, const uint8_t *repaired, struct outcome times)
{
    double gain = lead_after(piece, times, piece->count - 1);
    if (piece->has_lead_in)
        gain -= lead_after(piece, times, 0);
    else if (piece->count > 2)
        gain += gain_in_first(piece, times) - lead_after(piece, times, 0);

    /* A host's head start carries a short replay, but not a long job. */
    double length = 0, slowest_host = 0, steps = (double)(piece->count - piece->has_lead_in);
    for (size_t i = piece->has_lead_in; i < piece->count; i++)
        length += (double)piece->set->table->steps.items[piece->first + i].length;
    for (size_t rank_index = 0; piece->count > 2 && rank_index < piece->rank_count; rank_index++) {
        const struct lapse *host = &piece->host_time[rank_index];
        slowest_host =
            fmax(slowest_host, (double)(repaired[rank_index] >> times.number & 1 ? host->repaired
                                                                                 : host->measured));
    }
    return (int64_t)fmax(fmin(gain, length - slowest_host * steps), 0);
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
    uint8_t *repaired = xcalloc(piece->rank_count, sizeof *repaired);
    for (size_t first = 0; first < weighing->cases; first += GRAPH_CASES) {
        for (size_t i = 0; i < suspects->count; i++) {
            size_t left_out_of = 1 + i / weighing->batch - first;
            repaired[suspects->items[i].rank_index] =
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
                                         : COMPARE(left->rank_index, right->rank_index);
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
    for (size_t rank_index = 0; rank_index < piece->rank_count; rank_index++) {
        if (piece->programs[rank_index].never_rests)
            hosts->is_doubtful = true;
        for (size_t i = first; i < piece->count; i++)
            hosts->times[step_set_index(piece->set, rank_index, piece->first + i)] =
                ledger_host_time(&piece->ledgers[rank_index], i);
    }
}

int64_t *replay_host_times(const struct step_set *set, piece_vec *pieces, bool *doubtful)
{
    struct host_times hosts = {
        xcalloc(set->alignment->job->ranks.count * set->table->steps.count, sizeof(int64_t)),
        false};
    pieces_visit(pieces, note_host_times, &hosts);
    *doubtful |= hosts.is_doubtful;
    return hosts.times;
}

int64_t replay_weigh(const struct step_set *set, piece_vec *pieces, suspect_vec *suspects)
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
    int64_t gain = min64(gains[0], set->time - 1);
    free(gains);
    return gain;
}
