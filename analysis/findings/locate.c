#include "analysis/findings/locate.h"

#include <math.h>

#include "analysis/steps/thresholds.h"
#include "base/search.h"

/* More ranks add samples, but no news. */
#define MAX_RANKS_A_SIDE 32

struct search {
    const struct measures *measures;
    const struct job *job;
    struct time_side sides[BOTH_SIDES];
    double own_time[BOTH_SIDES]; /* summed over a side's steps */
};

static struct side_rank *add(struct search *search, enum side_index side, int rank_index,
                             const index_vec *steps)
{
    const struct step_set *set = search->measures->set;
    VEC_EACH (step, *steps)
        search->own_time[side] +=
            (double)breakdown_own_time(&set->cells[step_set_index(set, rank_index, *step)]);
    return side_add(&search->sides[side], search->job, set->table, rank_index, steps);
}

static double own_time_of(const struct search *search, enum side_index side)
{
    return search->own_time[side] / fmax((double)search->sides[side].step_count, 1);
}

static double excess_of(const struct search *search)
{
    return own_time_of(search, SIDE_OWN) - own_time_of(search, SIDE_USUAL);
}

/* The finding's ranks, or else all, thinned out evenly. The caller frees it. */
static int_vec some_ranks(const struct job *job, const struct finding *finding)
{
    size_t count = finding->ranks.count ? finding->ranks.count : job->ranks.count;
    int_vec chosen = {0};
    for (size_t i = 0; i < count; i += (count + MAX_RANKS_A_SIDE - 1) / MAX_RANKS_A_SIDE)
        VEC_PUSH(chosen,
                 finding->ranks.count ? job_rank_index(job, finding->ranks.items[i]) : (int)i);
    return chosen;
}

static void compare_with_peers(struct search *search, const struct candidate *candidate,
                               const struct named_ranks *named)
{
    int_vec peers = peers_baseline(&search->measures->set->peers, candidate->scope,
                                   candidate->rank_index, named->in_scope[candidate->scope]);
    add(search, SIDE_OWN, candidate->rank_index, &candidate->steps);
    VEC_EACH (peer, peers)
        add(search, SIDE_USUAL, *peer, &candidate->steps);
    VEC_FREE(peers);
}

static void compare_with_other_steps(struct search *search, const struct finding *finding,
                                     const int_vec *ranks)
{
    const index_vec *judged = &search->measures->set->table->judged;
    index_vec steps[BOTH_SIDES] = {0};
    for (size_t step = 0; step < judged->count; step++)
        VEC_PUSH(steps[finding->gain.by_step[step] > 0 ? SIDE_OWN : SIDE_USUAL],
                 judged->items[step]);
    for (enum side_index side = 0; side < BOTH_SIDES; side++) {
        VEC_EACH (rank_index, *ranks)
            add(search, side, *rank_index, &steps[side]);
        VEC_FREE(steps[side]);
    }
}

/* Each rank's steps in which it is clearly late, against those in which it is not late at all.
 * Steps with a long garbage collection belong to that finding. */
static void compare_by_turns(struct search *search, const struct finding *finding,
                             const int_vec *ranks, const struct named_ranks *named)
{
    const struct measures *measures = search->measures;
    double late = (double)finding->gain.value / (double)measures->steps / 2;
    VEC_EACH (rank_index, *ranks) {
        if (named_ranks_have(named, *rank_index))
            continue;
        int_vec peers = peers_baseline(&measures->set->peers, PEERS_IN_STAGE, *rank_index,
                                       named->in_scope[PEERS_IN_STAGE]);
        double *excess = measure_excess(measures, MEASURE_OWN, *rank_index, &peers);
        index_vec steps[BOTH_SIDES] = {0};
        for (size_t step = 0; step < measures->steps; step++)
            if ((excess[step] >= late || 2 * excess[step] < late) &&
                !(2 * measure_at(measures, MEASURE_GC, *rank_index, step) > late))
                VEC_PUSH(steps[excess[step] >= late ? SIDE_OWN : SIDE_USUAL],
                         measures->set->table->judged.items[step]);
        for (enum side_index side = 0; side < BOTH_SIDES; side++) {
            add(search, side, *rank_index, &steps[side]);
            VEC_FREE(steps[side]);
        }
        free(excess);
        VEC_FREE(peers);
    }
}

/* Of the time in which a rank is blocked in communication, what is no wait for a peer. */
static void look_at_transfers(struct side_rank *rank, const struct rank_waits *waits)
{
    interval_set blocked = side_host_waits(rank->summary);
    side_rank_look_within(rank, &blocked);
    side_rank_leave_out(rank, &waits->wait);
    VEC_FREE(blocked);
}

/* What the host does while its GPU works costs nothing, and may be a wait that is not recorded. */
static void look_at_idle_gpu(struct side_rank *rank)
{
    interval_set in_calls = side_in_calls(rank->summary);
    side_rank_leave_out(rank, &in_calls);
    side_rank_leave_out(rank, &rank->summary->compute);
    side_rank_leave_out(rank, &rank->summary->activity.input);
    VEC_FREE(in_calls);
}

