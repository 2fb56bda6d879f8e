#include "merger/timeline/timeline.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/version.h"
#include "merger/timeline/chrome_writer.h"
#include "merger/timeline/flow_table.h"
#include "merger/timeline/perfetto_writer.h"

#define TRACKS_PER_PART 500
#define SPARE_FLOW_PAGES 16

struct writing {
    struct output *output;
    struct timeline *timeline;
    struct job *job;
    struct gzip_sum sum;
    size_t last_task; /* that had any event; SIZE_MAX before the first */
};

/* A GPU runs behind its host. */
void timeline_find_steps(struct interval *times, const struct job *job,
                         const struct step_range *range)
{
    VEC_EACH (summary, job->ranks) {
        struct interval *time = &times[summary - job->ranks.items];
        VEC_EACH (step, summary->steps)
            if (step_range_has(range, step->number))
                *time = interval_hull(*time, (struct interval){step->start + 1, step->end - 1});
        VEC_EACH (call, summary->calls)
            if (step_range_has(range, call->step))
                time->end = max64(time->end, call->end);
    }
}

/* A rank that lacks the chosen steps, or numbers them differently, follows the others. */
static struct interval own_time_or_peers(struct job *job, const struct rank_summary *summary,
                                         struct interval own, struct interval peers)
{
    if (own.start <= own.end && min64(own.end, peers.end) - max64(own.start, peers.start) >=
                                    min64(own.end - own.start, peers.end - peers.start) / 2)
        return own;
    WARN(&job->warnings,
         "%s: rank %d has no such steps at the time that its peers do, so their time was taken.",
         summary_path(summary), summary->rank);
    return peers;
}

bool timeline_has_rank(const struct timeline_selection *selection, int rank)
{
    return selection->ranks.count == 0 ||
           bsearch(&rank, selection->ranks.items, selection->ranks.count, sizeof rank, compare_int);
}

struct interval *timeline_spans(struct job *job, const struct timeline_selection *selection,
                                const struct interval *step_times)
{
    struct interval *spans = xcalloc(job->ranks.count, sizeof *spans);
    /* The time of the lowest rank that has the chosen steps. */
    struct interval peers = {INT64_MAX, INT64_MIN};
    for (size_t rank_index = 0; step_times && rank_index < job->ranks.count; rank_index++)
        peers = peers.start > peers.end ? step_times[rank_index] : peers;
    VEC_EACH (summary, job->ranks) {
        struct interval *span = &spans[summary - job->ranks.items];
        *span = !timeline_has_rank(selection, summary->rank) ? NO_INTERVAL
                : step_times ? own_time_or_peers(job, summary, step_times[span - spans], peers)
                             : ALL_TIME;
        span->start = max64(span->start, max64(selection->window.start,
                                               job->last ? summary->window.start : INT64_MIN));
        span->end = min64(span->end, selection->window.end);
    }
    return spans;
}

static bool add_sources(struct task_batch *batch, struct scheduler *scheduler,
                        struct rank_plan *plan, struct error *error)
{
    size_t locality = plan->sources.items->locality;
    int64_t bytes = 0;
    VEC_EACH (source, plan->sources) {
        locality = scheduler_common_locality(scheduler, locality, source->locality);
        bytes += source->size * (batch->kind == &chrome_task && !source->overlaps.is_known ? 2 : 1);
        if (locality == NO_LOCALITY)
            return FAIL(
                error,
                "%s and %s are both rank %d's, but no process sees both; put them on one node",
                plan->sources.items->path, source->path, plan->rank);
    }
    struct pack request = task_batch_add(batch, locality, bytes);
    rank_plan_pack(&request, plan);
    return true;
}

/* Overlays are written where they were made, so that none has to be sent. */
static void add_overlay(struct task_batch *batch, struct scheduler *scheduler,
                        struct rank_plan plan, size_t rank_index)
{
    plan.sources = (source_vec){0};
    plan.clock = (clock_map){0};
    plan.overlay = rank_index;
    struct pack request =
        task_batch_add(batch, scheduler_locality(scheduler, &(int_vec){&(int){0}, .count = 1}), 0);
    rank_plan_pack(&request, &plan);
}

static int64_t flows_of(const struct rank_summary *summary)
{
    return (int64_t)summary->event_count + (int64_t)SPARE_FLOW_PAGES * FLOW_PAGE;
}

