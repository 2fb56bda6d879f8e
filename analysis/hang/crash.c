#include "analysis/hang/crash.h"

#include <signal.h>

#include "analysis/hang/stuck_call.h"

/* An end is noticed this much after peers can see it: a heartbeat, and the kernel's tidying up. */
#define NOTICE_DELAY SECOND
/* A scheduler signals all ranks within this time. */
#define TOGETHER (3 * SECOND)
/* For hosts that nothing but their own time service ties together. */
#define UNTIED_CLOCK_ERROR SECOND
/* The last sample before a signal says where it struck only if it is this fresh. */
#define FRESH_SAMPLE (2 * SECOND)

/* Whose doing a rank's failure is. */
enum fate {
    FATE_NONE,
    FATE_OWN,
    FATE_KILLED,    /* from outside */
    FATE_TRANSPORT, /* a timeout, or another error of communication */
    FATE_LOST_PEER,
};

struct failures {
    const struct job *job;
    const struct rank_clock *clocks;
    enum fate *fates; /* by rank index */
};

const char *crash_cause_name(enum crash_cause cause)
{
    static const char *const names[] = {CRASH_CAUSES(AS_NAME)};
    return names[cause];
}

static bool has_any(const char *text, const char *const *parts)
{
    for (; text && *parts; parts++)
        if (strcasestr(text, *parts))
            return true;
    return false;
}
#define HAS_ANY(text, ...) has_any(text, (const char *const[]){__VA_ARGS__, NULL})

/* Shells and handlers turn a signal into the status 128 plus its number. */
static int signal_of(const struct failure *failure)
{
    return failure->signal                                             ? failure->signal
           : HAS_ANY(failure->exception, "KeyboardInterrupt")          ? SIGINT
           : HAS_ANY(failure->exception, "SignalException", "SIGTERM") ? SIGTERM
           : failure->exit_status > 128 && failure->exit_status <= 128 + SIGSYS
               ? failure->exit_status - 128
               : 0;
}

static bool is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT || signal == SIGFPE ||
           signal == SIGILL || signal == SIGTRAP || signal == SIGSYS || signal == SIGXFSZ;
}

static bool has_failed_call(const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    bool failed = final->setup.kind != SETUP_NONE && final->setup.failed_at != UNKNOWN;
    VEC_EACH (call, final->open_calls)
        failed |= call->failed_at != UNKNOWN && !rank_got_over(summary, call->failed_at);
    return failed;
}

/* Whether it had been waiting for a while when it ended: on the host, or else on its GPU. */
static bool was_waiting(const struct rank_summary *summary, bool on_device)
{
    const struct final_state *final = &summary->final;
    bool waits = false;
    VEC_EACH (call, final->open_calls)
        waits |= (on_device ? summary->groups.items[call->group].on_device : call->blocks) &&
                 call->failed_at == UNKNOWN && call->entered < final->failure.time - SECOND;
    return waits &&
           (!summary->steps.count || VEC_LAST(summary->steps).end < final->failure.time - SECOND);
}

/* When the last rank came to start-up; INT64_MAX if one is not seen to. */
static int64_t last_arrival(const struct job *job)
{
    int64_t last = job->missing_ranks.count ? INT64_MAX : UNKNOWN;
    VEC_EACH (summary, job->ranks)
        if (summary->final.setup.kind == SETUP_JOIN)
            last = max64(last, summary->final.setup.entered);
        else if (summary->final.never_joined)
            last = INT64_MAX;
    return last;
}

/* Once all ranks have come, start-up takes long, and fails, for reasons of a rank's own. */
static bool was_waiting_in_setup(const struct final_state *final, int64_t all_arrived)
{
    return final->setup.kind != SETUP_NONE && final->setup.entered < final->failure.time - SECOND &&
           (final->setup.kind != SETUP_JOIN || all_arrived > final->failure.time);
}

