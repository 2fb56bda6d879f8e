#include "analysis/hang/hang.h"

#include "analysis/hang/log_hang.h"
#include "analysis/hang/snapshot.h"

/* In a job that has ended, a shorter wait is no hang. */
#define MIN_HANG_DURATION SECOND
/* Nor is a longer one, if the awaited rank worked for most of it, and then stood still for less
 * than this. */
#define SHORT_STILLNESS (5 * SECOND)
/* A wait is usual after this many waits that were as long and are recent. One is recent if it ended
 * within RECENT_LENGTHS times its own length before. */
#define MIN_SIMILAR_WAITS 2
#define RECENT_LENGTHS 10

const char *hang_status_name(enum hang_status status)
{
    static const char *const names[] = {HANG_STATUSES(AS_NAME)};
    return names[status];
}

/* Hangs are found by sequence numbers, which collectives of CUDA graphs and of other libraries
 * lack, and by kernel records, which CUPTI may not have delivered. */
bool hang_could_hide(const struct job *job)
{
    VEC_EACH (summary, job->ranks)
        if (summary->final.gpu_may_wait ||
            (summary->calls.count && VEC_LAST(summary->calls).sequence == UNKNOWN &&
             summary->groups.items[VEC_LAST(summary->calls).group].on_device))
            return true;
    return false;
}

/* Adds the job's silence since its last collective, step or kernel, if that is long. */
static void find_silence(struct stuck_search *search, int64_t least)
{
    struct stuck_call silence = stuck_call_empty(STUCK_OUTSIDE);
    int64_t end = UNKNOWN;
    silence.entered = UNKNOWN;
    VEC_EACH (summary, search->job->ranks) {
        silence.entered = max64(silence.entered, rank_last_progress(summary));
        silence.entered = max64(silence.entered, summary->final.started);
        end = summary->final.exited_cleanly ? end : max64(end, summary->final.time);
    }
    if (silence.entered == UNKNOWN || end == UNKNOWN || end - silence.entered <= least)
        return;
    silence.waited = end - silence.entered;
    VEC_PUSH(search->found, silence);
}

/* A library that notices a mismatch fails at once, and not always on the rank at fault. */
static void find_fatal_mismatch(struct stuck_search *search)
{
    search->least_wait = 0;
    stuck_collectives_find(search);
    VEC_EACH (call, search->found)
        if (stuck_call_count(call, member_is_mismatched) == 0)
            VEC_FREE(call->members);
    VEC_KEEP(call, search->found, call->members.count);
}

/* A job with a slow rank waits like this in every step, and was merely cancelled in one. */
static bool is_usual_wait(const struct stuck_call *stuck)
{
    const struct hang_member *waiter = stuck_call_waiter(stuck);
    if (!waiter || !waiter->call || waiter->failed_at != UNKNOWN || stuck->waited == UNKNOWN)
        return false;
    int similar_waits = 0;
    VEC_EACH (call,
              *(stuck->kind == STUCK_MESSAGE ? &waiter->summary->p2p : &waiter->summary->calls)) {
        int64_t length = call->end == UNKNOWN ? 0 : call->end - call->start;
        similar_waits += call->group == waiter->call->group && length >= stuck->waited &&
                         (waiter->entered - call->end) / RECENT_LENGTHS < length;
    }
    return similar_waits >= MIN_SIMILAR_WAITS;
}

/* What is known to take long, even with nothing to show for it. */
static bool is_in_long_phase(const struct final_state *final)
{
    return final->phase == SPAN_CHECKPOINT || final->phase == SPAN_COMPILE ||
           final->phase == SPAN_RECOMPILE;
}

/* What one rank's own signs of work say of the job. */
static enum hang_status status_by_rank(const struct hang *hang, const struct rank_summary *summary,
                                       const struct hang_request *request)
{
    const struct stuck_call *root = hang_root(hang);
    const struct final_state *final = &summary->final;
    struct interval span = {root->entered, min64(hang->span.end, final->time)};
    struct interval still = stillness_of_rank(summary, span, hang->still_runs);
    int64_t length = still.end - still.start;
    if (rank_is_stopped(summary) || (final->has_end && (hang->still_runs || final->exited_cleanly)))
        length = root->waited;
    if (length >= request->hang_after)
        return HANG_FOUND;
    if (length < min64(span.end - span.start, root->waited) / 2 &&
        (hang->still_runs || length < SHORT_STILLNESS))
        return HANG_WORKING;
    bool is_starting = root->kind == STUCK_OUTSIDE && rank_last_progress(summary) == UNKNOWN;
    return hang->still_runs || is_starting || (is_in_long_phase(final) && !rank_is_stopped(summary))
               ? HANG_NOT_YET
               : HANG_FOUND;
}