/* `plan` has what all ranks share. */
static bool plan_ranks(struct task_batch *batch, const struct alignment *alignment,
                       const struct timeline *timeline, struct rank_plan plan, struct error *error)
{
    struct job *job = alignment->job;
    int64_t ranks = (int64_t)job->ranks.count;
    plan.tracks = (struct id_range){1, TRACKS_PER_PART, 1 + 2 * ranks * TRACKS_PER_PART, 2 * ranks};
    plan.flows = (struct id_range){1 + timeline->arrows, 0, 1 + timeline->arrows, ranks};
    VEC_EACH (summary, job->ranks)
        plan.flows.spare += flows_of(summary);
    VEC_EACH (summary, job->ranks) {
        size_t rank_index = summary - job->ranks.items;
        if (!timeline_has_rank(timeline->selection, summary->rank))
            continue;
        plan.rank = summary->rank;
        plan.host = summary->host;
        plan.sources = summary->sources;
        plan.clock = alignment->clocks[rank_index].map;
        plan.wanted = timeline->spans[rank_index];
        plan.flows.count = flows_of(summary);
        if (!add_sources(batch, job->scheduler, &plan, error))
            return false;
        id_range_advance(&plan.tracks);
        if (!overlay_is_empty(&timeline->overlays[rank_index]))
            add_overlay(batch, job->scheduler, plan, rank_index);
        id_range_advance(&plan.tracks);
        id_range_advance(&plan.flows);
    }
    return true;
}

enum place {
    FIRST,
    BETWEEN,
    LAST
};

static bool write_text(struct writing *writing, const char *text, enum place place,
                       struct error *error)
{
    byte_vec bytes = {0};
    if (writing->timeline->format == TIMELINE_PERFETTO)
        return true;
    if (writing->timeline->format == TIMELINE_JSON)
        return output_write(writing->output, text_of(text), error);
    if (place == FIRST)
        gzip_add_header(&bytes);
    writing->sum = gzip_sum_join(writing->sum, gzip_add_piece(&bytes, text_of(text)));
    if (place == LAST)
        gzip_add_trailer(&bytes, writing->sum);
    bool written = output_write(writing->output, text_in(&bytes), error);
    VEC_FREE(bytes);
    return written;
}

static bool receive_chunk(void *receiver, size_t task, struct pack *message, struct error *error)
{
    struct writing *writing = receiver;
    struct gzip_sum sum = {0};
    if (!rank_piece_pack(message, &sum, &writing->job->warnings, false, error))
        return false;
    if (sum.length == 0)
        return true;
    if (writing->last_task < task && !write_text(writing, ",", BETWEEN, error))
        return false;
    writing->last_task = task;
    writing->timeline->size += (int64_t)sum.length;
    if (writing->timeline->format == TIMELINE_GZIP)
        writing->sum = gzip_sum_join(writing->sum, sum);
    return output_write(writing->output, message->in, error);
}

bool timeline_write(struct timeline *timeline, struct output *output,
                    const struct alignment *alignment, struct error *error)
{
    struct job *job = alignment->job;
    struct writing writing = {output, timeline, job, .last_task = SIZE_MAX};
    struct task_batch batch = {
        timeline->format == TIMELINE_PERFETTO ? &perfetto_task : &chrome_task, &timeline->overlays,
        .verb = isatty(fileno(output->stream)) ? NULL : "Merging", .receive = receive_chunk,
        &writing};
    struct rank_plan plan = {.world_size = job->world_size,
                             .origin = INT64_MAX,
                             .overlay = NO_OVERLAY,
                             .detail = timeline->selection->detail,
                             .gzip = timeline->format == TIMELINE_GZIP};
    VEC_EACH (summary, job->ranks)
        plan.origin = min64(plan.origin, summary->window.start);
    char *opening = xformat("{\"ddptrace\":{\"version\":\"%s\"},\"displayTimeUnit\":\"ms\","
                            "\"baseTimeNanoseconds\":%" PRId64 ",\"traceEvents\":[",
                            DDPTRACE_VERSION, plan.origin);
    bool written = plan_ranks(&batch, alignment, timeline, plan, error) &&
                   write_text(&writing, opening, FIRST, error) &&
                   scheduler_run(job->scheduler, &batch, error) &&
                   write_text(&writing, "\n]}\n", LAST, error);
    task_batch_free(&batch);
    free(opening);
    return written;
}
