#include "trace/activity_builder.h"

#include "trace/device_work.h"

#define RECENT_TRACKS 64
#define NO_TOTAL TOTAL_KIND_COUNT

struct step_total {
    int64_t step;
    struct name_total total;
};

struct activity_builder {
    struct device_work device;
    struct host_spans host;
    struct name_totals totals;
    VEC(struct step_total) step_totals;
    bool has_operators, has_steps, has_kernels;
    struct names tracks;
    struct {
        uint64_t key;
        uint32_t index_plus_1;
    } recent_tracks[RECENT_TRACKS];
};

static struct activity_builder *builder_of(struct rank_summary *summary)
{
    if (!summary->builder) {
        summary->builder = xcalloc(1, sizeof *summary->builder);
        device_work_init(&summary->builder->device);
    }
    return summary->builder;
}

static uint32_t intern_track(struct activity_builder *builder, uint64_t track)
{
    size_t index =
        names_intern(&builder->tracks, (struct text){(const char *)&track, sizeof track});
    if (index == builder->device.track_work.count)
        VEC_PUSH(builder->device.track_work, 0);
    return (uint32_t)index;
}

ALWAYS_INLINE uint32_t track_index(struct activity_builder *builder, uint64_t track)
{
    __auto_type recent = &builder->recent_tracks[track % RECENT_TRACKS];
    if (recent->key != track || !recent->index_plus_1) {
        recent->key = track;
        recent->index_plus_1 = intern_track(builder, track) + 1;
    }
    return recent->index_plus_1 - 1;
}

ALWAYS_INLINE uint32_t name_of(struct activity *activity, enum total_kind kind,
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
    summary->builder->device.launches.all_device++;
    if (is_copy) {
        intervals_add(&activity->copies, entry->start, entry->end);
    } else {
        summary->builder->device.track_work.items[entry->track] +=
            min64(entry->end - entry->start, 1000 * SECOND);
        summary->builder->has_kernels |= entry->end > entry->start;
        activity->granularity = GRANULARITY_KERNELS;
    }
}

static void add_launch(struct rank_summary *summary, const struct trace_event *event)
{
    struct launches *launches = &summary->builder->device.launches;
    /* It is named in case it turns out to have blocked. */
    add_entry(summary->builder, &launches->calls, event)->name =
        name_of(&summary->activity, TOTAL_SYNC, event);
    launches->all_calls++;
    launches->first_correlation = min64(launches->first_correlation, event->correlation);
    if (event->start != 0)
        interval_include(&launches->span, event->start);
}

ALWAYS_INLINE void add_span(struct rank_summary *summary, const struct trace_event *event,
                            enum total_kind kind)
{
    if (summary->needs.skips_causes)
        return;
    struct host_spans *host = &summary->builder->host;
    struct host_span *span = host_spans_add(host);
    span->start = event->start;
    span->end = event->start + event->duration;
    span->track = track_index(summary->builder, event->track);
    span->name = kind == NO_TOTAL ? WAITING : name_of(&summary->activity, kind, event);
    span->log_size = event->log_size;
    span->off_cpu_plus_1 =
        event->off_cpu ? (uint32_t)VEC_PUSH(host->off_cpu, event->off_cpu) + 1 : 0;
    if (event->role == ROLE_PAUSE || event->role == ROLE_LABEL)
        host_spans_note_role(host, span->name, event->role);
}

static void refine(struct activity *activity, enum granularity granularity)
{
    if (granularity > activity->granularity)
        activity->granularity = granularity;
}

static void add_to_set(interval_set *set, const struct trace_event *event)
{
    intervals_add(set, event->start, event->start + event->duration);
}

/* Notes what else it says of the rank, and returns the kind of its total. */
ALWAYS_INLINE enum total_kind note_host_event(struct rank_summary *summary,
                                              const struct trace_event *event)
{
    struct activity *activity = &summary->activity;
    if (event->role == ROLE_OPERATOR) {
        summary->builder->has_operators = true;
        refine(activity, GRANULARITY_OPERATORS);
        return TOTAL_OPERATOR;
    }
    if (event->role == ROLE_SPAN)
        return TOTAL_SPAN;
    switch (event->role) {
    case ROLE_PHASE:
        refine(activity, GRANULARITY_PHASES);
        return TOTAL_OPERATOR;
    case ROLE_INPUT:
        add_to_set(&activity->input, event);
        return TOTAL_INPUT;
    case ROLE_GC:
        add_to_set(&activity->garbage_collection, event);
        return TOTAL_GC;
    case ROLE_DEVICE_WAIT:
        add_to_set(&activity->device_waits, event);
        if (text_has(event->name, "DeviceSynchronize") || text_has(event->name, "CtxSynchronize"))
            add_to_set(&summary->builder->device.syncs, event);
        return TOTAL_SYNC;
    case ROLE_BLOCKED:
    case ROLE_CALL:
        return NO_TOTAL;
    default:
        return TOTAL_SPAN;
    }
}

void activity_builder_add(struct rank_summary *summary, const struct trace_event *event)
{
    if (event->role == ROLE_NONE || event->duration == UNKNOWN)
        return;
    struct activity_builder *builder = builder_of(summary);
    if (event->role == ROLE_STEP)
        builder->has_steps = true;
    else if (role_is_on_device(event->role))
        add_device_event(summary, event,
                         add_entry(builder, &builder->device.launches.device, event));
    else if (event->role != ROLE_LAUNCH)
        add_span(summary, event, note_host_event(summary, event));
    else if (event->correlation)
        add_launch(summary, event);
}

