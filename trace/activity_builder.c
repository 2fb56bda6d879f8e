#include "trace/activity_builder.h"

#include "base/sort.h"
#include "trace/gpu_clock.h"
#include "trace/launch_queue.h"
#include "trace/overruns.h"

#define RECENT_TRACKS 16

struct step_total {
    int64_t step;
    struct name_total total;
};

struct activity_builder {
    struct launches launches;
    kept_event_vec host;
    interval_set lead_ups; /* to the launches that are guessed, in any order */
    bool has_operators;
    interval_set device_syncs; /* the host waits for all of the device */
    VEC(struct step_total) totals;
    VEC(enum event_role) roles; /* by name: ROLE_PAUSE, ROLE_LABEL or ROLE_NONE */
    struct names tracks;
    struct {
        uint64_t key;
        uint32_t index_plus_1;
    } recent_tracks[RECENT_TRACKS];
    int64_vec track_work; /* by track: how long its kernels ran */
};

static struct activity_builder *builder_of(struct rank_summary *summary)
{
    if (!summary->builder)
        summary->builder = xcalloc(1, sizeof *summary->builder);
    return summary->builder;
}

static uint32_t track_index(struct activity_builder *builder, uint64_t track)
{
    __auto_type recent = &builder->recent_tracks[track % RECENT_TRACKS];
    if (recent->key == track && recent->index_plus_1)
        return recent->index_plus_1 - 1;
    size_t index =
        names_intern(&builder->tracks, (struct text){(const char *)&track, sizeof track});
    if (index == builder->track_work.count)
        VEC_PUSH(builder->track_work, 0);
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

static struct kept_event *add_entry(struct activity_builder *builder, kept_event_vec *list,
                                    const struct trace_event *event)
{
    struct kept_event *entry = VEC_ADD(*list);
    entry->start = event->start;
    entry->end = event->start + event->duration;
    entry->correlation = event->correlation;
    entry->track = track_index(builder, event->track);
    entry->name = WAITING;
    entry->log_size = event->log_size;
    entry->launch_plus_1 = 0;
    return entry;
}

static void add_device_event(struct rank_summary *summary, const struct trace_event *event,
                             struct kept_event *entry)
{
    struct activity *activity = &summary->activity;
    bool is_copy = event->role == ROLE_DEVICE_COPY;
    entry->name = event->role == ROLE_DEVICE_BUSY
                      ? WAITING
                      : name_of(activity, is_copy ? TOTAL_COPY : TOTAL_KERNEL, event);
    if (is_copy) {
        intervals_add(&activity->copies, entry->start, entry->end);
    } else {
        summary->builder->track_work.items[entry->track] +=
            min64(entry->end - entry->start, 1000 * SECOND);
        activity->granularity = GRANULARITY_KERNELS;
    }
}

static bool waits_for_whole_device(const struct trace_event *event)
{
    return event->role == ROLE_DEVICE_WAIT &&
           (text_has(event->name, "DeviceSynchronize") || text_has(event->name, "CtxSynchronize"));
}

/* A label may have the name of a pause. */
static void note_role(struct activity_builder *builder, uint32_t name, enum event_role role)
{
    if (role != ROLE_PAUSE && role != ROLE_LABEL)
        return;
    while (builder->roles.count <= name)
        VEC_PUSH(builder->roles, ROLE_NONE);
    if (builder->roles.items[name] != ROLE_PAUSE)
        builder->roles.items[name] = role;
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
                           : role == ROLE_DEVICE_WAIT       ? TOTAL_SYNC
                                                            : TOTAL_SPAN;
    interval_set *set = role == ROLE_INPUT         ? &activity->input
                        : role == ROLE_GC          ? &activity->garbage_collection
                        : role == ROLE_DEVICE_WAIT ? &activity->device_waits
                                                   : NULL;
    bool waits = role == ROLE_BLOCKED || role == ROLE_CALL;
    activity->granularity =
        granularity > activity->granularity ? granularity : activity->granularity;
    summary->builder->has_operators |= role == ROLE_OPERATOR;
    if (set)
        intervals_add(set, event->start, event->start + event->duration);
    if (waits_for_whole_device(event))
        intervals_add(&summary->builder->device_syncs, event->start,
                      event->start + event->duration);
    if (summary->needs.skips_causes)
        return;
    struct kept_event *entry = add_entry(summary->builder, &summary->builder->host, event);
    entry->name = waits ? WAITING : name_of(activity, kind, event);
    entry->off_cpu = event->off_cpu;
    note_role(summary->builder, entry->name, role);
}

static inline bool has_role(const struct activity_builder *builder, const struct kept_event *span,
                            enum event_role role)
{
    return span->name < builder->roles.count && builder->roles.items[span->name] == role;
}

void activity_builder_add(struct rank_summary *summary, const struct trace_event *event)
{
    if (event->role == ROLE_NONE || event->role == ROLE_STEP || event->duration == UNKNOWN)
        return;
    struct activity_builder *builder = builder_of(summary);
    if (role_is_on_device(event->role))
        add_device_event(summary, event, add_entry(builder, &builder->launches.device, event));
    else if (event->role != ROLE_LAUNCH)
        add_host_event(summary, event);
    else if (event->correlation) /* named in case it turns out to have blocked */
        add_entry(builder, &builder->launches.calls, event)->name =
            name_of(&summary->activity, TOTAL_SYNC, event);
}

void activity_builder_add_total(struct rank_summary *summary, enum total_kind kind,
                                struct text name, int64_t step, int64_t count, int64_t duration)
{
    struct activity_builder *builder = builder_of(summary);
    VEC_PUSH(builder->totals,
             (struct step_total){step,
                                 {.duration = duration,
                                  .name = activity_intern(&summary->activity, kind, name),
                                  .count = (uint32_t)min64(max64(count, 0), INT32_MAX)}});
}

/* The total that a name was last added to. Its next event mostly goes there too. */
struct latest {
    struct interval segment;
    size_t index;
};

/* Adds up totals by segment and name. A segment is the time between two cuts. */
struct accumulator {
    struct activity *activity;
    int64_vec cuts;
    struct names keys;
    VEC(struct latest) latest; /* by name */
};

static void find_cuts(struct accumulator *accumulator, const struct rank_summary *summary)
{
    VEC_PUSH(accumulator->cuts, summary->window.start);
    VEC_EACH (step, summary->steps) {
        VEC_PUSH(accumulator->cuts, step->start);
        VEC_PUSH(accumulator->cuts, step->end);
    }
    if (summary->steps.count == 0) {
        VEC_EACH (call, summary->calls)
            VEC_PUSH(accumulator->cuts, call->issued);
        VEC_EACH (call, summary->p2p)
            VEC_PUSH(accumulator->cuts, call->issued);
    }
    accumulator->cuts.count = sort_distinct64(accumulator->cuts.items, accumulator->cuts.count);
}

static struct latest find_total(struct accumulator *accumulator, int64_t time, uint32_t name)
{
    const int64_vec *cuts = &accumulator->cuts;
    size_t passed = VEC_PARTITION(cut, *cuts, *cut <= time);
    const uint32_t key[] = {(uint32_t)passed, name};
    return (struct latest){
        {passed ? cuts->items[passed - 1] : INT64_MIN,
         passed < cuts->count ? cuts->items[passed] : INT64_MAX},
        names_intern(&accumulator->keys, (struct text){(const char *)key, sizeof key})};
}

ALWAYS_INLINE void add_total(struct accumulator *accumulator, struct name_total more)
{
    while (accumulator->latest.count <= more.name)
        VEC_PUSH(accumulator->latest, (struct latest){0});
    struct latest *latest = &accumulator->latest.items[more.name];
    if (more.time < latest->segment.start || more.time >= latest->segment.end)
        *latest = find_total(accumulator, more.time, more.name);
    size_t index = latest->index;
    if (index == accumulator->activity->totals.count) {
        VEC_PUSH(accumulator->activity->totals, more);
        return;
    }
    struct name_total *total = &accumulator->activity->totals.items[index];
    total->duration = min64(total->duration + more.duration, MAX_DURATION);
    total->log_size += more.log_size;
    total->count += more.count;
    total->sized += more.sized;
}

ALWAYS_INLINE void add_event_total(struct accumulator *accumulator, const struct kept_event *entry,
                                   int64_t time, int64_t duration)
{
    if (entry->name != WAITING)
        add_total(accumulator, (struct name_total){time, duration, entry->log_size, entry->name, 1,
                                                   entry->log_size > 0});
}

bool activity_builder_lacks_launches(struct rank_summary *summary)
{
    struct activity_builder *builder = builder_of(summary);
    return builder->has_operators && launches_are_lacking(&builder->launches);
}

void activity_builder_add_guessed_launch(struct rank_summary *summary, int64_t correlation,
                                         struct interval lead_up)
{
    struct activity_builder *builder = builder_of(summary);
    launches_add_guess(&builder->launches, correlation, lead_up.end);
    VEC_PUSH(builder->lead_ups, lead_up);
}

void activity_builder_add_unlaunched_call(struct rank_summary *summary, int64_t correlation,
                                          int64_t start)
{
    struct launches *launches = &builder_of(summary)->launches;
    VEC_PUSH(launches->unlaunched_calls, (struct kept_event){start, .correlation = correlation});
}

void activity_builder_sort_launches(struct rank_summary *summary)
{
    launches_sort(&builder_of(summary)->launches);
}

int64_t activity_builder_launch_time(const struct rank_summary *summary, int64_t correlation)
{
    const struct kept_event *launch = launches_find(&summary->builder->launches, correlation);
    return launch ? launch->start : UNKNOWN;
}

static void shift_span(const struct gpu_clock *by, int64_t *start, int64_t *end)
{
    *start += gpu_clock_offset_at(by, *start);
    if (end)
        shift_span(by, end, NULL);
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

static void shift_host(struct rank_summary *summary, const struct gpu_clock *by)
{
    call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            if (call->issued != call->start)
                shift_span(by, &call->issued, NULL);
    VEC_EACH (step, summary->steps)
        shift_span(by, &step->start, &step->end);
    shift_set(by, &summary->unsampled);
    shift_set(by, &summary->builder->lead_ups);
    shift_set(by, &summary->activity.input);
    shift_set(by, &summary->activity.garbage_collection);
    shift_set(by, &summary->activity.device_waits);
    shift_events(by, &summary->builder->host);
    shift_events(by, &summary->builder->launches.calls);
}

static void shift_device(struct rank_summary *summary, const struct gpu_clock *by)
{
    shift_set(by, &summary->compute);
    shift_set(by, &summary->unexplained);
    shift_set(by, &summary->activity.copies);
    shift_events(by, &summary->builder->launches.device);
}

/* Calls are compared with other ranks', so their times stay, and the other side's move. */
static void correct_gpu_clock(struct rank_summary *summary)
{
    struct activity_builder *builder = summary->builder;
    intervals_normalise(&builder->device_syncs);
    struct gpu_clock clock = gpu_clock_fit(&builder->launches, summary, &builder->device_syncs);
    if (clock.offset == 0 && clock.slope == 0)
        return;
    bool has_device_calls = false;
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            has_device_calls |= summary->groups.items[call->group].on_device;
    if (has_device_calls)
        shift_host(summary, &clock);
    else
        shift_device(summary, &(struct gpu_clock){clock.pivot + clock.offset, -clock.offset,
                                                  -clock.slope / (1 + clock.slope)});
}

void activity_builder_tie_launches(struct rank_summary *summary)
{
    struct activity *activity = &summary->activity;
    if (!summary->builder)
        return;
    intervals_normalise(&activity->copies);
    intervals_normalise(&activity->input);
    intervals_normalise(&activity->garbage_collection);
    intervals_normalise(&activity->device_waits);
    launches_tie(&summary->builder->launches, summary);
    if (summary->needs.is_literal)
        return;
    correct_gpu_clock(summary);
    launches_keep_before_starts(&summary->builder->launches, summary);
    launches_fill_lost(&summary->builder->launches, summary);
}

static int by_work_start(const void *a, const void *b)
{
    const struct work *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->end, right->end);
}

static uint32_t busiest_track(const struct activity_builder *builder)
{
    uint32_t busiest = 0;
    for (uint32_t track = 0; track < builder->track_work.count; track++)
        busiest =
            builder->track_work.items[track] > builder->track_work.items[busiest] ? track : busiest;
    return busiest;
}

static inline bool is_of_kind(const struct accumulator *accumulator, const struct kept_event *span,
                              enum total_kind kind)
{
    return span->name != WAITING && activity_kind(accumulator->activity, span->name) == kind;
}

static void sum_device_events(struct accumulator *accumulator, struct activity_builder *builder)
{
    struct activity *activity = accumulator->activity;
    uint32_t main_track = busiest_track(builder);
    const kept_event_vec *launches = &builder->launches.calls;
    VEC_EACH (entry, builder->launches.device) {
        const struct kept_event *launch = launch_of(&builder->launches, entry);
        bool is_copy = is_of_kind(accumulator, entry, TOTAL_COPY);
        /* ROCm gives the grid with the launch. */
        if (launch && entry->log_size == 0)
            entry->log_size = launch->log_size;
        /* A copy of pageable memory holds its caller until it is done. */
        if (launch && entry->end <= launch->end && is_copy) {
            intervals_add(&activity->device_waits, launch->start, launch->end);
            VEC_PUSH(builder->host, *launch);
            VEC_LAST(builder->host).off_cpu = 0;
        }
        /* What was launched before the window opened belongs to no step in it. */
        if (launch || !launches->items || entry->correlation > launches->items->correlation ||
            !entry->correlation)
            add_event_total(accumulator, entry, launch ? launch->start : entry->start,
                            entry->end - entry->start);
        if (entry->track == main_track && activity->granularity == GRANULARITY_KERNELS)
            VEC_PUSH(activity->work,
                     (struct work){entry->start, entry->end,
                                   launch ? min64(launch->start, entry->start) : UNKNOWN, is_copy});
    }
    VEC_SORT(activity->work, by_work_start);
}

static void analyze_launch_queue(struct rank_summary *summary)
{
    interval_set launches = {0};
    VEC_EACH (launch, summary->builder->launches.calls)
        if (!launch_is_guessed(launch))
            VEC_PUSH(launches, (struct interval){launch->start, launch->end});
    launch_queue_find_waits(&summary->activity, &launches, &summary->builder->lead_ups);
    intervals_normalise(&summary->activity.device_waits);
    if (launch_queue_is_unused(summary))
        VEC_EACH (work, summary->activity.work)
            work->issued = UNKNOWN;
    VEC_FREE(launches);
}

static inline int outermost_first(const void *a, const void *b)
{
    const struct kept_event *left = a, *right = b;
    return left->track != right->track   ? COMPARE(left->track, right->track)
           : left->start != right->start ? COMPARE(left->start, right->start)
           : left->end != right->end     ? COMPARE(right->end, left->end)
                                         : COMPARE(left->name, right->name);
}

struct open_span {
    const struct kept_event *span;
    int64_t self, off_cpu;
};
typedef VEC(struct open_span) span_stack;

ALWAYS_INLINE void close_span(struct accumulator *accumulator, struct open_span open)
{
    struct activity *activity = accumulator->activity;
    if (is_of_kind(accumulator, open.span, TOTAL_SYNC))
        return;
    /* With a GPU the thread sleeps by design, while others run the backward pass. */
    int64_t off_cpu =
        activity->granularity == GRANULARITY_PHASES ? min64(open.off_cpu, open.self) : 0;
    if (off_cpu > 0) {
        struct kept_event off = {.name = activity_intern(activity, TOTAL_OFF_CPU,
                                                         activity_name(activity, open.span->name))};
        add_event_total(accumulator, &off, open.span->start, off_cpu);
    }
    add_event_total(accumulator, open.span, open.span->start,
                    max64(open.self - max64(off_cpu, 0), 0));
}

/* Named after the outermost operator, which is the one that the user's code called. */
static void add_synchronisation(struct accumulator *accumulator, const struct kept_event *call,
                                const span_stack *around)
{
    struct activity *activity = accumulator->activity;
    struct kept_event total = {.name = call->name};
    VEC_EACH (open, *around) {
        if (!is_of_kind(accumulator, open->span, TOTAL_OPERATOR))
            continue;
        struct text outer = activity_name(activity, open->span->name);
        struct text inner = activity_name(activity, call->name);
        char *name =
            xformat("%.*s (%.*s)", (int)outer.length, outer.bytes, (int)inner.length, inner.bytes);
        total.name = activity_intern(activity, TOTAL_SYNC, text_of(name));
        free(name);
        break;
    }
    add_event_total(accumulator, &total, call->start, call->end - call->start);
}

/* A label takes time only from another label. What lies inside it takes time from it, and from
 * what the labels lie in. */
static inline void take_from_outer(const struct accumulator *accumulator,
                                   const struct activity_builder *builder, span_stack *stack,
                                   const struct kept_event *span)
{
    bool is_label = has_role(builder, span, ROLE_LABEL);
    for (size_t i = stack->count; i--;) {
        struct open_span *outer = &stack->items[i];
        bool in_label = has_role(builder, outer->span, ROLE_LABEL);
        int64_t inside = max64(min64(span->end, outer->span->end) - span->start, 0);
        if (in_label ? i + 1 == stack->count : !is_label) {
            outer->self -= inside;
            outer->off_cpu -= is_of_kind(accumulator, span, TOTAL_GC) ? 0 : inside;
        }
        if (!in_label || is_label)
            return;
    }
}

static void sum_host_events(struct accumulator *accumulator, struct activity_builder *builder)
{
    span_stack stack = {0};
    VEC_SORT_INLINE(builder->host, outermost_first);
    VEC_EACH (span, builder->host) {
        while (stack.count && (VEC_LAST(stack).span->track != span->track ||
                               VEC_LAST(stack).span->end <= span->start))
            close_span(accumulator, stack.items[--stack.count]);
        struct open_span *outer = stack.count ? &VEC_LAST(stack) : NULL;
        bool collects = is_of_kind(accumulator, span, TOTAL_GC);
        if (outer && is_of_kind(accumulator, outer->span, TOTAL_SYNC))
            continue;
        if (is_of_kind(accumulator, span, TOTAL_SYNC))
            add_synchronisation(accumulator, span, &stack);
        /* Whatever the data loader or the garbage collector calls counts as their time. */
        if (outer &&
            (outer->span->name == WAITING || is_of_kind(accumulator, outer->span, TOTAL_GC) ||
             (is_of_kind(accumulator, outer->span, TOTAL_INPUT) && !collects)))
            continue;
        if (outer && has_role(builder, outer->span, ROLE_PAUSE) && span->name != WAITING &&
            !has_role(builder, span, ROLE_PAUSE))
            continue;
        take_from_outer(accumulator, builder, &stack, span);
        VEC_PUSH(stack, (struct open_span){span, span->end - span->start, span->off_cpu});
    }
    while (stack.count)
        close_span(accumulator, stack.items[--stack.count]);
    VEC_FREE(stack);
}

static void sum_totals(struct accumulator *accumulator, const struct rank_summary *summary)
{
    VEC_EACH (total, summary->builder->totals) {
        size_t at = VEC_PARTITION(step, summary->steps, step->number < total->step);
        bool in_step = at < summary->steps.count && summary->steps.items[at].number == total->step;
        total->total.time = in_step ? summary->steps.items[at].start : summary->window.end;
        add_total(accumulator, total->total);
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
    if (!summary->builder)
        return;
    struct accumulator accumulator = {.activity = activity};
    find_cuts(&accumulator, summary);
    sum_device_events(&accumulator, summary->builder);
    analyze_launch_queue(summary);
    sum_host_events(&accumulator, summary->builder);
    sum_totals(&accumulator, summary);
    VEC_SORT(activity->totals, by_time_and_name);
    VEC_FREE(accumulator.cuts);
    VEC_FREE(accumulator.latest);
    names_free(&accumulator.keys);
    activity_builder_free(summary->builder);
    summary->builder = NULL;
}

bool activity_builder_cut_overruns(struct rank_summary *summary, string_vec *warnings)
{
    kept_event_vec *device = &builder_of(summary)->launches.device;
    struct overruns overruns = {0};
    VEC_EACH (entry, *device)
        overruns_add(&overruns, (struct stream_work){entry->track, entry->correlation, entry->start,
                                                     &entry->end});
    VEC_EACH (entry, *device)
        overruns_check(&overruns, (struct stream_work){entry->track, entry->correlation,
                                                       entry->start, &entry->end});
    if (!overruns_cut(&overruns, summary_path(summary), warnings))
        return false;
    summary->compute.count = summary->activity.copies.count = 0;
    VEC_EACH (entry, *device) {
        bool is_copy =
            entry->name != WAITING && activity_kind(&summary->activity, entry->name) == TOTAL_COPY;
        intervals_add(is_copy ? &summary->activity.copies : &summary->compute, entry->start,
                      entry->end);
    }
    return true;
}

void activity_builder_free(struct activity_builder *builder)
{
    if (!builder)
        return;
    launches_free(&builder->launches);
    free(builder->device_syncs.items);
    free(builder->lead_ups.items);
    free(builder->host.items);
    free(builder->totals.items);
    free(builder->roles.items);
    free(builder->track_work.items);
    names_free(&builder->tracks);
    free(builder);
}