/* Ranks that are waited for but work are no culprits of a hang that another rank causes. */
static enum hang_status status_by_culprits(struct hang *hang, const struct job *job,
                                           const struct hang_request *request)
{
    int_vec *culprits = &hang->blame.culprits, still = {0};
    enum hang_status worst = HANG_WORKING;
    VEC_EACH (rank, *culprits) {
        enum hang_status own =
            status_by_rank(hang, &job->ranks.items[job_rank_index(job, *rank)], request);
        worst = own > worst ? own : worst;
        if (own != HANG_WORKING)
            VEC_PUSH(still, *rank);
    }
    if (still.count) {
        VEC_FREE(*culprits);
        *culprits = still;
    }
    return worst;
}

/* With no rank known to be at fault, any of the leads that works may yet end the wait. */
static bool some_lead_works(const struct hang *hang, const struct job *job,
                            const struct hang_request *request)
{
    VEC_EACH (rank, hang->blame.leads) {
        int rank_index = job_rank_index(job, *rank);
        if (rank_index >= 0 && hang_root(hang)->needs_any &&
            status_by_rank(hang, &job->ranks.items[rank_index], request) == HANG_WORKING)
            return true;
    }
    return false;
}

static enum hang_status judge_call(struct hang *hang, const struct job *job,
                                   const struct hang_request *request)
{
    const struct stuck_call *root = hang_root(hang);
    enum hang_status status = hang->blame.cause == HANG_CAUSE_HOLDS_UP
                                  ? status_by_culprits(hang, job, request)
                              : some_lead_works(hang, job, request) ? HANG_WORKING
                                                                    : HANG_FOUND;
    bool has_timed_out = hang->span.end != INT64_MAX;
    hang->outlasted_timeout = status == HANG_WORKING && has_timed_out;
    status = has_timed_out ? HANG_FOUND : status;
    return status == HANG_FOUND && hang->still_runs && root->waited < request->hang_after
               ? HANG_NOT_YET
               : status;
}

/* Whether the files would show it if the rank were working or in a call. */
static bool is_seen_still(const struct rank_summary *summary, int64_t since)
{
    const struct final_state *final = &summary->final;
    VEC_EACH (call, final->open_calls)
        if (call->blocks)
            return false;
    if (final->setup.kind != SETUP_NONE || max64(final->last_loss, final->last_pause) >= since)
        return false;
    return rank_is_stopped(summary) ||
           stacks_of_main(&summary->stacks, since, final->time, false) ||
           (stacks_of_main(&summary->stacks, since, final->time, true) &&
            !rank_is_busy(summary, (struct interval){since, final->time}));
}

/* Ranks may wait for each other in ways that are not recorded, so one that works clears all. */
static enum hang_status judge_silence(struct hang *hang, const struct job *job,
                                      const struct hang_request *request)
{
    enum hang_status least =
        hang_could_hide(job) || job->missing_ranks.count ? HANG_UNPROVEN : HANG_FOUND;
    size_t present = 0;
    VEC_EACH (summary, job->ranks) {
        if (summary->final.exited_cleanly)
            continue;
        enum hang_status own = status_by_rank(hang, summary, request);
        if (own != HANG_WORKING && !is_seen_still(summary, hang_root(hang)->entered))
            own = HANG_UNPROVEN;
        least = own < least ? own : least;
        present++;
        if (rank_is_stopped(summary) || summary->final.never_joined)
            VEC_PUSH(hang->blame.culprits, summary->rank);
    }
    if (hang->blame.culprits.count == present || least == HANG_WORKING)
        hang->blame.culprits.count = 0;
    hang->blame.cause = hang->blame.culprits.count ? HANG_CAUSE_HOLDS_UP : HANG_CAUSE_UNKNOWN;
    return least;
}

static const struct rank_summary *witness_of(const struct hang *hang, const struct job *job)
{
    const struct hang_member *waiter = stuck_call_waiter(hang_root(hang));
    return waiter ? waiter->summary : job->ranks.items;
}

static bool is_after_steps(const struct rank_summary *summary, const struct step_range *steps)
{
    return steps->given && summary->steps.count && steps->last <= VEC_LAST(summary->steps).number;
}

