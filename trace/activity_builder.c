#include "trace/activity_builder.h"

#include "base/sort.h"
#include "trace/launch_queue.h"

/* A span that is tallied under no name, but is no part of the time of the span around it. */
#define WAITING UINT32_MAX
#define RECENT_TRACKS 16

struct logged {
    int64_t start, end;
    union {
        int64_t correlation; /* on the device */
        int64_t off_cpu;     /* on the host */
    };
    uint32_t track, name;
    float log_size; /* 0 if unknown */
};
typedef VEC(struct logged) logged_vec;

struct total {
    int64_t step;
    struct name_total total;
};

struct activity_builder {
    logged_vec device, launches, host;
    VEC(struct total) totals;
    struct names tracks;
    struct {
        uint64_t key;
        uint32_t index_plus_1;
    } recent_tracks[RECENT_TRACKS];
    int64_vec track_work; /* by lane: how long its kernels ran */
};

static struct activity_builder *log_of(struct rank_summary *summary)
{
    if (!summary->log)
        summary->log = xcalloc(1, sizeof *summary->log);
    return summary->log;
}

static uint32_t track_index(struct activity_builder *log, uint64_t track)
{
    __auto_type recent = &log->recent_tracks[track % RECENT_TRACKS];
    if (recent->key == track && recent->index_plus_1)
        return recent->index_plus_1 - 1;
    size_t index = names_intern(&log->tracks, (struct text){(const char *)&track, sizeof track});
    if (index == log->track_work.count)
        VEC_PUSH(log->track_work, 0);
    recent->key = track;
    recent->index_plus_1 = (uint32_t)index + 1;
    return (uint32_t)index;
}

static uint32_t name_of(struct activity *activity, enum total_kind kind,
                        const struct trace_event *event)
{
    if (!event->name_memo)
        return activity_intern(activity, kind, event->name);
    if (*event->name_memo == 0)
        *event->name_memo = activity_intern(activity, kind, event->name) + 1;
    return *event->name_memo - 1;
}

static struct logged *add_entry(struct activity_builder *log, logged_vec *list,
                                const struct trace_event *event)
{
    struct logged *entry = VEC_ADD(*list);
    entry->start = event->start;
    entry->end = event->start + event->duration;
    entry->correlation = event->correlation;
    entry->track = track_index(log, event->track);
    entry->name = WAITING;
    entry->log_size = event->log_size;
    return entry;
}

static void add_device_event(struct rank_summary *summary, const struct trace_event *event,
                             struct logged *entry)
{
    struct activity *activity = &summary->activity;
    bool is_copy = event->role == ROLE_DEVICE_COPY;
    entry->name = event->role == ROLE_DEVICE_BUSY
                      ? WAITING
                      : name_of(activity, is_copy ? TOTAL_COPY : TOTAL_KERNEL, event);
    if (is_copy) {
        intervals_add(&activity->copies, entry->start, entry->end);
    } else {
        summary->log->track_work.items[entry->track] +=
            min64(entry->end - entry->start, 1000 * SECOND);
        activity->granularity = GRANULARITY_KERNELS;
    }
}

static void add_host_event(struct rank_summary *summary, const struct trace_event *event)
{
    struct activity *activity = &summary->activity;
    enum event_role role = event->role;
    enum granularity granularity = role == ROLE_OPERATOR ? GRANULARITY_OPERATORS
                                   : role == ROLE_PHASE  ? GRANULARITY_PHASES
                                                         : GRANULARITY_CALLS;
    enum total_kind kind = granularity != GRANULARITY_CALLS ? TOTAL_OPERATOR
                           : role == ROLE_INPUT             ? TOTAL_INPUT
                           : role == ROLE_GC                ? TOTAL_GC
                                                            : TOTAL_SPAN;
    interval_set *set = role == ROLE_INPUT         ? &activity->input
                        : role == ROLE_GC          ? &activity->garbage_collection
                        : role == ROLE_DEVICE_WAIT ? &activity->device_waits
                                                   : NULL;
    bool waits = role == ROLE_DEVICE_WAIT || role == ROLE_BLOCKED || role == ROLE_CALL;
    activity->granularity =
        granularity > activity->granularity ? granularity : activity->granularity;
    if (set)
        intervals_add(set, event->start, event->start + event->duration);
    if (summary->needs.skips_causes)
        return;
    struct logged *entry = add_entry(summary->log, &summary->log->host, event);
    entry->name = waits ? WAITING : name_of(activity, kind, event);
    entry->off_cpu = event->off_cpu;
}

void activity_builder_add(struct rank_summary *summary, const struct trace_event *event)
{
    if (event->role == ROLE_NONE || event->role == ROLE_STEP || event->duration == UNKNOWN)
        return;
    struct activity_builder *log = log_of(summary);
    if (role_is_on_device(event->role))
        add_device_event(summary, event, add_entry(log, &log->device, event));
    else if (event->role != ROLE_LAUNCH)
        add_host_event(summary, event);
    else if (event->correlation)
        add_entry(log, &log->launches, event);
}