/* For what all ranks do in every step, there is nothing to compare with. */
static void look_at_all(struct search *search, const struct finding *finding, const int_vec *ranks)
{
    const struct step_set *set = search->measures->set;
    size_t rank_count = search->job->ranks.count;
    struct rank_waits *waits =
        finding->cause == CAUSE_NETWORK ? waits_by_rank(&set->arrivals, rank_count) : NULL;
    VEC_EACH (rank_index, *ranks) {
        struct side_rank *rank = add(search, SIDE_OWN, *rank_index, &set->table->judged);
        if (!rank)
            continue;
        if (waits)
            look_at_transfers(rank, &waits[*rank_index]);
        else if (finding->kind == FINDING_INPUT)
            side_rank_look_within(rank, &rank->summary->activity.input);
        else
            look_at_idle_gpu(rank);
    }
    if (waits)
        waits_free(waits, rank_count);
}

/* A host that runs ahead of its GPU waits for it in places that have nothing to do with why. */
static bool is_hosts_doing(const struct time_side *side, enum cause cause)
{
    bool on_gpu = side->ranks.count &&
                  side->ranks.items->summary->activity.granularity == GRANULARITY_KERNELS;
    return !on_gpu || cause == CAUSE_HOST || cause == CAUSE_INPUT || cause == CAUSE_CHECKPOINT ||
           cause == CAUSE_UNKNOWN;
}

/* A rank that only waits for its loader's workers is slow where they are. */
static struct where find_where(const struct time_side sides[BOTH_SIDES], enum cause cause,
                               double excess)
{
    struct where in_rank = where_find(sides, THREADS_MAIN, excess);
    if (cause != CAUSE_INPUT && !in_rank.is_in_loader)
        return in_rank;
    struct where in_workers = where_find(sides, THREADS_WORKERS, 0);
    bool is_better = in_workers.outcome == WHERE_FOUND;
    where_free(is_better ? &in_rank : &in_workers);
    return is_better ? in_workers : in_rank;
}

/* How many of the spans at issue have a sample of their own. */
static size_t count_sampled(const struct side_rank *rank)
{
    const struct stacks *stacks = &rank->summary->stacks;
    size_t count = 0;
    VEC_EACH (span, rank->at_issue) {
        size_t next = VEC_PARTITION(sample, stacks->samples, sample->end < span->start);
        count += next < stacks->samples.count && stacks->samples.items[next].end < span->end;
    }
    return count;
}

/* A collection starts in whichever line happens to allocate. So a line is named only if nearly all
 * of several collections start in it, as they do in a call of gc.collect(). */
static struct where find_collecting_line(const struct time_side sides[BOTH_SIDES])
{
    struct time_side collecting[BOTH_SIDES] = {0};
    size_t collections = 0;
    VEC_EACH (rank, sides[SIDE_OWN].ranks) {
        interval_set steps = {0};
        intervals_unite(&steps, &rank->steps);
        struct side_rank *own = side_add_spans(&collecting[SIDE_OWN], rank->summary, steps);
        side_rank_look_within(own, &rank->summary->activity.garbage_collection);
        collections += count_sampled(own);
    }
    collecting[SIDE_OWN].step_count = sides[SIDE_OWN].step_count;
    struct where where = where_find(collecting, THREADS_MAIN, 0);
    if (where.outcome != WHERE_FOUND || where.call || where.thread != IN_MAIN_THREAD ||
        collections < MIN_COLLECTIONS_AT_LINE ||
        where.tally.time[SIDE_OWN] < COLLECTING_LINE_SHARE * where.tree.all.time[SIDE_OWN])
        where_free(&where);
    side_free(&collecting[SIDE_OWN]);
    return where;
}

enum cause site_cause(const struct site *site, enum cause cause)
{
    const struct where *where = &site->where;
    enum host_load_kind load = host_load_cause(&site->host);
    if (cause == CAUSE_GC)
        return cause;
    if (where->outcome == WHERE_FOUND && where->thread == IN_OTHER_THREAD)
        return CAUSE_HOST;
    /* A busy machine slows all code. What the others do not run at all is a fault even so. */
    bool is_extra =
        where->outcome == WHERE_FOUND && where->is_compared &&
        where->tally.samples[SIDE_USUAL] == 0 &&
        where->tally.time[SIDE_OWN] >= EXTRA_CODE_SHARE * tally_excess(&where->tree.all) &&
        !where->is_in_model;
    if (!is_extra && (load == LOAD_THROTTLING || load == LOAD_RUN_QUEUE))
        return load == LOAD_THROTTLING ? CAUSE_THROTTLING : CAUSE_CPU_CONTENTION;
    if (where->outcome != WHERE_FOUND || cause == CAUSE_NETWORK)
        return cause;
    if (where->is_saving)
        return CAUSE_CHECKPOINT;
    if (where->is_in_loader || where->thread == IN_WORKER)
        return CAUSE_INPUT;
    return cause == CAUSE_UNKNOWN && !where->is_in_model ? CAUSE_HOST : cause;
}

