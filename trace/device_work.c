#include "trace/device_work.h"

#include "base/sort.h"
#include "trace/overruns.h"

void device_work_init(struct device_work *work)
{
    *work = (struct device_work){.launches = launches_empty(), .evidence = gpu_clock_no_evidence()};
}

static bool is_copy(const struct activity *activity, const struct kept_event *entry)
{
    return entry->name != WAITING && activity_kind(activity, entry->name) == TOTAL_COPY;
}

static int by_kernel(const void *a, const void *b)
{
    const struct cut_kernel *left = a, *right = b;
    return left->start != right->start   ? COMPARE(left->start, right->start)
           : left->track != right->track ? COMPARE(left->track, right->track)
                                         : COMPARE(left->claimed_end, right->claimed_end);
}

static const struct cut_kernel *find_overrun(const struct device_work *work, size_t count,
                                             struct cut_kernel key)
{
    return count ? bsearch(&key, work->overruns.items, count, sizeof key, by_kernel) : NULL;
}

static struct stream_work stream_work_of(struct kept_event *entry)
{
    return (struct stream_work){entry->track, entry->correlation, entry->start, &entry->end};
}

/* A kernel that claims to last long is loaded with many stretches, and counts once. */
static void find_overruns(struct device_work *work)
{
    struct overruns overruns = {0};
    size_t known = work->overruns.count;
    VEC_EACH (entry, work->launches.device)
        overruns_add(&overruns, stream_work_of(entry));
    for (size_t i = 0; overruns.suspects.count && i < work->launches.device.count; i++)
        overruns_check(&overruns, stream_work_of(&work->launches.device.items[i]));
    overruns_confirm(&overruns);
    VEC_EACH (suspect, overruns.suspects) {
        struct cut_kernel cut = {suspect->work.start, *suspect->work.end, suspect->next.start,
                                 (uint32_t)suspect->work.stream};
        if (!find_overrun(work, known, cut))
            VEC_PUSH(work->overruns, cut);
    }
    VEC_SORT(work->overruns, by_kernel);
    VEC_FREE(overruns.suspects);
}

void device_work_cut_overruns(struct device_work *work, struct rank_summary *summary,
                              const struct stretch *stretch)
{
    if (stretch->learns)
        find_overruns(work);
    if (!overruns_are_few(work->overruns.count, work->launches.all_device))
        return;
    summary->compute.count = summary->activity.copies.count = 0;
    VEC_EACH (entry, work->launches.device) {
        const struct cut_kernel *cut =
            find_overrun(work, work->overruns.count,
                         (struct cut_kernel){entry->start, entry->end, .track = entry->track});
        entry->end = cut ? cut->end : entry->end;
        intervals_add(is_copy(&summary->activity, entry) ? &summary->activity.copies
                                                         : &summary->compute,
                      entry->start, entry->end);
    }
}

bool device_work_warn_of_overruns(const struct device_work *work, const char *path,
                                  string_vec *warnings)
{
    int64_t longest = 0;
    VEC_EACH (cut, work->overruns)
        longest = max64(longest, cut->claimed_end - cut->start);
    overruns_warn(work->overruns.count, work->launches.all_device, longest, path, warnings);
    return overruns_are_few(work->overruns.count, work->launches.all_device);
}

static void shift_span(const struct gpu_clock *by, int64_t *start, int64_t *end)
{
    *start += gpu_clock_offset_at(by, *start);
    if (end)
        *end += gpu_clock_offset_at(by, *end);
}

static void shift_set(const struct gpu_clock *by, interval_set *set)
{
    VEC_EACH (span, *set)
        shift_span(by, &span->start, &span->end);
}

static void shift_events(const struct gpu_clock *by, kept_event_vec *events)
{
    VEC_EACH (event, *events)
        shift_span(by, &event->start, &event->end);
}

static void shift_host(struct device_work *work, struct rank_summary *summary,
                       struct host_spans *host)
{
    const struct gpu_clock *by = &work->clock;
    call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            if (call->issued != call->start)
                shift_span(by, &call->issued, NULL);
    VEC_EACH (step, summary->steps)
        shift_span(by, &step->start, &step->end);
    shift_set(by, &summary->unsampled);
    shift_set(by, &work->lead_ups);
    shift_set(by, &summary->activity.input);
    shift_set(by, &summary->activity.garbage_collection);
    shift_set(by, &summary->activity.device_waits);
    VEC_EACH (span, host->list)
        shift_span(by, &span->start, &span->end);
    shift_events(by, &work->launches.calls);
}

