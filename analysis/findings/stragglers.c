#include "analysis/findings/stragglers.h"

#include <math.h>

#include "analysis/excess/turns.h"
#include "analysis/steps/thresholds.h"
#include "analysis/where/loader_workers.h"

#define MAX_ROUNDS 3

static void mark_named(struct named_ranks *named, const straggler_vec *stragglers)
{
    VEC_EACH (straggler, *stragglers)
        for (enum peer_scope scope = straggler->candidate.scope; scope < PEER_SCOPE_COUNT; scope++)
            named->in_scope[scope][straggler->candidate.rank_index] = true;
}

struct named_ranks stragglers_by_rank(const struct stragglers *stragglers, size_t rank_count)
{
    struct named_ranks named;
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        named.in_scope[scope] = xcalloc(rank_count, sizeof(bool));
    mark_named(&named, &stragglers->named);
    VEC_EACH (other, stragglers->others)
        if (other->fault == FAULT_PAUSES)
            mark_named(&named, &(straggler_vec){other, .count = 1});
    return named;
}

void named_ranks_free(struct named_ranks *named)
{
    for (enum peer_scope scope = 0; scope < PEER_SCOPE_COUNT; scope++)
        free(named->in_scope[scope]);
}

straggler_list stragglers_with(const struct stragglers *stragglers, enum fault fault)
{
    straggler_list list = {0};
    VEC_EACH (straggler, stragglers->named)
        if (straggler->fault == fault)
            VEC_PUSH(list, straggler);
    size_t named = list.count;
    VEC_EACH (straggler, stragglers->others) {
        bool is_listed = false;
        for (size_t i = 0; i < named; i++)
            is_listed |= list.items[i]->summary == straggler->summary;
        if (straggler->fault == fault && !is_listed)
            VEC_PUSH(list, straggler);
    }
    return list;
}

/* A rank that is put right still has its own noise, which goes on costing the job. So its work is
 * cut to its peers' times these ratios. */
static void keep_noise(const struct measures *measures, const struct candidate *candidate,
                       const int_vec *peers, double *ratios)
{
    double *baseline = measure_baseline(measures, MEASURE_WORK, peers);
    bool *is_late = xcalloc(measures->steps, sizeof *is_late);
    double_vec late = {0};
    VEC_EACH (step, candidate->steps)
        is_late[step_table_judged_before(measures->set->table, *step)] = true;
    for (size_t step = 0; step < measures->steps; step++) {
        ratios[step] = measure_at(measures, MEASURE_WORK, candidate->rank_index, step) /
                       (baseline[step] > 0 ? baseline[step] : NAN);
        if (is_late[step] && !isnan(ratios[step]))
            VEC_PUSH(late, ratios[step]);
    }
    double usual = stats_median(late.items, late.count);
    for (size_t step = 0; step < measures->steps; step++) {
        double ratio = ratios[step] / (is_late[step] && usual > 0 ? usual : 1);
        ratios[step] = fabs(ratio - 1) <= BURST_SIGMAS * MAX_LASTING_NOISE ? ratio : 1;
    }
    VEC_FREE(late);
    free(is_late);
    free(baseline);
}