struct site site_examine(const struct time_side sides[BOTH_SIDES], enum cause cause, double excess)
{
    struct site site = {0};
    if (cause == CAUSE_NETWORK)
        site.network = network_load_of(&sides[SIDE_OWN]);
    if (cause == CAUSE_GC)
        return (struct site){.where = find_collecting_line(sides)};
    if (!is_hosts_doing(&sides[SIDE_OWN], cause))
        return site;
    site.where = find_where(sides, cause, excess);
    /* The counters are the main thread's, and tell nothing of a worker's troubles. */
    if (cause != CAUSE_NETWORK && site.where.thread == IN_MAIN_THREAD)
        site.host = host_load_judge(sides, excess);
    enum cause shown = site_cause(&site, cause);
    if (shown == CAUSE_CPU_CONTENTION || shown == CAUSE_THROTTLING)
        where_free(&site.where);
    return site;
}

/* Frees the search's sides. */
static struct site examine(struct search *search, enum cause cause, double excess)
{
    struct site site = site_examine(search->sides, cause, excess);
    for (enum side_index side = 0; side < BOTH_SIDES; side++)
        side_free(&search->sides[side]);
    return site;
}

/* Stacks tell what light detail has no phases for. And a wait for the GIL falls in any phase. */
static void correct_diagnosis(struct diagnosis *diagnosis, const struct site *site,
                              const struct search *search)
{
    enum cause cause = site_cause(site, diagnosis->cause);
    if (cause == diagnosis->cause ||
        (diagnosis->cause != CAUSE_UNKNOWN && site->where.thread != IN_OTHER_THREAD))
        return;
    evidence_free(&diagnosis->evidence);
    *diagnosis = (struct diagnosis){cause == CAUSE_INPUT ? CAUSE_INPUT : CAUSE_HOST, BY_STACKS,
                                    to_time(own_time_of(search, SIDE_OWN)),
                                    .peers = to_time(own_time_of(search, SIDE_USUAL))};
}

static void locate_stragglers(struct finding *finding, const struct search *empty,
                              const struct named_ranks *named)
{
    for (size_t i = 0; i < finding->stragglers.count && i < MAX_SITES; i++) {
        struct straggler *straggler = (struct straggler *)finding->stragglers.items[i];
        struct diagnosis *diagnosis = &straggler->diagnosis;
        struct search search = *empty;
        compare_with_peers(&search, &straggler->candidate, named);
        double excess = fmax(excess_of(&search), (double)(diagnosis->own - diagnosis->peers));
        enum cause cause = diagnosis->detail == HOST_GC ? CAUSE_GC : diagnosis->cause;
        VEC_PUSH(finding->sites, examine(&search, cause, excess));
        correct_diagnosis(diagnosis, &VEC_LAST(finding->sites), &search);
    }
    const struct diagnosis *worst = &finding->stragglers.items[0]->diagnosis;
    if (worst->detail == BY_STACKS) {
        finding->own = worst->own;
        finding->usual = worst->peers;
        evidence_free(&finding->evidence);
    }
}

static void locate_in_job(struct finding *finding, struct search search,
                          const struct named_ranks *named)
{
    int_vec ranks = some_ranks(search.job, finding);
    if (finding->kind == FINDING_STALL || finding->kind == FINDING_SLOWDOWN)
        compare_with_other_steps(&search, finding, &ranks);
    else if (finding->kind == FINDING_JITTER || finding->kind == FINDING_IMBALANCE)
        compare_by_turns(&search, finding, &ranks, named);
    else
        look_at_all(&search, finding, &ranks);
    double excess = search.sides[SIDE_USUAL].ranks.count ? excess_of(&search)
                    : finding->kind == FINDING_LAUNCH    ? (double)finding->own
                                                         : 0;
    VEC_PUSH(finding->sites, examine(&search, finding->cause, excess));
    VEC_FREE(ranks);
}

void locate_finding(struct finding *finding, const struct measures *measures,
                    const struct named_ranks *named)
{
    const struct search empty = {measures, .job = measures->set->alignment->job};
    bool has_evidence = false;
    VEC_EACH (summary, empty.job->ranks)
        has_evidence |= summary->stacks.samples.count || summary->host_readings.count;
    /* These lie in how the model is split, and in no line. */
    if (!has_evidence || finding->sites.count || finding->kind == FINDING_PIPELINE_BUBBLE ||
        finding->kind == FINDING_PIPELINE_STAGE)
        return;
    if (finding->stragglers.count)
        locate_stragglers(finding, &empty, named);
    else
        locate_in_job(finding, empty, named);
    /* Which line waits for a slow link does not matter. */
    if (finding->kind == FINDING_SLOW_LINK)
        where_free(&finding->sites.items->where);
    finding->cause = site_cause(finding->sites.items, finding->cause);
}
