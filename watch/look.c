#include "watch/look.h"

#include "trace/load/readers.h"

/* CUPTI has delivered a kernel's record by then, or never will. */
#define KERNEL_DELAY (10 * SECOND)
/* As in a report: a job that is silent for less is between two steps. */
#define LONG_SILENCE (5 * SECOND)

/* Of those from `first` on, the ones that say only that the file has not ended. */
static void drop_warnings_of_running(string_vec *warnings, size_t first)
{
    for (size_t i = warnings->count; i-- > first;) {
        char **warning = &warnings->items[i];
        if (strstr(*warning, ": no end record") || strstr(*warning, "with no exit recorded") ||
            strstr(*warning, "kernel records stop before")) {
            free(*warning);
            *warning = warnings->items[--warnings->count];
        }
    }
}

void look_add(struct look *look, struct recording *member, int64_t since)
{
    struct rank_summary *summary = VEC_ADD(look->job.ranks);
    size_t known = look->job.warnings.count;
    rank_follower_snapshot(member->follower, max64(since, 1), summary, &look->job.warnings);
    summary->final.is_running = !recording_is_over(member);
    member->progress = max64(member->progress, rank_last_progress(summary));
    look->size += series_size(summary);
    VEC_PUSH(look->members, member);

    if (summary->final.is_running)
        drop_warnings_of_running(&look->job.warnings, known);
}

static bool align(struct look *look, const struct folder *folder)
{
    struct job *job = &look->job;
    struct error ignored;
    job->threads = 1;
    job->run = job->run_option = xstrdup(folder->run);
    job->provides = reader_at(folder_reader())->provides;
    if (job->ranks.count == 0 || !job_assemble(job, &ignored) ||
        job->ranks.count != look->members.count)
        return false;
    alignment_make(&look->alignment, job);
    alignment_add_unrecorded_waits(&look->alignment);
    return true;
}

/* Up to when the rank's file tells all. */
static int64_t horizon_of(const struct rank_summary *summary)
{
    int64_t horizon = summary->final.time;
    for (size_t i = summary->calls.count; i-- && summary->calls.items[i].end == UNKNOWN;) {
        const struct call *call = &summary->calls.items[i];
        if (summary->groups.items[call->group].on_device &&
            call->issued > summary->final.time - KERNEL_DELAY)
            horizon = min64(horizon, call->issued);
    }
    return horizon;
}

/* Moves them before the window, where alignment_keep_last leaves them out. */
static void drop_unmatched(const struct alignment *alignment, size_t rank_index, call_vec *calls,
                           int64_t horizon)
{
    VEC_EACH (call, *calls)
        if ((call->end == UNKNOWN || call->end > horizon) &&
            !alignment_match_of(alignment, rank_index, call))
            call->start = call->end = 0;
}

/* Files are flushed and fetched at different times. What only some of them hold yet is for the next
 * look. */
static void cut_ragged_end(struct look *look)
{
    struct job *job = &look->job;
    int64_t horizon = INT64_MAX;
    VEC_EACH (summary, job->ranks)
        if (summary->final.is_running &&
            look->alignment.clocks[summary - job->ranks.items].reference == 0)
            horizon = min64(horizon, horizon_of(summary));
    if (horizon == INT64_MAX)
        return;
    VEC_EACH (summary, job->ranks) {
        size_t rank_index = (size_t)(summary - job->ranks.items);
        if (look->alignment.clocks[rank_index].reference != 0)
            continue;
        VEC_KEEP(step, summary->steps, step->end <= horizon);
        /* A send or a broadcast can end before its partner begins. */
        int64_t whole = summary->steps.count ? VEC_LAST(summary->steps).end : horizon - SECOND / 10;
        drop_unmatched(&look->alignment, rank_index, &summary->calls, whole);
        drop_unmatched(&look->alignment, rank_index, &summary->p2p, whole);
    }
}

bool look_at_steps(struct look *look, const struct folder *folder)
{
    if (!align(look, folder))
        return false;
    cut_ragged_end(look);
    look->job.last = folder->recent;
    alignment_keep_last(&look->alignment);
    look->job.provides &= ~HAS_OPEN_CALLS;
    analysis_run(&look->analysis, &look->alignment, &(struct step_range){0}, DEFAULT_HANG_AFTER);
    return true;
}

bool look_at_end(struct look *look, const struct folder *folder, int64_t hang_after,
                 int64_t step_time)
{
    if (!align(look, folder))
        return false;
    struct analysis *analysis = &look->analysis;
    struct hang_request request = {.hang_after = hang_after,
                                   .long_silence = max64(LONG_SILENCE, 3 * max64(step_time, 0))};
    *analysis = (struct analysis){&look->job, &look->alignment,
                                  .crash = crash_find(&look->job, look->alignment.clocks)};
    analysis->hang = hang_find(&look->job, &request, &analysis->crash);
    return true;
}

int64_t look_local_time(const struct look *look, size_t rank_index, int64_t time)
{
    const struct rank_clock *clock = &look->alignment.clocks[rank_index];
    return clock->reference == 0 ? clock_to_local(&clock->map, time)
                                 : recording_time(look->members.items[rank_index]);
}

void look_free(struct look *look)
{
    if (look->alignment.job) {
        analysis_free(&look->analysis);
        alignment_free(&look->alignment);
    }
    job_free(&look->job);
    VEC_FREE(look->members);
}