static enum fate fate_of(const struct rank_summary *summary, int64_t all_arrived)
{
    const struct failure *failure = &summary->final.failure;
    int signal = signal_of(failure);
    if (failure->time == UNKNOWN || summary->final.exited_cleanly)
        return FATE_NONE;
    if (failure->is_out_of_memory)
        return FATE_OWN;
    if (HAS_ANY(failure->exception, "KeyboardInterrupt", "SignalException", "SIGTERM"))
        return FATE_KILLED;
    /* A download fails in the same words, so they must come from the job's own transport. */
    bool is_of_transport =
        has_failed_call(summary) || failure->is_of_transport ||
        HAS_ANY(failure->exception, "DistNetworkError", "DistStoreError", "DistBackendError") ||
        HAS_ANY(failure->message, "gloo/transport", "NCCL communicator was abort");
    if (is_of_transport && HAS_ANY(failure->message, "connection closed", "connection reset",
                                   "connection was likely closed", "broken pipe",
                                   "remote process exited", "socket closed"))
        return FATE_LOST_PEER;
    if (is_of_transport && (failure->exception || !signal || is_fault(signal)))
        return FATE_TRANSPORT;
    if (failure->exception)
        return FATE_OWN;
    /* PyTorch's watchdog aborts a rank whose collective has timed out. */
    if (signal == SIGABRT && was_waiting(summary, true))
        return FATE_TRANSPORT;
    /* A rank exits from within a wait by a signal's handler, or as its launcher has gone. */
    bool waited = was_waiting(summary, false) || was_waiting_in_setup(&summary->final, all_arrived);
    if (!signal)
        return failure->exit_status && !waited ? FATE_OWN : FATE_KILLED;
    return is_fault(signal) ? FATE_OWN : FATE_KILLED;
}

static const struct failure *failure_at(const struct failures *failures, size_t rank_index)
{
    return &failures->job->ranks.items[rank_index].final.failure;
}

static int64_t clock_error(const struct failures *failures, size_t first, size_t second)
{
    const struct rank_clock *a = &failures->clocks[first], *b = &failures->clocks[second];
    const char *host = failures->job->ranks.items[first].host;
    const char *other_host = failures->job->ranks.items[second].host;
    if (a->reference == b->reference)
        return min64(a->uncertainty, MAX_DURATION) + min64(b->uncertainty, MAX_DURATION);
    return host && other_host && strcmp(host, other_host) == 0 ? 0 : UNTIED_CLOCK_ERROR;
}

#define NOBODY SIZE_MAX

static size_t earliest(const struct failures *failures, enum fate fate)
{
    size_t best = NOBODY;
    for (size_t i = 0; i < failures->job->ranks.count; i++)
        if (failures->fates[i] == fate &&
            (best == NOBODY || failure_at(failures, i)->time < failure_at(failures, best)->time))
            best = i;
    return best;
}

/* Whether `first` surely failed more than `margin` before `second`. Either may be NOBODY. */
static bool precedes(const struct failures *failures, size_t first, size_t second, int64_t margin)
{
    return first != NOBODY &&
           (second == NOBODY ||
            failure_at(failures, second)->time - failure_at(failures, first)->time >
                margin + clock_error(failures, first, second));
}

static bool are_alike(const struct failure *a, const struct failure *b)
{
    if (a->exception || b->exception)
        return a->exception && b->exception && strcmp(a->exception, b->exception) == 0;
    return a->signal == b->signal && a->exit_status == b->exit_status &&
           a->is_out_of_memory == b->is_out_of_memory;
}

/* If a handler made one rank exit with some status, it did the same to the others; but not to one
 * that had long left them waiting in start-up. */
static void spread_handled_signal(struct failures *failures)
{
    size_t handled = NOBODY;
    for (size_t i = 0; i < failures->job->ranks.count; i++)
        if (failures->fates[i] == FATE_KILLED && failure_at(failures, i)->exit_status &&
            !signal_of(failure_at(failures, i)))
            handled = i;
    for (size_t i = 0; handled != NOBODY && i < failures->job->ranks.count; i++)
        if (failures->fates[i] == FATE_OWN &&
            are_alike(failure_at(failures, i), failure_at(failures, handled)) &&
            !(failures->job->ranks.items[i].final.never_joined &&
              precedes(failures, i, handled, TOGETHER)))
            failures->fates[i] = FATE_KILLED;
}

