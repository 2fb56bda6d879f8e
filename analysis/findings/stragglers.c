#include "analysis/findings/stragglers.h"

#include <math.h>

#include "analysis/replay/replay.h"

/* Shares of the time that the job would take with that rank as its only fault. */
#define STRAGGLER_SHARE 0.02
#define LEAST_SHARE 0.015 /* where its peers plainly wait for it, but are nearly as slow */
/* In its late steps: beside a far worse rank, or against other stages. */
#define CLEAR_SHARE 0.035
/* Of the measured time: in that shadow where the times are a busy host's, or the steps few. */
#define PLAIN_SHARE 0.10
#define STEPS_FOR_A_SHADOW 4
#define MOST_WEIGHINGS 3

struct weighing {
    const struct step_set *set;
    piece_vec pieces;
    suspect_vec suspects;
    bool can_replay, hosts_are_doubtful;
    int64_t gain;
};

static void weigh(struct weighing *weighing)
{
    weighing->gain = 0;
    if (weighing->can_replay && weighing->suspects.count)
        weighing->gain = replay_weigh(weighing->set, &weighing->pieces, &weighing->suspects);
}

static bool is_worth_naming(const struct weighing *weighing, const struct suspect *suspect,
                            int64_t worst)
{
    const struct step_set *set = weighing->set;
    const struct rank_summary *summary = &set->alignment->job->ranks.items[suspect->rank_index];
    double gain = (double)suspect->gain;
    double alone =
        (double)min64(set->usual_time, set->time - max64(weighing->gain - suspect->gain, 0));
    bool is_sharp = summary->activity.granularity == GRANULARITY_KERNELS &&
                    set->table->judged.count + suspect->is_plain >= STEPS_FOR_A_SHADOW;
    bool in_shadow = suspect->gain * 2 < worst || suspect->is_hidden;
    /* A device that waits for a worse rank shows little of its own host's delay. */
    double on_host = (double)suspect->on_host * (double)suspect->steps.count;
    bool is_masked = weighing->suspects.count > 1 && fmin(on_host, gain) >= PLAIN_SHARE * alone;
    if (((double)suspect->steady < STRAGGLER_SHARE * alone && !is_masked) ||
        (suspect->is_hidden && !suspect->by_host && !suspect->is_plain))
        return false;
    if (!in_shadow && !suspect->by_host &&
        (double)suspect->excess >= PLAIN_SHARE * (double)set->time)
        return gain >= LEAST_SHARE * alone;
    if (weighing->hosts_are_doubtful && !suspect->is_plain &&
        gain < (suspect->is_hidden ? PLAIN_SHARE : CLEAR_SHARE) * alone)
        return false;
    if (in_shadow && !is_sharp)
        return gain >= PLAIN_SHARE * (double)set->time;
    double late_share = (double)suspect->steps.count / (double)set->table->judged.count;
    return gain >= STRAGGLER_SHARE * alone && (gain >= CLEAR_SHARE * late_share * alone ||
                                               !(in_shadow || suspect->circle == CIRCLE_OF_JOB));
}

/* Returns whether any was dropped, which changes what the others gain. */
static bool drop_unworthy(struct weighing *weighing)
{
    int64_t worst = 0;
    size_t count = weighing->suspects.count;
    bool any_is_seen = false;
    VEC_EACH (suspect, weighing->suspects)
        worst = max64(worst, suspect->gain);
    VEC_EACH (suspect, weighing->suspects)
        any_is_seen |= !suspect->is_hidden && is_worth_naming(weighing, suspect, worst);
    VEC_EACH (suspect, weighing->suspects)
        if (!any_is_seen || !is_worth_naming(weighing, suspect, worst))
            VEC_FREE(suspect->steps);
    VEC_KEEP(suspect, weighing->suspects, suspect->steps.count);
    return weighing->suspects.count < count;
}

static bool drop_uncertain(suspect_vec *suspects)
{
    bool any_was_seen = false;
    VEC_EACH (suspect, *suspects) {
        any_was_seen |= !suspect->is_beyond_clock_error && !suspect->is_hidden;
        if (!suspect->is_beyond_clock_error)
            VEC_FREE(suspect->steps);
    }
    VEC_KEEP(suspect, *suspects, suspect->steps.count);
    return any_was_seen;
}

/* When all ranks of a stage have more to do than the other stages, that is how the model was cut
 * up, and no rank's fault. */
static void set_heavy_stages_apart(struct analysis *analysis, struct weighing *weighing)
{
    const struct step_set *set = weighing->set;
    VEC_EACH (suspect, weighing->suspects) {
        if (suspect->circle != CIRCLE_OF_JOB ||
            peers_circle(&set->peers, CIRCLE_OF_STAGE, suspect->rank_index)->count == 1)
            continue;
        struct diagnosis diagnosis = cause_find(set, suspect, &weighing->suspects);
        evidence_free(&diagnosis.evidence);
        if (diagnosis.cause != CAUSE_WORKLOAD && diagnosis.cause != CAUSE_INPUT)
            continue;
        if ((double)suspect->excess >= CLEAR_SHARE * (double)set->time) {
            VEC_PUSH(analysis->heavy_stages.ranks,
                     analysis->job->ranks.items[suspect->rank_index].rank);
            analysis->heavy_stages.excess = max64(analysis->heavy_stages.excess, suspect->excess);
        }
        VEC_FREE(suspect->steps);
    }
    VEC_KEEP(suspect, weighing->suspects, suspect->steps.count);
}