void activity_builder_add_total(struct rank_summary *summary, enum total_kind kind,
                                struct text name, int64_t step, int64_t count, int64_t duration)
{
    struct activity_builder *log = log_of(summary);
    VEC_PUSH(log->totals, (struct total){step,
                                         {.duration = duration,
                                          .name = activity_intern(&summary->activity, kind, name),
                                          .count = (uint32_t)min64(max64(count, 0), INT32_MAX)}});
}

/* A name's last tally, which is mostly its next one too. */
struct latest {
    struct interval stretch;
    size_t index;
};

/* Adds up tallies by stretch and name. */
struct summing {
    struct activity *activity;
    int64_vec cuts;
    struct names keys;
    VEC(struct latest) latest; /* by name */
};

static void find_cuts(struct summing *summing, const struct rank_summary *summary)
{
    VEC_PUSH(summing->cuts, summary->window.start);
    VEC_EACH (step, summary->steps) {
        VEC_PUSH(summing->cuts, step->start);
        VEC_PUSH(summing->cuts, step->end);
    }
    if (summary->steps.count == 0) {
        VEC_EACH (call, summary->calls)
            VEC_PUSH(summing->cuts, call->issued);
        VEC_EACH (call, summary->p2p)
            VEC_PUSH(summing->cuts, call->issued);
    }
    summing->cuts.count = sort_distinct64(summing->cuts.items, summing->cuts.count);
}

static struct latest find_total(struct summing *summing, int64_t time, uint32_t name)
{
    const int64_vec *cuts = &summing->cuts;
    size_t passed = VEC_PARTITION(cut, *cuts, *cut <= time);
    const uint32_t key[] = {(uint32_t)passed, name};
    return (struct latest){
        {passed ? cuts->items[passed - 1] : INT64_MIN,
         passed < cuts->count ? cuts->items[passed] : INT64_MAX},
        names_intern(&summing->keys, (struct text){(const char *)key, sizeof key})};
}

ALWAYS_INLINE void add_total(struct summing *summing, struct name_total more)
{
    while (summing->latest.count <= more.name)
        VEC_PUSH(summing->latest, (struct latest){0});
    struct latest *latest = &summing->latest.items[more.name];
    if (more.time < latest->stretch.start || more.time >= latest->stretch.end)
        *latest = find_total(summing, more.time, more.name);
    size_t index = latest->index;
    if (index == summing->activity->totals.count) {
        VEC_PUSH(summing->activity->totals, more);
        return;
    }
    struct name_total *total = &summing->activity->totals.items[index];
    total->duration = min64(total->duration + more.duration, MAX_DURATION);
    total->log_size += more.log_size;
    total->count += more.count;
    total->sized += more.sized;
}

ALWAYS_INLINE void total_event(struct summing *summing, const struct logged *entry, int64_t time,
                               int64_t duration)
{
    if (entry->name != WAITING)
        add_total(summing, (struct name_total){time, duration, entry->log_size, entry->name, 1,
                                               entry->log_size > 0});
}

static int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct logged *)a)->correlation,
                   ((const struct logged *)b)->correlation);
}

void activity_builder_sort_launches(struct rank_summary *summary)
{
    struct activity_builder *log = log_of(summary);
    VEC_SORT(log->launches, by_correlation);
}

static const struct logged *launch_of(const struct activity_builder *log, int64_t correlation)
{
    const struct logged key = {.correlation = correlation};
    return log->launches.count
               ? bsearch(&key, log->launches.items, log->launches.count, sizeof key, by_correlation)
               : NULL;
}

int64_t activity_builder_launch_time(const struct rank_summary *summary, int64_t correlation)
{
    const struct logged *launch = launch_of(summary->log, correlation);
    return launch ? launch->start : UNKNOWN;
}

static int by_work_start(const void *a, const void *b)
{
    const struct work *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->end, right->end);
}

static uint32_t busiest_track(const struct activity_builder *log)
{
    uint32_t busiest = 0;
    for (uint32_t track = 0; track < log->track_work.count; track++)
        busiest = log->track_work.items[track] > log->track_work.items[busiest] ? track : busiest;
    return busiest;
}

static inline bool is_of_kind(const struct summing *summing, const struct logged *span,
                              enum total_kind kind)
{
    return span->name != WAITING && activity_kind(summing->activity, span->name) == kind;
}

static void sum_device_events(struct summing *summing, struct activity_builder *log)
{
    struct activity *activity = summing->activity;
    uint32_t main_track = busiest_track(log);
    VEC_SORT(log->launches, by_correlation);
    VEC_EACH (entry, log->device) {
        const struct logged *launch = launch_of(log, entry->correlation);
        bool is_copy = is_of_kind(summing, entry, TOTAL_COPY);
        /* ROCm gives the grid with the launch. */
        if (launch && entry->log_size == 0)
            entry->log_size = launch->log_size;
        /* A copy of pageable memory holds its caller until it is done. */
        if (launch && entry->end <= launch->end && is_copy)
            intervals_add(&activity->device_waits, launch->start, launch->end);
        /* What was launched before the window opened belongs to no step in it. */
        if (launch || !log->launches.count ||
            entry->correlation > log->launches.items->correlation || !entry->correlation)
            total_event(summing, entry, launch ? launch->start : entry->start,
                        entry->end - entry->start);
        if (entry->track == main_track && activity->granularity == GRANULARITY_KERNELS)
            VEC_PUSH(activity->work,
                     (struct work){entry->start, entry->end,
                                   launch ? min64(launch->start, entry->start) : UNKNOWN, is_copy});
    }
    VEC_SORT(activity->work, by_work_start);
}