struct what_if stragglers_fix(const struct measures *measures, const struct named_ranks *named,
                              const straggler_list *list, struct gain *by_waits)
{
    struct what_if fix = {CHANGE_LIKE_PEERS, .cells = savings_make(measures)};
    double *savings = savings_make(measures);
    VEC_EACH (each, *list) {
        const struct candidate *candidate = &(*each)->candidate;
        size_t row = candidate->rank_index * measures->steps;
        int_vec peers = peers_baseline(&measures->set->peers, candidate->scope,
                                       candidate->rank_index, named->in_scope[candidate->scope]);
        VEC_PUSH(fix.edits,
                 (struct edit){candidate->rank_index, candidate->scope,
                               .keeps_collections = (*each)->diagnosis.detail != HOST_GC &&
                                                    !candidate->collects_more});
        /* If a rank is clearly slow, hosts that take exactly as long are waiting for it. */
        fix.discounts_host_waits |= candidate->is_explained && !candidate->is_hidden;
        keep_noise(measures, candidate, &peers, fix.cells + row);
        double *excess = measure_excess(measures, MEASURE_OWN, candidate->rank_index, &peers);
        for (size_t step = 0; step < measures->steps; step++) {
            /* A pause at the end of a step is the host's time in the next. */
            bool is_pause =
                fmax(excess[step], step ? excess[step - 1] : 0) >= candidate->pause_level;
            if (candidate->pause_level > 0 && is_pause != candidate->is_lone)
                fix.cells[row + step] = NAN;
            else
                savings[row + step] =
                    fmax(excess[step] -
                             (VEC_LAST(fix.edits).keeps_collections
                                  ? measure_at(measures, MEASURE_GC, candidate->rank_index, step)
                                  : 0),
                         0);
        }
        free(excess);
        VEC_FREE(peers);
    }
    *by_waits = gain_by_waits(measures, savings);
    return fix;
}

static int by_falling_excess(const void *a, const void *b)
{
    const struct candidate *left = &((const struct straggler *)a)->candidate,
                           *right = &((const struct straggler *)b)->candidate;
    return left->excess != right->excess ? COMPARE(right->excess, left->excess)
                                         : COMPARE(left->rank_index, right->rank_index);
}

static void estimate_gains(struct stragglers *stragglers, const struct measures *measures,
                           struct replay *replay, bool trusts_replay)
{
    straggler_vec *all = &stragglers->named;
    straggler_list list = {0};
    /* If the replay takes them in batches, those of a batch are then about equally slow. */
    VEC_SORT(*all, by_falling_excess);
    VEC_EACH (straggler, *all)
        VEC_PUSH(list, straggler);
    struct named_ranks named = stragglers_by_rank(stragglers, measures->ranks);
    struct gain by_waits;
    struct what_if fix = stragglers_fix(measures, &named, &list, &by_waits);
    double *gains = xcalloc(all->count, sizeof *gains);
    struct prediction prediction = {0};
    if (trusts_replay && replay->is_possible)
        prediction = replay_predict_by_edit(replay, &named, &fix, gains);
    bool by_replay = prediction.by_step && !gain_disagrees(measures, &by_waits, &prediction);
    stragglers->gain =
        by_replay ? to_time(stats_clamp(prediction.gain, 0, (double)measures->set->time - 1))
                  : by_waits.value;
    VEC_EACH (straggler, *all) {
        const struct candidate *candidate = &straggler->candidate;
        straggler->gain = by_replay ? to_time(gains[straggler - all->items]) : candidate->on_device;
        if (all->count >= REPLAY_BATCHES_FROM)
            straggler->gain = min64(straggler->gain, candidate->excess);
        if (by_replay || replay->is_possible)
            straggler->gain = min64(straggler->gain, stragglers->gain);
    }
    free(prediction.by_step);
    free(by_waits.by_step);
    free(gains);
    what_if_free(&fix);
    named_ranks_free(&named);
    VEC_FREE(list);
}