static int by_falling_cost(const void *a, const void *b)
{
    const struct straggler *left = a, *right = b;
    return left->cost != right->cost ? COMPARE(right->cost, left->cost)
                                     : COMPARE(left->summary->rank, right->summary->rank);
}

static void find_slow_hosts(struct analysis *analysis, const bool *is_named)
{
    struct host {
        size_t ranks, named;
    } *hosts = xcalloc(analysis->job->ranks.count, sizeof *hosts);
    struct names names = {0};
    VEC_EACH (summary, analysis->job->ranks) {
        struct host *host =
            &hosts[names_intern(&names, text_of(summary->host ? summary->host : ""))];
        host->ranks++;
        host->named += is_named[summary - analysis->job->ranks.items];
    }
    VEC_EACH (straggler, analysis->stragglers) {
        const char *name = straggler->summary->host;
        const struct host *host = name ? &hosts[names_find(&names, text_of(name))] : NULL;
        straggler->with_whole_host = host && host->ranks > 1 && host->named == host->ranks;
    }
    names_free(&names);
    free(hosts);
}

static struct diagnosis diagnose(const struct weighing *weighing, struct suspect *suspect)
{
    static const unsigned parts[CAUSE_COUNT] = {[CAUSE_INPUT] = 1U << PART_INPUT | 1U << PART_IDLE,
                                                [CAUSE_HOST] = 1U << PART_INPUT | 1U << PART_IDLE,
                                                [CAUSE_MEMCPY] = 1U << PART_COPIES};
    struct diagnosis first = cause_find(weighing->set, suspect, &weighing->suspects);
    if (!suspects_date(suspect, weighing->set, parts[first.cause]))
        return first;
    evidence_free(&first.evidence);
    return cause_find(weighing->set, suspect, &weighing->suspects);
}

static int64_t exposed_wait(const struct step_set *set, int rank_index)
{
    int64_t total = 0;
    VEC_EACH (step, set->table->judged)
        total =
            min64(total + min64(set->cells[step_set_index(set, rank_index, *step)].parts[PART_WAIT],
                                MAX_DURATION),
                  MAX_TIME);
    return total;
}

/* How long its peers stand idle for it. Where its excess only hides transfers, they do not. */
static int64_t cost_of(const struct step_set *set, const struct suspect *suspect,
                       const bool *is_named)
{
    int_vec peers = peers_sample(&set->peers, suspect->circle, suspect->rank_index, is_named);
    int64_t longest = 0;
    VEC_EACH (peer, peers)
        longest = max64(longest, exposed_wait(set, *peer));
    VEC_FREE(peers);
    return min64(max64(min64(suspect->on_device, longest), suspect->gain), set->time);
}

static void name(struct analysis *analysis, struct weighing *weighing)
{
    const struct step_set *set = weighing->set;
    int64_t steps = (int64_t)analysis->judged.steps;
    /* A stage with no file breaks the chain from one stage to the next. */
    bool can_predict =
        weighing->can_replay && !(set->peers.is_pipeline && analysis->job->missing_ranks.count);
    bool *is_named = suspects_by_rank(&weighing->suspects, set);
    VEC_EACH (suspect, weighing->suspects) {
        struct diagnosis diagnosis = diagnose(weighing, suspect);
        int64_t cost = cost_of(set, suspect, is_named);
        VEC_PUSH(analysis->stragglers,
                 (struct straggler){.summary = &analysis->job->ranks.items[suspect->rank_index],
                                    .cost = cost,
                                    .gain = can_predict ? suspect->gain : UNKNOWN,
                                    .cost_per_step = steps ? cost / steps : UNKNOWN,
                                    .diagnosis = diagnosis,
                                    .timing = suspect->timing,
                                    .steps = suspect->steps,
                                    .is_hidden = suspect->is_hidden,
                                    .against_other_stages = suspect->circle == CIRCLE_OF_JOB});
        suspect->steps = (index_vec){0};
    }
    VEC_SORT(analysis->stragglers, by_falling_cost);
    find_slow_hosts(analysis, is_named);
    analysis->gain = can_predict ? weighing->gain : UNKNOWN;
    free(is_named);
}

bool stragglers_name(struct analysis *analysis, const struct step_set *set)
{
    struct weighing weighing = {set, pieces_plan(set), .can_replay = replay_is_possible(set)};
    if (suspects_find(&weighing.suspects, set) && weighing.can_replay) {
        int64_t *host_times =
            replay_host_times(set, &weighing.pieces, &weighing.hosts_are_doubtful);
        suspects_find_on_hosts(&weighing.suspects, set, host_times);
        free(host_times);
    }
    bool hidden_by_clocks = drop_uncertain(&weighing.suspects);
    set_heavy_stages_apart(analysis, &weighing);
    weigh(&weighing);
    for (int round = 0; round < MOST_WEIGHINGS && drop_unworthy(&weighing); round++)
        weigh(&weighing);
    pieces_free(&weighing.pieces);
    name(analysis, &weighing);
    suspects_free(&weighing.suspects);
    return hidden_by_clocks;
}

void stragglers_withdraw(struct analysis *analysis)
{
    VEC_EACH (straggler, analysis->stragglers) {
        evidence_free(&straggler->diagnosis.evidence);
        VEC_FREE(straggler->steps);
    }
    VEC_FREE(analysis->stragglers);
    VEC_FREE(analysis->heavy_stages.ranks);
    analysis->gain = UNKNOWN;
}
