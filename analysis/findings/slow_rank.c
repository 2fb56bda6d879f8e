/* Detects ranks that steadily hold up the job, and says why each is slow. They form one finding,
 * since slow ranks hide each other: fixing only one of two gains nothing. */
#include <math.h>

#include "analysis/findings/finding.h"

/* Shares of the time that the job would take with that rank as its only fault. */
#define STRAGGLER_SHARE 0.02
#define MIN_SHARE 0.015  /* where its peers clearly wait for it, but are nearly as slow */
#define LARGE_SHARE 0.10 /* where the evidence is weak: noisy host times, or few steps */
/* A secondary rank is hidden by a slower one, or gains under half as much. */
#define MIN_STEPS_FOR_SECONDARY 4
#define MAX_ROUNDS 3

struct selection {
    const struct step_set *set;
    struct replay *replay;
    bool hosts_may_wait; /* as in struct shortlist */
    candidate_vec candidates;
    int64_t gain; /* with all of them fixed */
};

/* The caller frees the edits. */
static struct what_if fix_for(const candidate_vec *candidates)
{
    struct what_if fix = {0};
    VEC_EACH (candidate, *candidates) {
        VEC_PUSH(fix.edits, (struct edit){candidate->rank_index, candidate->scope});
        /* If a rank is clearly slow, hosts that take exactly as long are waiting for it. */
        fix.discounts_host_waits |= candidate->is_explained && !candidate->is_hidden;
    }
    return fix;
}

static int by_falling_excess(const void *a, const void *b)
{
    const struct candidate *left = a, *right = b;
    return left->excess != right->excess ? COMPARE(right->excess, left->excess)
                                         : COMPARE(left->rank_index, right->rank_index);
}

static void estimate_gains(struct selection *selection)
{
    candidate_vec *candidates = &selection->candidates;
    selection->gain = 0;
    if (!selection->replay->is_possible || candidates->count == 0)
        return;
    /* If the replay takes them in batches, those of a batch are then about equally slow. */
    VEC_SORT(*candidates, by_falling_excess);
    struct what_if fix = fix_for(candidates);
    int64_t *gains = xcalloc(candidates->count, sizeof *gains);
    selection->gain = replay_gain_by_edit(selection->replay, &fix, gains);
    VEC_EACH (candidate, *candidates) {
        candidate->gain = gains[candidate - candidates->items];
        if (candidates->count >= REPLAY_BATCHES_FROM)
            candidate->gain = max64(min64(candidate->gain, candidate->excess), 0);
    }
    free(gains);
    VEC_FREE(fix.edits);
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
        set->table->judged.count + candidate->is_explained >= MIN_STEPS_FOR_SECONDARY;
    bool is_secondary = candidate->gain * 2 < worst || candidate->is_hidden;
    /* A device that waits for a slower rank shows little of its own host's delay. */
    double on_host = (double)candidate->on_host * (double)candidate->steps.count;
    bool is_masked = selection->candidates.count > 1 && fmin(on_host, gain) >= LARGE_SHARE * alone;
    if (((double)candidate->steady < STRAGGLER_SHARE * alone && !is_masked) ||
        (candidate->is_hidden && !candidate->by_host && !candidate->is_explained))
        return false;
    if (!is_secondary && !candidate->by_host &&
        (double)candidate->excess >= LARGE_SHARE * (double)set->time)
        return gain >= MIN_SHARE * alone;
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

static int by_falling_cost(const void *a, const void *b)
{
    const struct straggler *left = a, *right = b;
    return left->cost != right->cost ? COMPARE(right->cost, left->cost)
                                     : COMPARE(left->summary->rank, right->summary->rank);
}

static void find_slow_hosts(straggler_vec *stragglers, const struct job *job, const bool *is_named)
{
    struct host {
        size_t ranks, named;
    } *hosts = xcalloc(job->ranks.count, sizeof *hosts);
    struct names names = {0};
    VEC_EACH (summary, job->ranks) {
        struct host *host =
            &hosts[names_intern(&names, text_of(summary->host ? summary->host : ""))];
        host->ranks++;
        host->named += is_named[summary - job->ranks.items];
    }
    VEC_EACH (straggler, *stragglers) {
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
    if (!candidates_refine_timing(candidate, selection->set, parts[first.cause]))
        return first;
    evidence_free(&first.evidence);
    return cause_find(selection->set, candidate, &selection->candidates);
}

static int64_t exposed_wait(const struct step_set *set, int rank_index)
{
    int64_t total = 0;
    VEC_EACH (step, set->table->judged)
        total =
            add_clamped(total,
                        min64(set->cells[step_set_index(set, rank_index, *step)].parts[PART_WAIT],
                              MAX_DURATION),
                        MAX_TIME);
    return total;
}

/* How long its peers stand idle for it. They do not if its excess only overlaps transfers. */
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

/* Takes over the candidates' steps. */
static straggler_vec describe_stragglers(struct selection *selection, int64_t steps)
{
    const struct step_set *set = selection->set;
    const struct job *job = set->alignment->job;
    bool can_predict = replay_can_predict(selection->replay);
    bool *is_named = candidates_by_rank(&selection->candidates, set);
    straggler_vec stragglers = {0};
    VEC_EACH (candidate, selection->candidates) {
        struct diagnosis diagnosis = diagnose(selection, candidate);
        int64_t cost = cost_of(set, candidate, is_named);
        VEC_PUSH(stragglers,
                 (struct straggler){.summary = &job->ranks.items[candidate->rank_index],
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
    VEC_SORT(stragglers, by_falling_cost);
    find_slow_hosts(&stragglers, job, is_named);
    free(is_named);
    return stragglers;
}

void slow_rank_detect(const struct detector_input *input, finding_vec *found)
{
    struct selection selection = {input->set, input->replay, input->shortlist->hosts_may_wait,
                                  .candidates = candidates_copy(&input->shortlist->ranks)};
    estimate_gains(&selection);
    for (int round = 0; round < MAX_ROUNDS && drop_minor(&selection); round++)
        estimate_gains(&selection);
    if (selection.candidates.count) {
        struct finding finding = {.fix = fix_for(&selection.candidates)};
        finding.stragglers = describe_stragglers(&selection, (int64_t)input->judged->steps);
        VEC_EACH (straggler, finding.stragglers) {
            VEC_PUSH(finding.ranks, straggler->summary->rank);
            finding.cost = max64(finding.cost, straggler->cost);
        }
        VEC_PUSH(*found, finding);
    }
    candidates_free(&selection.candidates);
}
