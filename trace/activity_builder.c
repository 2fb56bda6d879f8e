#include "trace/activity_builder.h"

#include "base/sort.h"
#include "trace/launch_queue.h"

/* A span that is tallied under no name, but is no part of the time of the span around it. */
#define WAITING UINT32_MAX
#define RECENT_LANES 16

struct logged {
    int64_t start, end;
    union {
        int64_t correlation; /* on the device */
        int64_t off_cpu;     /* on the host */
    };
    uint32_t lane, name;
    float log_size; /* 0 if unknown */
};
typedef VEC(struct logged) logged_vec;

struct total {
    int64_t step;
    struct tally tally;
};

struct activity_log {
    logged_vec device, launches, host;
    VEC(struct total) totals;
    struct names lanes;
    struct {
        uint64_t key;
        uint32_t index_plus_1;
    } recent_lanes[RECENT_LANES];
    int64_vec lane_work; /* by lane: how long its kernels ran */
};

static struct activity_log *log_of(struct digest *digest)
{
    if (!digest->log)
        digest->log = xcalloc(1, sizeof *digest->log);
    return digest->log;
}

static uint32_t lane_index(struct activity_log *log, uint64_t lane)
{
    __auto_type recent = &log->recent_lanes[lane % RECENT_LANES];
    if (recent->key == lane && recent->index_plus_1)
        return recent->index_plus_1 - 1;
    size_t index = names_intern(&log->lanes, (struct text){(const char *)&lane, sizeof lane});
    if (index == log->lane_work.count)
        VEC_PUSH(log->lane_work, 0);
    recent->key = lane;
    recent->index_plus_1 = (uint32_t)index + 1;
    return (uint32_t)index;
}

static uint32_t name_of(struct activity *activity, enum tally_kind kind,
                        const struct trace_event *event)
{
    if (!event->name_memo)
        return activity_intern(activity, kind, event->name);
    if (*event->name_memo == 0)
        *event->name_memo = activity_intern(activity, kind, event->name) + 1;
    return *event->name_memo - 1;
}

static struct logged *add_entry(struct activity_log *log, logged_vec *list,
                                const struct trace_event *event)
{
    struct logged *entry = VEC_ADD(*list);
    entry->start = event->start;
    entry->end = event->start + event->duration;
    entry->correlation = event->correlation;
    entry->lane = lane_index(log, event->lane);
    entry->name = WAITING;
    entry->log_size = event->log_size;
    return entry;
}

static void add_device_event(struct digest *digest, const struct trace_event *event,
                             struct logged *entry)
{
    struct activity *activity = &digest->activity;
    bool is_copy = event->role == ROLE_DEVICE_COPY;
    entry->name = event->role == ROLE_DEVICE_BUSY
                      ? WAITING
                      : name_of(activity, is_copy ? TALLY_COPY : TALLY_KERNEL, event);
    if (is_copy) {
        intervals_add(&activity->copies, entry->start, entry->end);
    } else {
        digest->log->lane_work.items[entry->lane] +=
            min64(entry->end - entry->start, 1000 * SECOND);
        activity->sight = SEES_KERNELS;
    }
}

static void add_host_event(struct digest *digest, const struct trace_event *event)
{
    struct activity *activity = &digest->activity;
    enum event_role role = event->role;
    enum sight sight = role == ROLE_OPERATOR ? SEES_OPERATORS
                       : role == ROLE_PHASE  ? SEES_PHASES
                                             : SEES_CALLS_ONLY;
    enum tally_kind kind = sight != SEES_CALLS_ONLY ? TALLY_OPERATOR
                           : role == ROLE_INPUT     ? TALLY_INPUT
                           : role == ROLE_GC        ? TALLY_GC
                                                    : TALLY_SPAN;
    interval_set *set = role == ROLE_INPUT         ? &activity->input
                        : role == ROLE_GC          ? &activity->garbage_collection
                        : role == ROLE_DEVICE_WAIT ? &activity->device_waits
                                                   : NULL;
    bool waits = role == ROLE_DEVICE_WAIT || role == ROLE_BLOCKED || role == ROLE_CALL;
    activity->sight = sight > activity->sight ? sight : activity->sight;
    if (set)
        intervals_add(set, event->start, event->start + event->duration);
    if (digest->needs.skips_causes)
        return;
    struct logged *entry = add_entry(digest->log, &digest->log->host, event);
    entry->name = waits ? WAITING : name_of(activity, kind, event);
    entry->off_cpu = event->off_cpu;
}