void activity_builder_add_total(struct rank_summary *summary, enum total_kind kind,
                                struct text name, int64_t step, int64_t count, int64_t duration)
{
    struct activity_builder *builder = builder_of(summary);
    VEC_PUSH(builder->step_totals,
             (struct step_total){step,
                                 {.duration = duration,
                                  .name = activity_intern(&summary->activity, kind, name),
                                  .count = (uint32_t)min64(max64(count, 0), INT32_MAX)}});
}

void activity_builder_shelve(struct rank_summary *summary, struct shelf *shelf)
{
    struct activity_builder *builder = builder_of(summary);
    struct device_work *device = &builder->device;
    SHELF_ADD(shelf, builder->host.list, LIST_OF_SPANS, start, end);
    SHELF_ADD(shelf, device->syncs, LIST_OF_CONTEXT, start, end);
    SHELF_ADD_KEYED(shelf, device->launches.calls, LIST_OF_LAUNCHES, start, end, correlation);
    SHELF_ADD_KEYED(shelf, device->launches.device, LIST_OF_KERNELS, start, end, correlation);
}

bool activity_builder_has_kernels(const struct rank_summary *summary)
{
    return summary->builder && summary->builder->has_kernels;
}

void activity_builder_count_lost_launches(struct rank_summary *summary,
                                          const struct stretch *stretch)
{
    launches_count_lost(&builder_of(summary)->device.launches, stretch);
}

bool activity_builder_lacks_launches(struct rank_summary *summary)
{
    struct activity_builder *builder = builder_of(summary);
    return builder->has_operators && launches_are_lacking(&builder->device.launches);
}

void activity_builder_add_guessed_launch(struct rank_summary *summary, int64_t correlation,
                                         struct interval lead_up)
{
    struct device_work *device = &builder_of(summary)->device;
    launches_add_guess(&device->launches, correlation, lead_up.end);
    device->launches.has_guesses = true;
    VEC_PUSH(device->lead_ups, lead_up);
}

void activity_builder_add_unlaunched_call(struct rank_summary *summary, int64_t correlation,
                                          int64_t start)
{
    struct launches *launches = &builder_of(summary)->device.launches;
    VEC_PUSH(launches->unlaunched_calls, (struct kept_event){start, .correlation = correlation});
}

void activity_builder_sort_launches(struct rank_summary *summary)
{
    launches_sort(&builder_of(summary)->device.launches);
}

int64_t activity_builder_launch_time(const struct rank_summary *summary, int64_t correlation)
{
    const struct kept_event *launch =
        launches_find(&summary->builder->device.launches, correlation);
    return launch ? launch->start : UNKNOWN;
}

void activity_builder_cut_overruns(struct rank_summary *summary, const struct stretch *stretch)
{
    device_work_cut_overruns(&builder_of(summary)->device, summary, stretch);
}

bool activity_builder_warn_of_overruns(struct rank_summary *summary, string_vec *warnings)
{
    return device_work_warn_of_overruns(&builder_of(summary)->device, summary_path(summary),
                                        warnings);
}

void activity_builder_tie_launches(struct rank_summary *summary, const struct stretch *stretch)
{
    struct activity *activity = &summary->activity;
    if (!summary->builder)
        return;
    intervals_normalise(&activity->copies);
    intervals_normalise(&activity->input);
    intervals_normalise(&activity->garbage_collection);
    intervals_normalise(&activity->device_waits);
    device_work_tie(&summary->builder->device, summary, stretch, &summary->builder->host);
}

static void add_step_totals(const struct rank_summary *summary)
{
    VEC_EACH (total, summary->builder->step_totals) {
        size_t at = VEC_PARTITION(step, summary->steps, step->number < total->step);
        bool in_step = at < summary->steps.count && summary->steps.items[at].number == total->step;
        total->total.time = in_step ? summary->steps.items[at].start : summary->window.end;
        name_totals_add(&summary->builder->totals, total->total);
    }
    summary->builder->step_totals.count = 0;
}

void activity_builder_sum(struct rank_summary *summary, const struct stretch *stretch)
{
    struct activity_builder *builder = summary->builder;
    if (!builder)
        return;
    if (!stretch->keeps) {
        device_work_sum(&builder->device, summary, stretch, &builder->host, NULL);
        return;
    }
    struct name_totals *totals = &builder->totals;
    name_totals_begin(totals, summary, stretch, builder->has_steps || summary->steps.count);
    device_work_sum(&builder->device, summary, stretch, &builder->host, totals);
    host_spans_sum(&builder->host, names_count(&builder->tracks), stretch, &summary->activity,
                   totals);
    add_step_totals(summary);
    name_totals_end(totals, &summary->activity, stretch);
}

bool activity_builder_end_survey(struct rank_summary *summary)
{
    struct device_work *device = &builder_of(summary)->device;
    bool had_clock = device->has_clock;
    device_work_fit_clock(device);
    if (had_clock || !gpu_clock_is_off(&device->clock))
        return true;
    launch_queue_free(&device->queue);
    return false;
}

int64_t activity_builder_greatest_shift(struct rank_summary *summary)
{
    const struct gpu_clock *clock = &builder_of(summary)->device.clock;
    return max64(abs64(gpu_clock_offset_at(clock, summary->window.start)),
                 abs64(gpu_clock_offset_at(clock, summary->window.end)));
}

void activity_builder_free(struct activity_builder *builder)
{
    if (!builder)
        return;
    device_work_free(&builder->device);
    host_spans_free(&builder->host);
    name_totals_free(&builder->totals);
    free(builder->step_totals.items);
    names_free(&builder->tracks);
    free(builder);
}
