#include "analysis/unmatched.h"

#include <inttypes.h>

#include "analysis/analysis.h"
#include "trace/load/lost_starts.h"

static void count_kernels(struct unmatched_calls *unmatched, const struct alignment *alignment,
                          const struct communicator *comm)
{
    VEC_EACH (member, comm->members) {
        VEC_EACH (call, member->calls) {
            if (!alignment_owns_call(alignment, member->rank_index, *call))
                continue;
            unmatched->all_kernels++;
            if (!comm->guessed && alignment_match_of(alignment, member->rank_index, *call))
                continue;
            unmatched->of_kernels = unmatched->kernels++ ? unmatched->of_kernels : comm;
        }
    }
}

void unmatched_count(struct analysis *analysis)
{
    const struct alignment *alignment = analysis->alignment;
    struct unmatched_calls *unmatched = &analysis->others_unmatched;
    int64_t whole_from = lost_starts_end(analysis->job);
    VEC_EACH (comm, alignment->matching.comms)
        if (comm_is_by_kernels_alone(comm))
            count_kernels(unmatched, alignment, comm);
    VEC_EACH (summary, alignment->job->ranks) {
        VEC_EACH (call, summary->p2p) {
            if (!step_range_has(&analysis->steps, call->step) || call->peer == summary->rank ||
                alignment_match_of(alignment, summary - alignment->job->ranks.items, call) ||
                call->start < whole_from || !alignment_owns(alignment, call->start))
                continue;
            unmatched->with_p2p = unmatched->p2p++ ? unmatched->with_p2p : summary;
        }
    }
}

void unmatched_add(struct analysis *run, const struct unmatched_calls *more)
{
    struct unmatched_calls *sum = &run->others_unmatched;
    sum->with_p2p = sum->p2p ? sum->with_p2p : more->with_p2p;
    if (!sum->kernels && more->kernels)
        sum->of_kernels = copies_of_comm(&run->copies, more->of_kernels);
    sum->p2p += more->p2p;
    sum->kernels += more->kernels;
    sum->all_kernels += more->all_kernels;
}

static void warn_of_collectives(const struct analysis *analysis, string_vec *warnings)
{
    const struct rank_result *fewest = NULL, *most = NULL;
    int64_t unmatched = 0;
    VEC_EACH (rank, analysis->ranks) {
        /* A call in a group of one has nothing to match. */
        unmatched += rank->unmatched - rank->calls_alone;
        if (!rank->has_calls && analysis->job->world_size > 1)
            WARN(warnings, "%s: rank %d has no collective%s.", summary_path(rank->summary),
                 rank->summary->rank, analysis->job->last ? " in the time that --last chose" : "");
        else if (!fewest || rank->call_count < fewest->call_count)
            fewest = rank;
        most = !most || rank->call_count >= most->call_count ? rank : most;
    }
    if (!unmatched || !fewest || analysis->ranks.count == 1)
        return;
    char *counts =
        fewest->call_count == most->call_count
            ? xformat("the ranks have %" PRId64 " collectives each, but not the same ones",
                      most->call_count)
            : xformat("rank %d, here, has %" PRId64 " collectives and rank %d has %" PRId64,
                      fewest->summary->rank, fewest->call_count, most->summary->rank,
                      most->call_count);
    WARN(warnings,
         "%s: left out %" PRId64 " collective record%s of the job that some member lacks; %s.",
         summary_path(fewest->summary), unmatched, plural(unmatched), counts);
    free(counts);
}

void unmatched_warn(const struct analysis *analysis)
{
    struct job *job = analysis->alignment->job;
    const struct unmatched_calls *unmatched = &analysis->others_unmatched;
    const struct communicator *example = unmatched->of_kernels;
    /* Rings begin at different calls, and a hang's report says who lacks the last ones. */
    if (job_provides(job, IS_SNAPSHOT))
        return;
    warn_of_collectives(analysis, &job->warnings);
    if (example && job->ranks.count > 1)
        WARN(&job->warnings,
             "%s: %zu of the job's %zu communication kernels that only their names describe, among "
             "them %s, %s.",
             summary_path(&job->ranks.items[example->members.items->rank_index]),
             unmatched->kernels, unmatched->all_kernels, example->name,
             example->guessed ? "line up among ranks that form no known process group"
                              : "do not line up across ranks, so waits in them are not counted");
    if (unmatched->p2p && job->ranks.count > 1)
        WARN(&job->warnings,
             "%s: %zu of the job's sends and receives found no partner, so waits in them are not "
             "counted.",
             summary_path(unmatched->with_p2p), unmatched->p2p);
}
