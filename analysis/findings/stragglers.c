#include "analysis/findings/stragglers.h"

#include <math.h>

#include "analysis/replay/replay.h"

/* Shares of the time that the job would take with that rank as its only fault. */
#define STRAGGLER_SHARE 0.02
#define LEAST_SHARE 0.015 /* where its peers plainly wait for it, but are nearly as slow */
/* In its late steps: beside a far worse rank, or against other stages. */
#define CLEAR_SHARE 0.035
/* Of the measured time: in that shadow where the times are a busy host's, or the steps few. */
#define LARGE_SHARE 0.10
#define FEWEST_STEPS_FOR_SECONDARY 4
#define MOST_ROUNDS 3

struct selection {
    const struct step_set *set;
    window_vec windows;
    candidate_vec candidates;
    bool can_replay, hosts_may_wait;
    int64_t gain;
};

static void estimate_gains(struct selection *selection)
{
    selection->gain = 0;
    if (selection->can_replay && selection->candidates.count)
        selection->gain = replay_weigh(selection->set, &selection->windows, &selection->candidates);
}

static bool is_worth_naming(const struct selection *selection, const struct candidate *candidate,
                            int64_t worst)
{
    const struct step_set *set = selection->set;
    const struct rank_summary *summary = &set->alignment->job->ranks.items[candidate->rank_index];
    double gain = (double)candidate->gain;
    double alone =
        (double)min64(set->usual_time, set->time - max64(selection->gain - candidate->gain, 0));
    bool is_gpu_timed =
        summary->activity.granularity == GRANULARITY_KERNELS &&
        set->table->judged.count + candidate->is_explained >= FEWEST_STEPS_FOR_SECONDARY;
    bool is_secondary = candidate->gain * 2 < worst || candidate->is_hidden;
    /* A device that waits for a worse rank shows little of its own host's delay. */
    double on_host = (double)candidate->on_host * (double)candidate->steps.count;
    bool is_masked = selection->candidates.count > 1 && fmin(on_host, gain) >= LARGE_SHARE * alone;
    if (((double)candidate->steady < STRAGGLER_SHARE * alone && !is_masked) ||
        (candidate->is_hidden && !candidate->by_host && !candidate->is_explained))
        return false;
    if (!is_secondary && !candidate->by_host &&
        (double)candidate->excess >= LARGE_SHARE * (double)set->time)
        return gain >= LEAST_SHARE * alone;
    if (selection->hosts_may_wait && !candidate->is_explained &&
        gain < (candidate->is_hidden ? LARGE_SHARE : CLEAR_SHARE) * alone)
        return false;
    if (is_secondary && !is_gpu_timed)
        return gain >= LARGE_SHARE * (double)set->time;
    double late_share = (double)candidate->steps.count / (double)set->table->judged.count;
    return gain >= STRAGGLER_SHARE * alone && (gain >= CLEAR_SHARE * late_share * alone ||
                                               !(is_secondary || candidate->scope == PEERS_IN_JOB));
}

/* Returns whether any was dropped, which changes what the others gain. */
static bool drop_minor(struct selection *selection)
{
    int64_t worst = 0;
    size_t count = selection->candidates.count;
    bool any_is_seen = false;
    VEC_EACH (candidate, selection->candidates)
        worst = max64(worst, candidate->gain);
    VEC_EACH (candidate, selection->candidates)
        any_is_seen |= !candidate->is_hidden && is_worth_naming(selection, candidate, worst);
    VEC_EACH (candidate, selection->candidates)
        if (!any_is_seen || !is_worth_naming(selection, candidate, worst))
            VEC_FREE(candidate->steps);
    VEC_KEEP(candidate, selection->candidates, candidate->steps.count);
    return selection->candidates.count < count;
}

static bool drop_uncertain(candidate_vec *candidates)
{
    bool any_was_seen = false;
    VEC_EACH (candidate, *candidates) {
        any_was_seen |= !candidate->is_beyond_clock_error && !candidate->is_hidden;
        if (!candidate->is_beyond_clock_error)
            VEC_FREE(candidate->steps);
    }
    VEC_KEEP(candidate, *candidates, candidate->steps.count);
    return any_was_seen;
}

/* When all ranks of a stage have more to do than the other stages, that is how the model was cut
 * up, and no rank's fault. */
