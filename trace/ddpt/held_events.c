#include "trace/ddpt/held_events.h"

#include "trace/activity_builder.h"

#define NO_STEP (-1)

static bool has_correlation(enum event_role role)
{
    return role >= ROLE_KERNEL && role <= ROLE_DEVICE_WAIT;
}

static uint32_t name_of(struct held_events *held, const struct trace_event *event)
{
    if (event->name_memo && *event->name_memo)
        return *event->name_memo - 1;
    uint32_t name = (uint32_t)names_intern(&held->names, event->name);
    if (event->name_memo)
        *event->name_memo = name + 1;
    return name;
}

void held_events_add(struct held_events *held, const struct trace_event *event)
{
    held->has_kernels |= event->role == ROLE_KERNEL || event->role == ROLE_DEVICE_BUSY;
    *VEC_ADD(held->list) =
        (struct held_event){event->start,
                            event->duration,
                            event->track,
                            has_correlation(event->role) ? event->correlation : event->off_cpu,
                            event->name.length ? name_of(held, event) + 1 : 0,
                            event->log_size,
                            .role = event->role};
}

void held_events_add_total(struct held_events *held, const struct trace_event *event, int64_t count)
{
    bool had_kernels = held->has_kernels;
    held_events_add(held, event);
    held->has_kernels = had_kernels;
    struct held_event *total = &VEC_LAST(held->list);
    total->track = (uint64_t)min64(max64(count, 0), INT32_MAX);
    total->value = event->step;
    total->is_total = true;
}

/* The summary's id of a name, which differs by role. */
struct name_memo {
    enum event_role role;
    uint32_t id;
};

struct giving {
    const struct held_events *held;
    struct rank_summary *summary;
    struct name_memo *memos;
    int64_t next_launch;      /* the lowest correlation of those that are held */
    struct trace_event event; /* too large to be cleared for each */
};

static struct giving begin_giving(const struct held_events *held, struct rank_summary *summary)
{
    int64_t next_launch = INT64_MAX;
    if (held->first_launch) {
        VEC_EACH (event, held->list)
            if (event->role == ROLE_LAUNCH && event->value)
                next_launch = min64(next_launch, event->value);
    }
    return (struct giving){held, summary,
                           xcalloc(names_count(&held->names) + 1, sizeof(struct name_memo)),
                           next_launch, .event.phase = 'X'};
}

static void give(struct giving *giving, const struct held_event *held)
{
    struct trace_event *event = &giving->event;
    event->name = held->name ? names_get(&giving->held->names, held->name - 1) : text_of("");
    if (held->is_total) {
        activity_builder_add_total(giving->summary,
                                   held->role == ROLE_KERNEL ? TOTAL_KERNEL : TOTAL_COPY,
                                   event->name, held->value, (int64_t)held->track, held->duration);
        return;
    }
    struct name_memo *memo = &giving->memos[held->name];
    if (memo->role != held->role)
        *memo = (struct name_memo){.role = held->role};
    event->name_memo = &memo->id;
    event->role = held->role;
    event->start = held->start;
    event->duration = held->duration;
    event->track = held->track;
    event->correlation = has_correlation(held->role) ? held->value : 0;
    /* The summary leaves out what was launched before its first launch, as not of its time. */
    if (role_is_on_device(held->role) && giving->held->first_launch &&
        held->value > giving->held->first_launch && held->value < giving->next_launch)
        event->correlation = 0;
    event->off_cpu = has_correlation(held->role) ? 0 : held->value;
    event->log_size = held->log_size;
    summary_add_event(giving->summary, event);
}

void held_events_give(const struct held_events *held, struct rank_summary *summary)
{
    struct giving giving = begin_giving(held, summary);
    VEC_EACH (event, held->list)
        give(&giving, event);
    free(giving.memos);
}

struct launch {
    int64_t correlation, time;
};

typedef VEC(struct launch) launch_vec;

static int by_correlation(const void *a, const void *b)
{
    return COMPARE(((const struct launch *)a)->correlation,
                   ((const struct launch *)b)->correlation);
}

static launch_vec list_launches(const struct held_events *held)
{
    launch_vec launches = {0};
    VEC_EACH (event, held->list)
        if (event->role == ROLE_LAUNCH && event->value)
            VEC_PUSH(launches, (struct launch){event->value, event->start});
    VEC_SORT(launches, by_correlation);
    return launches;
}