static bool is_worth_naming(const struct stragglers *stragglers, const struct straggler *straggler,
                            const struct step_set *set, bool hosts_may_wait)
{
    const struct candidate *candidate = &straggler->candidate;
    /* What the job would take with that rank as its only fault. */
    int64_t alone =
        min64(set->usual_time, set->time - max64(stragglers->gain - straggler->gain, 0));
    bool is_on_gpu = straggler->summary->activity.granularity == GRANULARITY_KERNELS;
    bool is_sure =
        is_on_gpu && (candidate->is_explained || (candidate->is_on_host && !hosts_may_wait));
    double least =
        candidate->may_be_behind ||
                (!is_sure && (candidate->is_hidden || (candidate->by_host && hosts_may_wait)))
            ? MIN_GAIN_OF_WAITING_RANK
        : candidate->is_hidden || candidate->scope == PEERS_IN_JOB ? MIN_CLEAR_GAIN
                                                                   : MIN_GAIN;
    /* Beside a far worse rank, that may be only what waiting does to a host. */
    if (!(candidate->is_explained && is_on_gpu) &&
        (double)straggler->gain < MIN_GAIN_OF_WAITING_RANK * (double)stragglers->gain &&
        (double)candidate->on_device < PLAIN_EXCESS * (double)set->time)
        return false;
    /* Where all hosts are nearly as slow, one that the others plainly wait for gains little alone.
     */
    if (!candidate->is_hidden && (double)candidate->on_device >= PLAIN_EXCESS * (double)set->time)
        return (double)stragglers->gain >=
               (candidate->may_be_behind ? MAX_LASTING_NOISE : MIN_GAIN) * (double)set->time;
    return (double)straggler->gain >= fmax(least * (double)alone, 1);
}

void straggler_free(struct straggler *straggler)
{
    evidence_free(&straggler->diagnosis.evidence);
    VEC_FREE(straggler->candidate.steps);
}

