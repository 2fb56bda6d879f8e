#include "trace/ddpt/recent_summary.h"

#include "trace/ddpt/copies.h"

/* Each snapshot sums up anew what has not gone into a piece. */
#define PIECE_SIZE (8 << 10)
#define PROBES_KEPT 16
/* Looking at a call takes some 400 bytes. Where they come every few microseconds, only so many
 * stay: of the job, but at least so many of each rank, and so many steps. */
#define CALLS_OF_JOB (1 << 17)
#define LEAST_CALLS (1 << 14)
#define LEAST_STEPS 256

/* The last end before `since` of what shows that the rank was not stuck; or UNKNOWN. */
static int64_t progress_before(const struct rank_summary *piece, bool has_kernels, int64_t since)
{
    int64_t last = UNKNOWN;
    const call_vec *const lists[] = {&piece->calls, &piece->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            last = call->end < since ? max64(last, call->end) : last;
    VEC_EACH (step, piece->steps)
        last = step->end < since ? max64(last, step->end) : last;
    VEC_EACH (busy, piece->compute)
        last = has_kernels && busy->end < since ? max64(last, busy->end) : last;
    return last;
}

static size_t calls_in(const struct rank_summary *piece)
{
    return piece->calls.count + piece->p2p.count;
}

static void forget_piece(struct recent_summary *recent, struct kept_piece *piece)
{
    struct final_state *final = &recent->own.items->final;
    final->earlier_progress = max64(final->earlier_progress, piece->progress);
    recent->calls -= calls_in(piece->series);
    recent->steps -= piece->series->steps.count;
    series_free(piece->series);
    free(piece->series);
}

static bool can_spare_oldest(const struct recent_summary *recent)
{
    const struct rank_summary *oldest = recent->pieces.items->series;
    size_t wanted = (size_t)max64(CALLS_OF_JOB / recent->own.items->world_size, LEAST_CALLS);
    return recent->calls - calls_in(oldest) >= wanted &&
           (!recent->steps || recent->steps - oldest->steps.count >= LEAST_STEPS);
}

static void keep_piece(void *context, const struct rank_summary *summary,
                       struct rank_summary *piece)
{
    struct recent_summary *recent = context;
    struct kept_piece kept = {xcalloc(1, sizeof *kept.series), series_span(piece).end,
                              progress_before(piece, summary->kernel_count, INT64_MAX)};
    series_move(kept.series, piece);
    VEC_PUSH(recent->pieces, kept);
    recent->calls += calls_in(kept.series);
    recent->steps += kept.series->steps.count;
    while (recent->is_bounded && can_spare_oldest(recent)) {
        struct kept_piece *oldest = recent->pieces.items;
        recent->start = max64(recent->start, oldest->end);
        forget_piece(recent, oldest);
        memmove(oldest, oldest + 1, --recent->pieces.count * sizeof *oldest);
    }
}

void recent_summary_begin(struct recent_summary *recent, const char *path,
                          const struct summary_needs *needs)
{
    *recent = (struct recent_summary){.sink = {keep_piece, recent}};
    struct rank_summary *own =
        summary_begin(&recent->own, &(struct trace_source){.path = (char *)path}, needs);
    own->needs.pieces = &recent->sink;
    rank_reading_begin(&recent->reading, own, NULL, NULL);
    recent->reading.pieces.size = (size_t)min64((int64_t)series_piece_size(), PIECE_SIZE);
}

static struct final_state copy_final(const struct final_state *final, int64_t since)
{
    struct final_state copy = *final;
    copy.failure.exception = copy_string_or_null(final->failure.exception);
    copy.failure.message = copy_string_or_null(final->failure.message);
    copy.open_calls = VEC_COPY(final->open_calls);
    copy.work_ends = VEC_COPY(final->work_ends);
    copy.setups = VEC_COPY(final->setups);
    VEC_KEEP(call, copy.open_calls, call->failed_at >= since);
    VEC_KEEP(end, copy.work_ends, *end >= since);
    return copy;
}

/* Of a summary that is being read. */
static struct rank_summary copy_summary(const struct rank_summary *own, const char *path,
                                        int64_t since)
{
    struct rank_summary copy = {
        .rank = own->rank,
        .world_size = own->world_size,
        .host = copy_string_or_null(own->host),
        .affinity = copy_string_or_null(own->affinity),
        .ending = copy_string_or_null(own->ending),
        .event_count = own->event_count,
        .window = own->window,
        .groups = VEC_COPY(own->groups),
        .probes = VEC_COPY(own->probes),
        .activity = {own->activity.granularity, .names = copy_names(&own->activity.names)},
        .stacks = {copy_names(&own->stacks.names), .frames = VEC_COPY(own->stacks.frames)},
        .unsampled_silence = own->unsampled_silence,
        .kernel_count = own->kernel_count,
        .kernel_time = own->kernel_time,
        .sums_communication = own->sums_communication,
        .final = copy_final(&own->final, since),
        .needs = own->needs};
    copy.needs.pieces = NULL;
    VEC_PUSH(copy.sources, (struct trace_source){.path = xstrdup(path), .since = since});
    VEC_EACH (group, copy.groups) {
        group->name = xstrdup(group->name);
        group->members = VEC_COPY(group->members);
    }
    series_copy(&copy, own, (struct interval){INT64_MIN, INT64_MAX});
    return copy;
}

static void add_piece(struct rank_summary *kept, const struct rank_summary *piece,
                      struct rank_summary *summary, int64_t since)
{
    series_copy(kept, piece, (struct interval){since, INT64_MAX});
    summary->final.earlier_progress = max64(summary->final.earlier_progress,
                                            progress_before(piece, summary->kernel_count, since));
}

/* The window starts with the first step or call that reaches into it. */
static void narrow_window(struct rank_summary *summary, int64_t since)
{
    int64_t start = min64(since, summary->final.time);
    if (summary->steps.count)
        start = min64(start, summary->steps.items->start);
    if (summary->calls.count)
        start = min64(start, summary->calls.items->start);
    summary->window.start = max64(summary->window.start, start);
    summary->window.end = max64(summary->window.end, summary->window.start);
}

void recent_summary_make(struct recent_summary *recent, int64_t since, const char *path,
                         enum process_liveness liveness, struct rank_summary *summary,
                         string_vec *warnings)
{
    struct rank_summary kept = {0};
    since = max64(max64(since, recent->start), recent->reading.events.since);
    *summary = copy_summary(recent->own.items, path, since);
    rank_reading_finish(&recent->reading, summary, path, liveness, warnings);
    VEC_EACH (piece, recent->pieces) {
        if (piece->end >= since)
            add_piece(&kept, piece->series, summary, since);
        else
            summary->final.earlier_progress =
                max64(summary->final.earlier_progress, piece->progress);
    }
    add_piece(&kept, summary, summary, since);
    VEC_EACH (call, summary->calls)
        if (call->end == UNKNOWN && call->start < since &&
            !summary->groups.items[call->group].on_device)
            VEC_PUSH(kept.calls, *call);
    series_free(summary);
    series_move(summary, &kept);
    series_sort(summary);
    narrow_window(summary, since);
}

void recent_summary_forget(struct recent_summary *recent, int64_t time)
{
    struct rank_summary *own = recent->own.items;
    VEC_EACH (piece, recent->pieces)
        if (piece->end < time)
            forget_piece(recent, piece);
    VEC_KEEP(piece, recent->pieces, piece->end >= time);
    VEC_KEEP(probe, own->probes,
             probe->time >= time || &VEC_LAST(own->probes) - probe < PROBES_KEPT);
    VEC_KEEP(end, own->final.work_ends, *end >= time);
    VEC_KEEP(call, own->final.open_calls, call->failed_at >= time);
    held_events_forget_totals(&recent->reading.events.held,
                              min64(time, recent->reading.events.cut));
}

void recent_summary_free(struct recent_summary *recent)
{
    VEC_EACH (piece, recent->pieces)
        forget_piece(recent, piece);
    VEC_FREE(recent->pieces);
    rank_reading_free(&recent->reading);
    summaries_free(&recent->own);
}