static const struct launch *launch_of(const launch_vec *launches, const struct held_event *work)
{
    size_t at = VEC_PARTITION(launch, *launches, launch->correlation < work->value);
    return at < launches->count && launches->items[at].correlation == work->value
               ? &launches->items[at]
               : NULL;
}

int64_t held_events_device_progress(const struct held_events *held)
{
    const struct held_event *last = NULL;
    VEC_EACH (event, held->list)
        if ((event->role == ROLE_KERNEL || event->role == ROLE_DEVICE_BUSY) && !event->is_total &&
            (!last || event->start > last->start))
            last = event;
    if (!last)
        return UNKNOWN;
    VEC_EACH (event, held->list)
        if (event->role == ROLE_LAUNCH && event->value == last->value)
            return min64(event->start, last->start);
    return last->start;
}

static bool is_span_of_host(const struct held_event *event)
{
    return event->role > ROLE_LAUNCH;
}

int64_t held_events_crossing(const struct held_events *held, int64_t time)
{
    int64_t first = time;
    VEC_EACH (event, held->list)
        if (is_span_of_host(event) && event->start + event->duration > time)
            first = min64(first, event->start);
    return first;
}

static bool has_step(const struct rank_summary *summary, int64_t number)
{
    size_t at = VEC_PARTITION(step, summary->steps, step->number < number);
    return at < summary->steps.count && summary->steps.items[at].number == number;
}

/* Totals that wait for their step, or have none, are added up. False if this is the first. */
static bool add_to_like(struct held_events *held, struct names *keys, index_vec *places,
                        const struct held_event *total, size_t place)
{
    const int64_t key[] = {total->value, total->name, total->role};
    size_t index = names_intern(keys, (struct text){(const char *)key, sizeof key});
    if (index >= places->count) {
        VEC_PUSH(*places, place);
        return false;
    }
    struct held_event *like = &held->list.items[places->items[index]];
    like->start = max64(like->start, total->start);
    like->duration = min64(like->duration + total->duration, MAX_DURATION);
    like->track = (uint64_t)min64((int64_t)(like->track + total->track), INT32_MAX);
    return true;
}

void held_events_give_before(struct held_events *held, struct rank_summary *summary, int64_t time)
{
    struct giving giving = begin_giving(held, summary);
    launch_vec launches = list_launches(held);
    struct names keys = {0};
    index_vec places = {0};
    int64_t last_step = summary->steps.count ? VEC_LAST(summary->steps).number : NO_STEP;
    /* What precedes the first launch goes with it, as that tells the summary to leave it out. */
    bool awaits_launch = !held->first_launch && launches.count && launches.items->time >= time;
    size_t kept = 0;
    VEC_EACH (item, held->list) {
        struct held_event event = *item;
        bool is_given = event.start < time, stays = !is_given;
        if (event.is_total) {
            is_given = has_step(summary, event.value);
            event.value = is_given || event.value > last_step ? event.value : NO_STEP;
            stays = !is_given && !add_to_like(held, &keys, &places, &event, kept);
        } else if (role_is_on_device(event.role)) {
            const struct launch *launch = launch_of(&launches, &event);
            is_given = (launch ? launch->time : event.start) < time && !awaits_launch;
            stays = !is_given;
        } else if (is_given && is_span_of_host(&event) && event.start + event.duration > time) {
            struct held_event first = event;
            first.duration = time - event.start;
            give(&giving, &first);
            event.start = time;
            event.duration -= first.duration;
            event.value = has_correlation(event.role) ? 0 : max64(event.value - first.duration, 0);
            is_given = false;
            stays = true;
        }
        if (is_given)
            give(&giving, &event);
        if (stays)
            held->list.items[kept++] = event;
    }
    held->list.count = kept;
    if (!held->first_launch && launches.count && !awaits_launch)
        held->first_launch = launches.items->correlation;
    VEC_FREE(launches);
    VEC_FREE(places);
    names_free(&keys);
    free(giving.memos);
}

void held_events_forget_totals(struct held_events *held, int64_t time)
{
    VEC_KEEP(event, held->list, !event->is_total || event->start >= time);
}

void held_events_free(struct held_events *held)
{
    VEC_FREE(held->list);
    names_free(&held->names);
}
