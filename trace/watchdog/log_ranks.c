#include "trace/watchdog/log_ranks.h"

#define MAX_CALLS 16 /* of a rank; it has one for each group that timed out */

struct gathering {
    const struct job_log *log;
    struct log_ranks ranks;
    size_t *places; /* by rank: its index in the list, plus 1 */
    bool has_timeouts;
};

/* The job has at least so many ranks, if the fact is true. */
static int least_world_size(const struct log_fact *fact)
{
    int64_t size = max64(max64(fact->rank, fact->index) + 1, fact->size);
    size = max64(size, fact_is_timeout(fact) || fact->is_own_signal || fact->kind == FACT_STATUS ||
                               fact->kind == FACT_STUCK_WATCHDOG
                           ? 2
                           : 0);
    /* Members ascend, so those after this one have higher ranks. */
    if (fact->rank >= 0 && fact->index >= 0)
        size = max64(size, fact->rank + fact->size - fact->index);
    return (int)min64(size, MAX_LOG_RANKS);
}

static void find_world_size(const struct job_log *log, struct log_ranks *ranks)
{
    struct names processes = {0};
    int stated = 0;
    VEC_EACH (fact, log->facts) {
        ranks->world_size = (int)max64(ranks->world_size, least_world_size(fact));
        if (fact->kind == FACT_SIZE || (fact->kind == FACT_TIMEOUT && fact->rank == fact->index &&
                                        fact_is_of_group_0(log, fact)))
            stated = (int)max64(stated, fact->size);
        if (fact->kind != FACT_SIZE && fact->pid != UNKNOWN)
            KEY_INDEX(&processes, fact->pid);
    }
    ranks->world_size =
        (int)max64(ranks->world_size, min64((int64_t)names_count(&processes), MAX_LOG_RANKS));
    ranks->world_size_is_known = stated == ranks->world_size;
    names_free(&processes);
}

static struct log_rank *rank_of(struct gathering *gathering, const struct log_fact *fact, int rank)
{
    size_t *place = &gathering->places[rank];
    if (!*place)
        *place = VEC_PUSH(gathering->ranks.list, (struct log_rank){rank, .first = fact}) + 1;
    return &gathering->ranks.list.items[*place - 1];
}

static bool is_same_call(const struct job_log *log, const struct log_call *call,
                         const struct log_fact *fact)
{
    const struct log_fact *known = &call->facts, *named = call->of_group;
    if (known->kind == FACT_PROGRESS || fact->kind == FACT_PROGRESS)
        return false;
    return known->sequence == fact->sequence &&
           (known->waited == fact->waited || known->waited == UNKNOWN || fact->waited == UNKNOWN) &&
           (!named || !fact->group ||
            text_equals(fact_text(log, named, named->group), fact_text(log, fact, fact->group)));
}

static void add_call(const struct job_log *log, struct log_rank *rank, const struct log_fact *fact,
                     bool has_timed_out)
{
    struct log_call *call = NULL;
    size_t matches = 0;
    VEC_EACH (known, rank->calls)
        if (is_same_call(log, known, fact))
            call = known, matches++;
    /* Two groups may be at the same number. A later line may tell their calls apart. */
    if (matches > 1 || (!call && rank->calls.count == MAX_CALLS))
        return;
    if (!call)
        *(call = VEC_ADD(rank->calls)) = (struct log_call){.facts = *fact};
    int64_t enqueued = max64(call->facts.enqueued, fact->enqueued);
    if (call->facts.waited == UNKNOWN && fact->waited != UNKNOWN)
        call->facts = *fact;
    call->facts.enqueued = enqueued;
    call->of_group = fact->group && !call->of_group ? fact : call->of_group;
    call->facts.index = call->of_group ? call->of_group->index : call->facts.index;
    call->of_stack = fact->frame ? fact : call->of_stack;
    call->has_timed_out |= has_timed_out;
}

static struct log_call *last_failed_call(const struct log_rank *rank)
{
    struct log_call *last = NULL;
    VEC_EACH (call, rank->calls)
        last = call->facts.kind != FACT_PROGRESS ? call : last;
    return last;
}

static void add_exception(const struct job_log *log, struct log_rank *rank,
                          const struct log_fact *fact, bool is_early)
{
    struct log_call *call = last_failed_call(rank);
    const struct log_fact *known = rank->exception;
    if (fact->role == EXCEPTION_TIMEOUT || (fact->role == EXCEPTION_TRANSPORT && !is_early)) {
        if (!call)
            add_call(log, rank, fact, fact->role == EXCEPTION_TIMEOUT);
        else if (!call->of_stack && fact->frame)
            call->of_stack = fact;
        return;
    }
    /* Of a chain, Python ends with the last. The cause says more than what it led to. */
    if (known && (rank->exception_is_early > is_early || known->role < fact->role ||
                  (known->role == fact->role && known->frame && !fact->frame)))
        return;
    rank->exception = fact;
    rank->exception_is_early = is_early && !(call && call->has_timed_out);
    if (call && fact->role == EXCEPTION_TRANSPORT && call->facts.kind == FACT_STATUS)
        call->has_timed_out = false;
}