bool stragglers_drop_minor(struct stragglers *stragglers, const struct step_set *set,
                           bool hosts_may_wait)
{
    size_t count = stragglers->named.count;
    bool any_is_seen = false;
    VEC_EACH (straggler, stragglers->named)
        any_is_seen |= !straggler->candidate.is_hidden &&
                       is_worth_naming(stragglers, straggler, set, hosts_may_wait);
    VEC_EACH (straggler, stragglers->named)
        if (!any_is_seen || !is_worth_naming(stragglers, straggler, set, hosts_may_wait))
            straggler_free(straggler);
    VEC_KEEP(straggler, stragglers->named, straggler->candidate.steps.count);
    return stragglers->named.count < count;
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

/* How long its peers stand idle for it. They do not if its excess only overlaps transfers. */
static int64_t cost_of(const struct measures *measures, const struct straggler *straggler,
                       const bool *is_named)
{
    const struct candidate *candidate = &straggler->candidate;
    int_vec peers =
        peers_baseline(&measures->set->peers, candidate->scope, candidate->rank_index, is_named);
    double longest = 0;
    VEC_EACH (peer, peers)
        longest = fmax(longest, measure_mean(measures, MEASURE_WAIT, *peer));
    VEC_FREE(peers);
    int64_t waited = min64(candidate->on_device, to_time(longest * (double)measures->steps));
    return min64(max64(waited, straggler->gain), measures->set->time);
}

static int by_falling_cost(const void *a, const void *b)
{
    const struct straggler *left = a, *right = b;
    return left->cost != right->cost ? COMPARE(right->cost, left->cost)
                                     : COMPARE(left->summary->rank, right->summary->rank);
}

static enum fault fault_of(const struct step_set *set, const struct straggler *straggler)
{
    const struct candidate *candidate = &straggler->candidate;
    const struct timing *timing = &candidate->timing;
    const struct diagnosis *diagnosis = &straggler->diagnosis;
    bool is_now_and_then =
        set->slices_are_steps &&
        (timing->pattern == PATTERN_EVERY
             ? timing->every > 2
             : timing->pattern == PATTERN_SCATTERED && 2 * timing->count < set->slice_count);
    /* An inferred step may be one layer, and the loader runs before every first. */
    if (set->table->source == STEPS_INFERRED && timing->pattern == PATTERN_EVERY &&
        diagnosis->cause != CAUSE_HOST && diagnosis->cause != CAUSE_UNKNOWN)
        is_now_and_then = false;
    if (candidate->is_lone || is_now_and_then)
        return FAULT_PAUSES;
    if (candidate->scope != PEERS_IN_JOB)
        return FAULT_STEADY;
    if (diagnosis->cause == CAUSE_INPUT)
        return FAULT_STAGE_INPUT;
    /* Stages need not do the same, so it is a rank's fault only if the files show that they do.
     * With no GPU, work that no operator names looks like a pause. */
    bool is_on_gpu = straggler->summary->activity.granularity == GRANULARITY_KERNELS;
    bool does_the_same = diagnosis->cause == CAUSE_MEMCPY || diagnosis->detail == HOST_GC ||
                         (diagnosis->cause == CAUSE_HOST && is_on_gpu) ||
                         (diagnosis->cause == CAUSE_COMPUTE && diagnosis->detail == DETAIL_NONE);
    return does_the_same ? FAULT_STEADY : FAULT_HEAVY_STAGE;
}

/* Ranks that are slow with their whole stage have one fault: that of most of them. */
static void agree_within_stages(straggler_vec *all, const struct step_set *set)
{
    const struct peer_groups *stages = &set->peers.groups[PEERS_IN_STAGE];
    size_t(*votes)[FAULT_COUNT] = xcalloc(stages->members.count, sizeof *votes);
    VEC_EACH (straggler, *all)
        votes[stages->of_rank[straggler->candidate.rank_index]][straggler->fault] +=
            straggler->candidate.scope == PEERS_IN_JOB;
    VEC_EACH (straggler, *all) {
        const size_t *own = votes[stages->of_rank[straggler->candidate.rank_index]];
        for (enum fault fault = 0;
             straggler->candidate.scope == PEERS_IN_JOB && fault < FAULT_COUNT; fault++)
            straggler->fault = own[fault] >= own[straggler->fault] ? fault : straggler->fault;
    }
    free(votes);
}

/* Its own few peers may happen to have no collections while the job's other ranks do. */
static bool collects_like_the_rest(const struct measures *measures,
                                   const struct straggler *straggler, double mean_collection)
{
    double own = measure_mean(measures, MEASURE_GC, straggler->candidate.rank_index);
    double ranks = (double)measures->ranks;
    return straggler->candidate.timing.pattern != PATTERN_THROUGHOUT &&
           own * (ranks - 1) <= LONE_PAUSE_FACTOR * (mean_collection * ranks - own);
}

/* Where all loaders are at their limit, whichever started last gets all the waiting. */
static bool loads_like_the_rest(const struct step_set *set, const struct candidate *candidate)
{
    const struct job *job = set->alignment->job;
    double own = loader_workers_busy(job, set->table, candidate->rank_index);
    if (!(own >= SATURATED_WORKERS))
        return false;
    int_vec peers = peers_sample(&set->peers, candidate->scope, candidate->rank_index, NULL);
    size_t as_busy = 0, count = peers.count;
    VEC_EACH (peer, peers)
        as_busy += loader_workers_busy(job, set->table, *peer) >= EQUALLY_BUSY_WORKERS * own;
    VEC_FREE(peers);
    return count && as_busy == count;
}

/* Takes over the straggler. */
static void sort_out(struct stragglers *stragglers, const struct measures *measures,
                     struct straggler straggler, double mean_collection)
{
    const struct step_set *set = measures->set;
    const struct candidate *candidate = &straggler.candidate;
    bool is_with_stage = candidate->scope == PEERS_IN_JOB &&
                         peers_group(&set->peers, PEERS_IN_STAGE, candidate->rank_index)->count > 1;
    /* Loaders that are all as slow, and the job's collections, are left to `input` and `gc`. */
    bool is_of_job =
        (is_with_stage && straggler.fault == FAULT_STAGE_INPUT) ||
        (straggler.diagnosis.cause == CAUSE_INPUT && !candidate->is_lone &&
         loads_like_the_rest(set, candidate)) ||
        (straggler.diagnosis.detail == HOST_GC &&
         (candidate->is_lone || collects_like_the_rest(measures, &straggler, mean_collection)));
    /* A run so short that its first steps are judged. */
    bool is_at_start_up =
        set->table->source == STEPS_MARKED &&
        set->table->steps.items[VEC_LAST(candidate->steps)].number < WARM_UP_STEPS;
    stragglers->is_cut_by_clocks |= !candidate->is_beyond_clock_error && !candidate->is_hidden;
    if (!candidate->is_beyond_clock_error || is_of_job ||
        (candidate->is_lone && (candidate->is_hidden || is_at_start_up)))
        straggler_free(&straggler);
    else if (candidate->is_lone || (is_with_stage && straggler.fault == FAULT_HEAVY_STAGE))
        VEC_PUSH(stragglers->others, straggler);
    else
        VEC_PUSH(stragglers->named, straggler);
}

static struct stragglers diagnose_candidates(const struct measures *measures)
{
    const struct step_set *set = measures->set;
    struct stragglers stragglers = {0};
    straggler_vec all = {0};
    candidate_vec candidates = candidates_find(measures);
    if (set->peers.is_pipeline)
        turns_drop_candidates(&candidates, measures);
    VEC_EACH (candidate, candidates) {
        struct straggler straggler = {&set->alignment->job->ranks.items[candidate->rank_index],
                                      *candidate,
                                      .diagnosis = cause_find(set, candidate, &candidates)};
        straggler.fault = fault_of(set, &straggler);
        VEC_PUSH(all, straggler);
    }
    agree_within_stages(&all, set);
    double mean_collection = 0;
    for (int rank_index = 0; all.count && rank_index < (int)measures->ranks; rank_index++)
        mean_collection += measure_mean(measures, MEASURE_GC, rank_index) / (double)measures->ranks;
    VEC_EACH (straggler, all)
        sort_out(&stragglers, measures, *straggler, mean_collection);
    VEC_FREE(all);
    VEC_FREE(candidates);
    return stragglers;
}

struct stragglers stragglers_find(const struct measures *measures, struct replay *replay,
                                  bool trusts_replay)
{
    struct stragglers stragglers = diagnose_candidates(measures);
    for (int round = 0; stragglers.named.count; round++) {
        estimate_gains(&stragglers, measures, replay, trusts_replay);
        /* Whether a long run's suspects are worth naming is decided over all its windows. */
        if (round == MAX_ROUNDS || measures->suspects ||
            !stragglers_drop_minor(&stragglers, measures->set, replay->hosts_may_wait))
            break;
    }
    struct named_ranks named = stragglers_by_rank(&stragglers, measures->ranks);
    bool can_predict = replay_can_predict(replay);
    VEC_EACH (straggler, stragglers.named) {
        straggler->cost = cost_of(measures, straggler, named.in_scope[PEERS_IN_JOB]);
        straggler->gain = can_predict ? straggler->gain : UNKNOWN;
    }
    stragglers.gain = can_predict && stragglers.named.count ? stragglers.gain : UNKNOWN;
    named_ranks_free(&named);
    stragglers_order(&stragglers, measures->set->alignment->job);
    return stragglers;
}

void stragglers_order(struct stragglers *stragglers, const struct job *job)
{
    struct named_ranks named = stragglers_by_rank(stragglers, job->ranks.count);
    VEC_SORT(stragglers->named, by_falling_cost);
    VEC_SORT(stragglers->others, by_falling_excess);
    find_slow_hosts(&stragglers->named, job, named.in_scope[PEERS_IN_JOB]);
    named_ranks_free(&named);
}

void stragglers_free(struct stragglers *stragglers)
{
    VEC_EACH (straggler, stragglers->named)
        straggler_free(straggler);
    VEC_EACH (straggler, stragglers->others)
        straggler_free(straggler);
    VEC_FREE(stragglers->named);
    VEC_FREE(stragglers->others);
    stragglers->gain = UNKNOWN;
}