void activity_log_add(struct digest *digest, const struct trace_event *event)
{
    if (event->role == ROLE_NONE || event->role == ROLE_STEP || event->duration == UNKNOWN)
        return;
    struct activity_log *log = log_of(digest);
    if (role_is_on_device(event->role))
        add_device_event(digest, event, add_entry(log, &log->device, event));
    else if (event->role != ROLE_LAUNCH)
        add_host_event(digest, event);
    else if (event->correlation)
        add_entry(log, &log->launches, event);
}

void activity_log_add_total(struct digest *digest, enum tally_kind kind, struct text name,
                            int64_t step, int64_t count, int64_t duration)
{
    struct activity_log *log = log_of(digest);
    VEC_PUSH(log->totals, (struct total){step,
                                         {.duration = duration,
                                          .name = activity_intern(&digest->activity, kind, name),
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

static void find_cuts(struct summing *summing, const struct digest *digest)
{
    VEC_PUSH(summing->cuts, digest->window.start);
    VEC_EACH (step, digest->steps) {
        VEC_PUSH(summing->cuts, step->start);
        VEC_PUSH(summing->cuts, step->end);
    }
    if (digest->steps.count == 0) {
        VEC_EACH (call, digest->calls)
            VEC_PUSH(summing->cuts, call->issued);
        VEC_EACH (call, digest->exchanges)
            VEC_PUSH(summing->cuts, call->issued);
    }
    summing->cuts.count = sort_distinct64(summing->cuts.items, summing->cuts.count);
}

static struct latest find_tally(struct summing *summing, int64_t time, uint32_t name)
{
    const int64_vec *cuts = &summing->cuts;
    size_t passed = VEC_PARTITION(cut, *cuts, *cut <= time);
    const uint32_t key[] = {(uint32_t)passed, name};
    return (struct latest){
        {passed ? cuts->items[passed - 1] : INT64_MIN,
         passed < cuts->count ? cuts->items[passed] : INT64_MAX},
        names_intern(&summing->keys, (struct text){(const char *)key, sizeof key})};
}

ALWAYS_INLINE void add_tally(struct summing *summing, struct tally more)
{
    while (summing->latest.count <= more.name)
        VEC_PUSH(summing->latest, (struct latest){0});
    struct latest *latest = &summing->latest.items[more.name];
    if (more.time < latest->stretch.start || more.time >= latest->stretch.end)
        *latest = find_tally(summing, more.time, more.name);
    size_t index = latest->index;
    if (index == summing->activity->tallies.count) {
        VEC_PUSH(summing->activity->tallies, more);
        return;
    }
    struct tally *tally = &summing->activity->tallies.items[index];
    tally->duration = min64(tally->duration + more.duration, MAX_DURATION);
    tally->log_size += more.log_size;
    tally->count += more.count;
    tally->sized += more.sized;
}

ALWAYS_INLINE void tally_event(struct summing *summing, const struct logged *entry, int64_t time,
                               int64_t duration)
{
    if (entry->name != WAITING)
        add_tally(summing, (struct tally){time, duration, entry->log_size, entry->name, 1,
                                          entry->log_size > 0});
}

static int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct logged *)a)->correlation,
                   ((const struct logged *)b)->correlation);
}

void activity_log_sort_launches(struct digest *digest)
{
    struct activity_log *log = log_of(digest);
    VEC_SORT(log->launches, by_correlation);
}

static const struct logged *launch_of(const struct activity_log *log, int64_t correlation)
{
    const struct logged key = {.correlation = correlation};
    return log->launches.count
               ? bsearch(&key, log->launches.items, log->launches.count, sizeof key, by_correlation)
               : NULL;
}

int64_t activity_log_launch_time(const struct digest *digest, int64_t correlation)
{
    const struct logged *launch = launch_of(digest->log, correlation);
    return launch ? launch->start : UNKNOWN;
}

static int by_work_start(const void *a, const void *b)
{
    const struct work *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->end, right->end);
}

static uint32_t busiest_lane(const struct activity_log *log)
{
    uint32_t busiest = 0;
    for (uint32_t lane = 0; lane < log->lane_work.count; lane++)
        busiest = log->lane_work.items[lane] > log->lane_work.items[busiest] ? lane : busiest;
    return busiest;
}

static inline bool is_of_kind(const struct summing *summing, const struct logged *span,
                              enum tally_kind kind)
{
    return span->name != WAITING && activity_kind(summing->activity, span->name) == kind;
}