/* Whether a signal was for that rank, and not for the job. A launcher asks all ranks to end before
 * it kills any, and a rank that is asked may exit well, or have to be killed. */
static bool was_singled_out(const struct failures *failures, size_t killed)
{
    const struct failure *failure = failure_at(failures, killed);
    int signal = signal_of(failure);
    /* A log would have told of their end too. */
    size_t with_it = 0, outliving = job_provides(failures->job, HAS_FAILURES_ONLY)
                                        ? failures->job->missing_ranks.count
                                        : 0;
    VEC_EACH (summary, failures->job->ranks) {
        const struct final_state *final = &summary->final;
        bool has_failed = final->failure.time != UNKNOWN;
        int own = has_failed ? signal_of(&final->failure) : 0;
        if (signal == SIGKILL ? own == SIGKILL && final->failure.time - failure->time < TOGETHER
                              : final->exited_cleanly || (own && !is_fault(own)))
            with_it++;
        else
            outliving += final->is_running || has_failed || final->time > failure->time;
    }
    return signal && (signal == SIGKILL ? outliving >= with_it : outliving > with_it);
}

/* The rank that ended with no known failure before `victim` lost a peer, or NOBODY. */
static size_t early_leaver(const struct failures *failures, size_t victim)
{
    const summary_vec *ranks = &failures->job->ranks;
    size_t best = NOBODY;
    for (size_t i = 0; failures->job->missing_ranks.count == 0 && i < ranks->count; i++)
        if (ranks->items[i].final.has_end && failures->fates[i] == FATE_NONE &&
            (best == NOBODY || ranks->items[i].final.time < ranks->items[best].final.time))
            best = i;
    return best != NOBODY && ranks->items[best].final.time - failure_at(failures, victim)->time <
                                 TOGETHER + clock_error(failures, best, victim)
               ? best
               : NOBODY;
}

/* A victim can fail sooner than the rank that it lost is seen to end, so it counts last. */
static size_t choose_first(const struct failures *failures)
{
    size_t own = earliest(failures, FATE_OWN), killed = earliest(failures, FATE_KILLED);
    size_t transport = earliest(failures, FATE_TRANSPORT),
           lost = earliest(failures, FATE_LOST_PEER);
    if (own != NOBODY && !precedes(failures, killed, own, NOTICE_DELAY) &&
        !precedes(failures, transport, own, NOTICE_DELAY) &&
        (killed == NOBODY || !precedes(failures, killed, own, 0) ||
         !was_singled_out(failures, killed)))
        return own;
    if (killed != NOBODY && !precedes(failures, transport, killed, NOTICE_DELAY) &&
        was_singled_out(failures, killed))
        return killed;
    if (transport != NOBODY && !precedes(failures, killed, transport, 0))
        return transport;
    return lost == NOBODY || (killed != NOBODY && !precedes(failures, lost, killed, NOTICE_DELAY) &&
                              early_leaver(failures, lost) == NOBODY)
               ? NOBODY
               : lost;
}

static bool may_follow_hang(const struct failure *failure, enum fate fate)
{
    if (fate == FATE_TRANSPORT)
        return !failure->exception ||
               HAS_ANY(failure->message, "timed out", "timeout", "communicator was abort");
    /* Whoever finds a job stuck may well end it by one of its ranks. */
    return fate == FATE_LOST_PEER || (fate == FATE_KILLED && signal_of(failure) != SIGKILL);
}