/* Takes back what the job's history or the options excuse. */
static void excuse(struct hang *hang, struct job *job, const struct hang_request *request)
{
    const struct rank_summary *witness = witness_of(hang, job);
    const struct stuck_call *root = hang_root(hang);
    const char *path = summary_path(witness);
    bool is_usual = hang->status != HANG_AFTER_CRASH && hang->blame.cause < HANG_CAUSE_DEADLOCK &&
                    is_usual_wait(root);
    if (hang->still_runs && hang->status != HANG_FOUND && is_usual) {
        hang->status = HANG_NONE;
    } else if (hang->still_runs && hang->status == HANG_NOT_YET && root->kind != STUCK_OUTSIDE) {
        WARN(&job->warnings,
             "%s: the job still runs, and has waited %s in a call. That counts as a hang from %s "
             "without a sign of work, which --hang-after sets.",
             path, format_duration(root->waited).text, format_duration(request->hang_after).text);
    } else if (is_usual && !hang->still_runs) {
        WARN(&job->warnings,
             "%s: the job ended %s into a wait, which is no hang, as it had just come through "
             "longer ones.",
             path, format_duration(root->waited).text);
        hang->status = HANG_NONE;
    } else if (hang->status == HANG_FOUND && is_after_steps(witness, &request->steps)) {
        WARN(&job->warnings, "%s: the job hung after the chosen steps.", path);
        hang->status = HANG_NONE;
    }
}

/* A crash ends the job, unless nothing tells the other ranks. */
static enum hang_status judge_after_crash(const struct hang *hang, const struct crash *crash,
                                          const struct hang_request *request)
{
    const struct stuck_call *root = hang_root(hang);
    int64_t until = min64(hang->span.end, root->entered + max64(root->waited, 0));
    if (hang->still_runs)
        return root->waited >= request->hang_after ? HANG_FOUND : HANG_NOT_YET;
    return until - crash->time >= request->hang_after ? HANG_FOUND : HANG_AFTER_CRASH;
}

static struct hang find_by_waits(struct job *job, const struct hang_request *request,
                                 struct crash *crash)
{
    struct hang hang = {0};
    VEC_EACH (summary, job->ranks)
        hang.still_runs |= summary->final.is_running;
    struct stuck_search search = {job, .still_runs = hang.still_runs,
                                  hang.still_runs ? min64(request->hang_after, MIN_HANG_DURATION)
                                                  : MIN_HANG_DURATION};
    bool is_snapshot = job_provides(job, IS_SNAPSHOT);
    search.shows_starts = is_snapshot && snapshot_shows_starts(job);
    stuck_collectives_find(&search);
    stuck_messages_find(&search);
    stuck_setups_find(&search);
    bool has_crashed = crash->first && (search.found.count == 0 || !crash_may_follow_hang(crash));
    if (search.found.count == 0 && has_crashed)
        find_fatal_mismatch(&search);
    else if (search.found.count == 0 && !request->steps.given && !is_snapshot)
        find_silence(&search, min64(request->long_silence, request->hang_after));
    hang.calls = search.found;
    if (hang.calls.count == 0)
        return hang;

    bool is_silent = hang.calls.items->kind == STUCK_OUTSIDE;
    if (!is_silent)
        hang.blame =
            wait_graph_blame(job, &hang.calls, has_crashed ? &crash->alike : &(int_vec){0});
    hang.span = stuck_call_span(hang_root(&hang));
    hang.status = is_silent     ? judge_silence(&hang, job, request)
                  : has_crashed ? judge_after_crash(&hang, crash, request)
                  : is_snapshot ? snapshot_judge(&hang, job)
                                : judge_call(&hang, job, request);
    excuse(&hang, job, request);
    if (!has_crashed &&
        (hang.status == HANG_FOUND || (hang.status == HANG_NOT_YET && hang.still_runs)))
        crash_free(crash);
    return hang;
}

struct hang hang_find(struct job *job, const struct hang_request *request, struct crash *crash)
{
    if (!job_provides(job, HAS_OPEN_CALLS))
        return (struct hang){0};
    struct hang hang = job_provides(job, HAS_FAILURES_ONLY) ? log_hang_find(job, request, crash)
                                                            : find_by_waits(job, request, crash);
    if (hang.status != HANG_NONE)
        hang.stacks = stack_groups_find(job, hang_root(&hang), hang.span, hang.still_runs,
                                        &hang.blame.culprits);
    return hang;
}

void hang_free(struct hang *hang)
{
    VEC_EACH (call, hang->calls)
        VEC_FREE(call->members);
    VEC_FREE(hang->calls);
    blame_free(&hang->blame);
    stack_groups_free(&hang->stacks);
}