static void sum_device_events(struct summing *summing, struct activity_log *log)
{
    struct activity *activity = summing->activity;
    uint32_t main_lane = busiest_lane(log);
    VEC_SORT(log->launches, by_correlation);
    VEC_EACH (entry, log->device) {
        const struct logged *launch = launch_of(log, entry->correlation);
        bool is_copy = is_of_kind(summing, entry, TALLY_COPY);
        /* ROCm gives the grid with the launch. */
        if (launch && entry->log_size == 0)
            entry->log_size = launch->log_size;
        /* A copy of pageable memory holds its caller until it is done. */
        if (launch && entry->end <= launch->end && is_copy)
            intervals_add(&activity->device_waits, launch->start, launch->end);
        /* What was launched before the window opened belongs to no step in it. */
        if (launch || !log->launches.count ||
            entry->correlation > log->launches.items->correlation || !entry->correlation)
            tally_event(summing, entry, launch ? launch->start : entry->start,
                        entry->end - entry->start);
        if (entry->lane == main_lane && activity->sight == SEES_KERNELS)
            VEC_PUSH(activity->work,
                     (struct work){entry->start, entry->end,
                                   launch ? min64(launch->start, entry->start) : UNKNOWN, is_copy});
    }
    VEC_SORT(activity->work, by_work_start);
}

static void study_launches(struct digest *digest)
{
    interval_set launches = {0};
    VEC_EACH (launch, digest->log->launches)
        VEC_PUSH(launches, (struct interval){launch->start, launch->end});
    launch_queue_find_waits(&digest->activity, &launches);
    if (launch_queue_is_unused(digest))
        VEC_EACH (work, digest->activity.work)
            work->issued = UNKNOWN;
    VEC_FREE(launches);
}

static inline int outermost_first(const void *a, const void *b)
{
    const struct logged *left = a, *right = b;
    return left->lane != right->lane     ? COMPARE(left->lane, right->lane)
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
    int64_t off_cpu = activity->sight == SEES_PHASES ? min64(open.off_cpu, open.self) : 0;
    if (off_cpu > 0) {
        struct logged off = {.name = activity_intern(activity, TALLY_OFF_CPU,
                                                     activity_name(activity, open.span->name))};
        tally_event(summing, &off, open.span->start, off_cpu);
    }
    tally_event(summing, open.span, open.span->start, max64(open.self - max64(off_cpu, 0), 0));
}

static void sum_host_events(struct summing *summing, struct activity_log *log)
{
    VEC(struct open_span) stack = {0};
    VEC_SORT_INLINE(log->host, outermost_first);
    VEC_EACH (span, log->host) {
        while (stack.count && (VEC_LAST(stack).span->lane != span->lane ||
                               VEC_LAST(stack).span->end <= span->start))
            close_span(summing, stack.items[--stack.count]);
        struct open_span *outer = stack.count ? &VEC_LAST(stack) : NULL;
        bool collects = is_of_kind(summing, span, TALLY_GC);
        /* Whatever the loader or the collector calls is their time. */
        if (outer && (outer->span->name == WAITING || is_of_kind(summing, outer->span, TALLY_GC) ||
                      (is_of_kind(summing, outer->span, TALLY_INPUT) && !collects)))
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

static void sum_totals(struct summing *summing, const struct digest *digest)
{
    VEC_EACH (total, digest->log->totals) {
        size_t at = VEC_PARTITION(step, digest->steps, step->number < total->step);
        bool in_step = at < digest->steps.count && digest->steps.items[at].number == total->step;
        total->tally.time = in_step ? digest->steps.items[at].start : digest->window.end;
        add_tally(summing, total->tally);
    }
}

static int by_time_and_name(const void *a, const void *b)
{
    const struct tally *left = a, *right = b;
    return left->time != right->time ? COMPARE(left->time, right->time)
                                     : COMPARE(left->name, right->name);
}

void activity_log_finish(struct digest *digest)
{
    struct activity *activity = &digest->activity;
    if (!digest->log)
        return;
    struct summing summing = {.activity = activity};
    find_cuts(&summing, digest);
    sum_device_events(&summing, digest->log);
    study_launches(digest);
    sum_host_events(&summing, digest->log);
    sum_totals(&summing, digest);
    VEC_SORT(activity->tallies, by_time_and_name);
    intervals_normalise(&activity->copies);
    intervals_normalise(&activity->input);
    intervals_normalise(&activity->garbage_collection);
    intervals_normalise(&activity->device_waits);
    VEC_FREE(summing.cuts);
    VEC_FREE(summing.latest);
    names_free(&summing.keys);
    activity_log_free(digest->log);
    digest->log = NULL;
}

void activity_log_free(struct activity_log *log)
{
    if (!log)
        return;
    free(log->device.items);
    free(log->launches.items);
    free(log->host.items);
    free(log->totals.items);
    free(log->lane_work.items);
    names_free(&log->lanes);
    free(log);
}