static void set_heavy_stages_apart(struct analysis *analysis, struct selection *selection)
{
    const struct step_set *set = selection->set;
    VEC_EACH (candidate, selection->candidates) {
        if (candidate->scope != PEERS_IN_JOB ||
            peers_group(&set->peers, PEERS_IN_STAGE, candidate->rank_index)->count == 1)
            continue;
        struct diagnosis diagnosis = cause_find(set, candidate, &selection->candidates);
        evidence_free(&diagnosis.evidence);
        if (diagnosis.cause != CAUSE_WORKLOAD && diagnosis.cause != CAUSE_INPUT)
            continue;
        if ((double)candidate->excess >= CLEAR_SHARE * (double)set->time) {
            VEC_PUSH(analysis->heavy_stages.ranks,
                     analysis->job->ranks.items[candidate->rank_index].rank);
            analysis->heavy_stages.excess = max64(analysis->heavy_stages.excess, candidate->excess);
        }
        VEC_FREE(candidate->steps);
    }
    VEC_KEEP(candidate, selection->candidates, candidate->steps.count);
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

static struct diagnosis diagnose(const struct selection *selection, struct candidate *candidate)
{
    static const unsigned parts[CAUSE_COUNT] = {[CAUSE_INPUT] = 1U << PART_INPUT | 1U << PART_IDLE,
                                                [CAUSE_HOST] = 1U << PART_INPUT | 1U << PART_IDLE,
                                                [CAUSE_MEMCPY] = 1U << PART_COPIES};
    struct diagnosis first = cause_find(selection->set, candidate, &selection->candidates);
    if (!candidate_refine_timing(candidate, selection->set, parts[first.cause]))
        return first;
    evidence_free(&first.evidence);
    return cause_find(selection->set, candidate, &selection->candidates);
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
static int64_t cost_of(const struct step_set *set, const struct candidate *candidate,
                       const bool *is_named)
{
    int_vec peers = peers_sample(&set->peers, candidate->scope, candidate->rank_index, is_named);
    int64_t longest = 0;
    VEC_EACH (peer, peers)
        longest = max64(longest, exposed_wait(set, *peer));
    VEC_FREE(peers);
    return min64(max64(min64(candidate->on_device, longest), candidate->gain), set->time);
}

static void name(struct analysis *analysis, struct selection *selection)
{
    const struct step_set *set = selection->set;
    int64_t steps = (int64_t)analysis->judged.steps;
    /* A stage with no file breaks the chain from one stage to the next. */
    bool can_predict =
        selection->can_replay && !(set->peers.is_pipeline && analysis->job->missing_ranks.count);
    bool *is_named = candidates_by_rank(&selection->candidates, set);
    VEC_EACH (candidate, selection->candidates) {
        struct diagnosis diagnosis = diagnose(selection, candidate);
        int64_t cost = cost_of(set, candidate, is_named);
        VEC_PUSH(analysis->stragglers,
                 (struct straggler){.summary = &analysis->job->ranks.items[candidate->rank_index],
                                    .cost = cost,
                                    .gain = can_predict ? candidate->gain : UNKNOWN,
                                    .cost_per_step = steps ? cost / steps : UNKNOWN,
                                    .diagnosis = diagnosis,
                                    .timing = candidate->timing,
                                    .steps = candidate->steps,
                                    .is_hidden = candidate->is_hidden,
                                    .against_other_stages = candidate->scope == PEERS_IN_JOB});
        candidate->steps = (index_vec){0};
    }
    VEC_SORT(analysis->stragglers, by_falling_cost);
    find_slow_hosts(analysis, is_named);
    analysis->gain = can_predict ? selection->gain : UNKNOWN;
    free(is_named);
}

bool stragglers_name(struct analysis *analysis, const struct step_set *set)
{
    struct selection selection = {set, windows_plan(set), .can_replay = replay_is_possible(set)};
    if (candidates_find(&selection.candidates, set) && selection.can_replay) {
        int64_t *host_times = replay_host_times(set, &selection.windows, &selection.hosts_may_wait);
        candidates_find_on_hosts(&selection.candidates, set, host_times);
        free(host_times);
    }
    bool hidden_by_clocks = drop_uncertain(&selection.candidates);
    set_heavy_stages_apart(analysis, &selection);
    estimate_gains(&selection);
    for (int round = 0; round < MOST_ROUNDS && drop_minor(&selection); round++)
        estimate_gains(&selection);
    windows_free(&selection.windows);
    name(analysis, &selection);
    candidates_free(&selection.candidates);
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