static void study_launches(struct rank_summary *summary)
{
    interval_set launches = {0};
    VEC_EACH (launch, summary->log->launches)
        VEC_PUSH(launches, (struct interval){launch->start, launch->end});
    launch_queue_find_waits(&summary->activity, &launches);
    if (launch_queue_is_unused(summary))
        VEC_EACH (work, summary->activity.work)
            work->issued = UNKNOWN;
    VEC_FREE(launches);
}

static inline int outermost_first(const void *a, const void *b)
{
    const struct logged *left = a, *right = b;
    return left->track != right->track   ? COMPARE(left->track, right->track)
           : left->start != right->start ? COMPARE(left->start, right->start)
           : left->end != right->end     ? COMPARE(right->end, left->end)
                                         : COMPARE(left->name, right->name);
}

struct open_span {
    const struct logged *span;
    int64_t self, off_cpu;
};

ALWAYS_INLINE void close_span(struct summing *summing, struct open_span open)
{
    struct activity *activity = summing->activity;
    /* With a GPU the thread sleeps by design, while others run the backward pass. */
    int64_t off_cpu =
        activity->granularity == GRANULARITY_PHASES ? min64(open.off_cpu, open.self) : 0;
    if (off_cpu > 0) {
        struct logged off = {.name = activity_intern(activity, TOTAL_OFF_CPU,
                                                     activity_name(activity, open.span->name))};
        total_event(summing, &off, open.span->start, off_cpu);
    }
    total_event(summing, open.span, open.span->start, max64(open.self - max64(off_cpu, 0), 0));
}

static void sum_host_events(struct summing *summing, struct activity_builder *log)
{
    VEC(struct open_span) stack = {0};
    VEC_SORT_INLINE(log->host, outermost_first);
    VEC_EACH (span, log->host) {
        while (stack.count && (VEC_LAST(stack).span->track != span->track ||
                               VEC_LAST(stack).span->end <= span->start))
            close_span(summing, stack.items[--stack.count]);
        struct open_span *outer = stack.count ? &VEC_LAST(stack) : NULL;
        bool collects = is_of_kind(summing, span, TOTAL_GC);
        /* Whatever the loader or the collector calls is their time. */
        if (outer && (outer->span->name == WAITING || is_of_kind(summing, outer->span, TOTAL_GC) ||
                      (is_of_kind(summing, outer->span, TOTAL_INPUT) && !collects)))
            continue;
        if (outer) {
            int64_t inside = min64(span->end, outer->span->end) - span->start;
            outer->self -= inside;
            outer->off_cpu -= collects ? 0 : inside;
        }
        VEC_PUSH(stack, (struct open_span){span, span->end - span->start, span->off_cpu});
    }
    while (stack.count)
        close_span(summing, stack.items[--stack.count]);
    VEC_FREE(stack);
}

static void sum_totals(struct summing *summing, const struct rank_summary *summary)
{
    VEC_EACH (total, summary->log->totals) {
        size_t at = VEC_PARTITION(step, summary->steps, step->number < total->step);
        bool in_step = at < summary->steps.count && summary->steps.items[at].number == total->step;
        total->total.time = in_step ? summary->steps.items[at].start : summary->window.end;
        add_total(summing, total->total);
    }
}

static int by_time_and_name(const void *a, const void *b)
{
    const struct name_total *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->name, right->name);
}

void activity_builder_finish(struct rank_summary *summary)
{
    struct activity *activity = &summary->activity;
    if (!summary->log)
        return;
    struct summing summing = {.activity = activity};
    find_cuts(&summing, summary);
    sum_device_events(&summing, summary->log);
    study_launches(summary);
    sum_host_events(&summing, summary->log);
    sum_totals(&summing, summary);
    VEC_SORT(activity->totals, by_time_and_name);
    intervals_normalise(&activity->copies);
    intervals_normalise(&activity->input);
    intervals_normalise(&activity->garbage_collection);
    intervals_normalise(&activity->device_waits);
    VEC_FREE(summing.cuts);
    VEC_FREE(summing.latest);
    names_free(&summing.keys);
    activity_builder_free(summary->log);
    summary->log = NULL;
}

void activity_builder_free(struct activity_builder *log)
{
    if (!log)
        return;
    free(log->device.items);
    free(log->launches.items);
    free(log->host.items);
    free(log->totals.items);
    free(log->track_work.items);
    names_free(&log->tracks);
    free(log);
}