static void shift_device(struct device_work *work, struct rank_summary *summary)
{
    const struct gpu_clock *clock = &work->clock;
    const struct gpu_clock by = {clock->pivot + clock->offset, -clock->offset,
                                 -clock->slope / (1 + clock->slope)};
    shift_set(&by, &summary->compute);
    shift_set(&by, &summary->unexplained);
    shift_set(&by, &summary->activity.copies);
    shift_events(&by, &work->launches.device);
}

static void gather_evidence(struct device_work *work, const struct rank_summary *summary,
                            const struct stretch *stretch)
{
    intervals_normalise(&work->syncs);
    gpu_clock_gather(&work->evidence, &work->launches, summary, &work->syncs, stretch);
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            work->has_device_calls |= summary->groups.items[call->group].on_device;
}

void device_work_fit_clock(struct device_work *work)
{
    if (!work->has_clock)
        work->clock = gpu_clock_fit(&work->evidence, work->launches.span);
    work->has_clock = true;
}

void device_work_tie(struct device_work *work, struct rank_summary *summary,
                     const struct stretch *stretch, struct host_spans *host)
{
    launches_tie(&work->launches, summary);
    if (summary->needs.is_literal)
        return;
    if (!work->has_clock)
        gather_evidence(work, summary, stretch);
    if (stretch->keeps)
        device_work_fit_clock(work);
    /* Calls are compared with other ranks', so their times stay, and the other side's move. */
    if (gpu_clock_is_off(&work->clock) && work->has_device_calls)
        shift_host(work, summary, host);
    else if (gpu_clock_is_off(&work->clock))
        shift_device(work, summary);
    launches_keep_before_starts(&work->launches, summary);
    launches_fill_lost(&work->launches, summary);
}

static inline int by_work_start(const void *a, const void *b)
{
    const struct work *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->end, right->end);
}

static uint32_t busiest_track(const int64_vec *track_work)
{
    uint32_t busiest = 0;
    for (uint32_t track = 0; track < track_work->count; track++)
        busiest = track_work->items[track] > track_work->items[busiest] ? track : busiest;
    return busiest;
}

static void add_to_totals(const struct launches *launches, const struct kept_event *entry,
                          struct name_totals *totals)
{
    const struct kept_event *launch = launch_of(launches, entry);
    /* ROCm gives the grid with the launch. */
    float log_size = launch && entry->log_size == 0 ? launch->log_size : entry->log_size;
    /* What was launched before the window opened belongs to no step in it. */
    if (entry->name != WAITING && (launch || !launches_all_follow(launches, entry->correlation)))
        name_totals_add_event(totals, entry->name, log_size, launch ? launch->start : entry->start,
                              entry->end - entry->start);
}

static void analyze_queue(struct device_work *work, struct rank_summary *summary,
                          const struct stretch *stretch)
{
    interval_set launches = {0};
    VEC_EACH (launch, work->launches.calls)
        if (!launch_is_guessed(launch))
            VEC_PUSH(launches, (struct interval){launch->start, launch->end});
    launch_queue_analyze(&work->queue, summary, stretch, &launches, &work->lead_ups);
    VEC_FREE(launches);
}

void device_work_sum(struct device_work *work, struct rank_summary *summary,
                     const struct stretch *stretch, struct host_spans *host,
                     struct name_totals *totals)
{
    struct activity *activity = &summary->activity;
    uint32_t main_track = busiest_track(&work->track_work);
    VEC_EACH (entry, work->launches.device) {
        const struct kept_event *launch = launch_of(&work->launches, entry);
        bool copies = is_copy(activity, entry);
        /* A copy of pageable memory holds its caller until it is done. */
        if (launch && entry->end <= launch->end && copies) {
            intervals_add(&activity->device_waits, launch->start, launch->end);
            *host_spans_add(host) = (struct host_span){launch->start, launch->end, launch->track,
                                                       launch->name, .log_size = launch->log_size};
        }
        if (totals && stretch_owns(stretch, entry->start))
            add_to_totals(&work->launches, entry, totals);
        if (entry->track == main_track && activity->granularity == GRANULARITY_KERNELS)
            VEC_PUSH(activity->work,
                     (struct work){entry->start, entry->end,
                                   launch ? min64(launch->start, entry->start) : UNKNOWN, copies});
    }
    VEC_SORT_INLINE(activity->work, by_work_start);
    analyze_queue(work, summary, stretch);
    work->lead_ups.count = work->launches.unlaunched_calls.count = 0;
}

void device_work_free(struct device_work *work)
{
    launches_free(&work->launches);
    launch_queue_free(&work->queue);
    VEC_FREE(work->lead_ups);
    VEC_FREE(work->syncs);
    VEC_FREE(work->track_work);
    VEC_FREE(work->overruns);
}
