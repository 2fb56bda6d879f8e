#include "trace/load/lost_starts.h"

#include <inttypes.h>

void lost_starts_warn(struct job *job)
{
    int_vec ranks = {0};
    int64_t first_step = 0;
    bool has_summary = true;
    VEC_EACH (summary, job->ranks) {
        /* A snapshot never has more than the last calls. */
        if (!summary->final.lacks_start || summary->sources.items->skips_parts ||
            job_provides(job, IS_SNAPSHOT))
            continue;
        VEC_PUSH(ranks, summary->rank);
        first_step = max64(first_step, summary->history.first_detailed_step);
        has_summary &= summary->history.detail_start != 0;
    }
    if (ranks.count == 0)
        return;
    char *list = rank_list_format(ranks.items, ranks.count);
    char *lost =
        first_step ? xformat("the steps before %" PRId64, first_step) : xstrdup("that time");
    WARN(&job->warnings,
         "%s: the oldest parts are gone for rank%s %s, deleted at max_file_mb or by someone else. "
         "Of %s, %s.",
         summary_path(&job->ranks.items[job_rank_index(job, ranks.items[0])]), plural(ranks.count),
         list, lost,
         has_summary ? "only a summary is left, which a report of the whole run shows"
                     : "nothing is left");
    free(lost);
    free(list);
    VEC_FREE(ranks);
}

int64_t lost_starts_end(const struct job *job)
{
    int64_t end = INT64_MIN;
    VEC_EACH (summary, job->ranks) {
        if (!summary->final.lacks_start)
            continue;
        /* Its window opens with a step whose first calls are gone. */
        end = max64(end, summary->window.start);
        if (summary->calls.count)
            end = max64(end, summary->calls.items->start);
    }
    return end;
}