static void describe_first(struct crash *crash, const struct failures *failures, size_t first)
{
    const struct failure *failure = failure_at(failures, first);
    const struct stacks *stacks = &failures->job->ranks.items[first].stacks;
    const struct stack_sample *last =
        stacks_of_main(stacks, failure->time - FRESH_SAMPLE, failure->time, false);
    enum fate fate = failures->fates[first];
    *crash = (struct crash){&failures->job->ranks.items[first],
                            fate == FATE_LOST_PEER      ? CRASH_LOST_PEER
                            : failure->is_out_of_memory ? CRASH_OUT_OF_MEMORY
                            : failure->exception        ? CRASH_EXCEPTION
                            : failure->signal           ? CRASH_SIGNAL
                                                        : CRASH_EXIT,
                            failure->time,
                            failure->exception        ? failure->traceback
                            : last && failure->signal ? last->frame
                                                      : NO_FRAME,
                            .is_of_transport = fate == FATE_TRANSPORT || fate == FATE_LOST_PEER,
                            .may_follow_hang = may_follow_hang(failure, fate)};
}

/* A launcher may kill a recorder with its rank, before it has written the last seconds. */
static bool stops_with(const struct crash *crash, const struct final_state *final)
{
    int64_t unwritten = crash->is_of_transport || final->has_end ? 0 : TOGETHER;
    return !final->is_running && !final->exited_cleanly && final->time > crash->time - unwritten;
}

/* A log says nothing of a rank that goes on, nor of one whose host has died. */
static void sort_silent(struct crash *crash, const struct job *job)
{
    crash->suspects.count = 0;
    VEC_KEEP(rank, crash->followers, job->ranks.items[job_rank_index(job, *rank)].final.has_end);
    for (int rank = 0; crash->is_of_transport && rank < job->world_size; rank++) {
        int rank_index = job_rank_index(job, rank);
        const struct final_state *final =
            rank_index < 0 ? NULL : &job->ranks.items[rank_index].final;
        if (!final || (!final->failure.exception && !final->failure.is_of_transport &&
                       !final->open_calls.count))
            VEC_PUSH(crash->suspects, rank);
    }
}

static void sort_others(struct crash *crash, const struct failures *failures, size_t first)
{
    for (size_t i = 0; i < failures->job->ranks.count; i++) {
        int rank = failures->job->ranks.items[i].rank;
        const struct final_state *final = &failures->job->ranks.items[i].final;
        bool is_peer = failures->fates[i] == failures->fates[first];
        if (i == first || (is_peer && failures->fates[i] != FATE_NONE &&
                           are_alike(failure_at(failures, i), failure_at(failures, first))))
            VEC_PUSH(crash->alike, rank);
        else if (is_peer && failures->fates[i] == FATE_OWN && !precedes(failures, first, i, 0))
            VEC_PUSH(crash->rivals, rank);
        else if (failures->fates[i] != FATE_NONE || stops_with(crash, final))
            VEC_PUSH(crash->followers, rank);
        else if (!final->has_end && !final->is_running)
            VEC_PUSH(crash->suspects, rank);
    }
}

struct crash crash_find(const struct job *job, const struct rank_clock *clocks)
{
    struct failures failures = {job, clocks, xcalloc(job->ranks.count, sizeof(enum fate))};
    int64_t all_arrived = last_arrival(job);
    VEC_EACH (summary, job->ranks)
        failures.fates[summary - job->ranks.items] = fate_of(summary, all_arrived);
    spread_handled_signal(&failures);
    struct crash crash = {0};
    size_t first = choose_first(&failures);
    size_t leaver = first != NOBODY && failures.fates[first] == FATE_LOST_PEER
                        ? early_leaver(&failures, first)
                        : NOBODY;
    if (leaver != NOBODY)
        crash = (struct crash){&job->ranks.items[leaver], CRASH_EXIT,
                               .time = job->ranks.items[leaver].final.time};
    else if (first != NOBODY)
        describe_first(&crash, &failures, first);
    if (crash.first)
        sort_others(&crash, &failures, (size_t)(crash.first - job->ranks.items));
    if (crash.first && job_provides(job, HAS_FAILURES_ONLY))
        sort_silent(&crash, job);
    free(failures.fates);
    return crash;
}

bool crash_may_follow_hang(const struct crash *crash)
{
    return crash->may_follow_hang;
}

void crash_free(struct crash *crash)
{
    VEC_FREE(crash->alike);
    VEC_FREE(crash->rivals);
    VEC_FREE(crash->followers);
    VEC_FREE(crash->suspects);
    *crash = (struct crash){0};
}