static void add_fact(struct gathering *gathering, const struct log_fact *fact, bool is_early)
{
    const struct job_log *log = gathering->log;
    struct log_rank *rank = rank_of(gathering, fact, fact->rank);
    struct log_call *call = last_failed_call(rank);
    if (fact->kind == FACT_TIMEOUT || fact->kind == FACT_PROGRESS) {
        add_call(log, rank, fact, fact->kind == FACT_TIMEOUT);
    } else if (fact->kind == FACT_STATUS) {
        add_call(log, rank, fact, !rank->exception);
    } else if (fact->kind == FACT_STUCK_WATCHDOG && !gathering->has_timeouts) {
        add_call(log, rank, fact, true);
    } else if (fact->kind == FACT_STACK && call) {
        call->of_stack = fact;
    } else if (fact->kind == FACT_LEFT) {
        rank->left_early = is_early && gathering->has_timeouts;
    } else if (fact->kind == FACT_EXCEPTION) {
        add_exception(log, rank, fact, is_early);
    } else if (fact->kind == FACT_EXIT && (!rank->exit || fact->is_out_of_memory)) {
        rank->exit = fact;
        /* Slurm tells of its out-of-memory killer only when the step ends. */
        rank->exit_is_early = is_early || fact->is_out_of_memory;
    }
}

static bool shows_wait(const struct log_fact *fact)
{
    return fact_is_timeout(fact) || fact->kind == FACT_STUCK_WATCHDOG;
}

static void add_facts(struct gathering *gathering)
{
    const struct job_log *log = gathering->log;
    bool *file_has_waited = xcalloc(log->files.count, sizeof(bool)), has_waited = false;
    VEC_EACH (fact, log->facts)
        gathering->has_timeouts |= fact_is_timeout(fact);
    VEC_EACH (fact, log->facts) {
        /* What has no time is taken to precede the timeouts of other files. */
        bool is_early = fact->is_floating && fact->kind == FACT_EXCEPTION
                            ? !file_has_waited[fact->file]
                            : !has_waited;
        if (fact->kind == FACT_SIZE && fact->host && fact->index >= 0 &&
            fact->size == gathering->ranks.world_size)
            rank_of(gathering, fact, fact->index)->place = fact;
        else if (fact->rank >= 0 && fact->kind <= FACT_LEFT)
            add_fact(gathering, fact, is_early);
        file_has_waited[fact->file] |= shows_wait(fact);
        has_waited |= shows_wait(fact);
    }
    free(file_has_waited);
}

/* One rank's report on the others numbers them within its group, so it counts only if that is the
 * whole job. */
static void add_reports(struct gathering *gathering)
{
    const struct job_log *log = gathering->log;
    const struct log_call *example = NULL;
    struct names covered = {0};
    bool is_one_group = true, is_default = false;
    VEC_EACH (rank, gathering->ranks.list) {
        VEC_EACH (call, rank->calls) {
            if (!call->has_timed_out)
                continue;
            example = !example || call->facts.sequence < example->facts.sequence ? call : example;
            is_one_group &= call->facts.index < 0 || call->facts.index == rank->rank;
            is_default = fact_is_of_group_0(log, call->of_group) &&
                         (is_default || names_count(&covered) == 0);
            KEY_INDEX(&covered, rank->rank);
        }
    }
    VEC_EACH (fact, log->facts)
        if (fact->kind == FACT_REPORTED)
            KEY_INDEX(&covered, fact->index);
    bool applies = example && is_one_group && !log->ranks_are_ambiguous &&
                   (is_default || names_count(&covered) == (size_t)gathering->ranks.world_size);
    struct log_call model = applies ? *example : (struct log_call){0};
    VEC_EACH (fact, log->facts) {
        if (!applies || fact->kind != FACT_REPORTED)
            continue;
        struct log_rank *rank = rank_of(gathering, fact, fact->index);
        struct log_call call = {*fact, .of_group = model.of_group};
        int64_t stuck = model.facts.sequence == UNKNOWN ? 1 : model.facts.sequence;
        if (fact->enqueued > fact->completed)
            call.facts.completed = min64(fact->completed, stuck - 1);
        else if (model.facts.sequence == UNKNOWN)
            call.facts.enqueued = call.facts.completed = 0;
        call.facts.kind = model.facts.kind == FACT_EXCEPTION ? FACT_EXCEPTION : FACT_PROGRESS;
        if (rank->calls.count == 0)
            VEC_PUSH(rank->calls, call);
    }
    names_free(&covered);
}

/* A rank that asked for the dump itself has timed out, even if that line is missing. */
static void add_implied_timeout(struct log_rank *rank)
{
    const struct log_fact *signal = NULL;
    VEC_EACH (call, rank->calls) {
        if (call->has_timed_out || rank->exception)
            return;
        signal = call->facts.is_own_signal ? &call->facts : signal;
    }
    if (!signal)
        return;
    struct log_call implied = {log_fact_empty(), .has_timed_out = true};
    implied.facts.kind = FACT_EXCEPTION;
    implied.facts.time = signal->time;
    VEC_PUSH(rank->calls, implied);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct log_rank *)a)->rank, ((const struct log_rank *)b)->rank);
}

struct log_ranks log_ranks_gather(const struct job_log *log)
{
    struct gathering gathering = {.log = log};
    find_world_size(log, &gathering.ranks);
    gathering.places = xcalloc((size_t)gathering.ranks.world_size + 1, sizeof(size_t));
    add_facts(&gathering);
    add_reports(&gathering);
    free(gathering.places);
    VEC_EACH (rank, gathering.ranks.list) {
        add_implied_timeout(rank);
        /* What a rank still had open when it failed by itself is no wait. */
        if (rank->exception_is_early && rank->exception->role == EXCEPTION_OWN)
            rank->calls.count = 0;
        VEC_EACH (call, rank->calls)
            rank->exit_is_early &= !call->has_timed_out;
    }
    VEC_SORT(gathering.ranks.list, by_rank);
    return gathering.ranks;
}

void log_ranks_free(struct log_ranks *ranks)
{
    VEC_EACH (rank, ranks->list)
        VEC_FREE(rank->calls);
    VEC_FREE(ranks->list);
}
