#include "trace/summary.h"

#include "base/error.h"
#include "trace/activity_builder.h"

const char *op_name(enum collective_op op)
{
    static const char *const names[] = {COLLECTIVE_OPS(AS_NAME)};
    return names[op];
}

void digest_init(struct digest *digest)
{
    *digest = (struct digest){.rank = -1,
                              .window = {INT64_MAX, INT64_MIN},
                              .final = {.last_loss = UNKNOWN,
                                        .last_pause = UNKNOWN,
                                        .earlier_progress = UNKNOWN,
                                        .phase = -1,
                                        .phase_start = UNKNOWN}};
}

void digest_add_event(struct digest *digest, const struct trace_event *event)
{
    if (event->phase == 'M' || event->start == UNKNOWN)
        return;
    int64_t end = event->start + max64(event->duration, 0);
    if (event->start == 0) {
        digest->zero_time_count++;
    } else {
        digest->window.start = min64(digest->window.start, event->start);
        digest->window.end = max64(digest->window.end, end);
    }
    enum event_role role = event->role;
    if (role == ROLE_NONE)
        return;
    if (role == ROLE_KERNEL || role == ROLE_DEVICE_BUSY)
        intervals_add(&digest->compute, event->start, end);
    else if (role == ROLE_OPERATOR)
        intervals_add(&digest->host_compute, event->start, end);
    else if (role == ROLE_INPUT || role == ROLE_GC || role == ROLE_BLOCKED)
        intervals_add(&digest->host_stalls, event->start, end);
    else if (role == ROLE_PHASE)
        intervals_add(&digest->phases, event->start, end);
    else if (role == ROLE_STEP)
        VEC_PUSH(digest->steps, (struct step){event->step, event->start, end});
    activity_log_add(digest, event);
}

static void free_group(struct group *group)
{
    free(group->name);
    VEC_FREE(group->members);
}

size_t digest_add_group(struct digest *digest, struct group group)
{
    VEC_SORT(group.members, compare_int);
    make_printable(group.name);
    VEC_EACH (known, digest->groups) {
        if (strcmp(known->name, group.name) == 0 && known->size == group.size &&
            known->members.count == group.members.count &&
            (group.members.count == 0 || memcmp(known->members.items, group.members.items,
                                                group.members.count * sizeof(int)) == 0)) {
            free_group(&group);
            return known - digest->groups.items;
        }
    }
    return VEC_PUSH(digest->groups, group);
}

static int by_call_start(const void *a, const void *b)
{
    const struct call *left = a, *right = b;
    return left->start != right->start     ? COMPARE(left->start, right->start)
           : left->issued != right->issued ? COMPARE(left->issued, right->issued)
                                           : COMPARE(left->sequence, right->sequence);
}

void calls_sort(call_vec *calls)
{
    VEC_SORT(*calls, by_call_start);
}

static int by_step_start(const void *a, const void *b)
{
    return COMPARE(((const struct step *)a)->start, ((const struct step *)b)->start);
}

static int64_t step_at(const struct digest *digest, int64_t time)
{
    size_t begun = VEC_PARTITION(step, digest->steps, step->start <= time);
    const struct step *step = begun ? &digest->steps.items[begun - 1] : NULL;
    return step && time <= step->end ? step->number : UNKNOWN;
}

/* In a step whose phases are known, the time between them is no model work. */
static void add_time_between_phases(struct digest *digest)
{
    intervals_normalise(&digest->phases);
    VEC_EACH (step, digest->steps) {
        struct interval span = {step->start, step->end};
        if (intervals_uncovered(&digest->phases, span) < span.end - span.start)
            intervals_add_gaps(&digest->host_stalls, &digest->phases, span);
    }
}

/* On a GPU the kernels are the compute. Without one it is the host's work, less its stalls. */
static void settle_compute(struct digest *digest)
{
    if (digest->compute.count == 0) {
        add_time_between_phases(digest);
        intervals_normalise(&digest->host_compute);
        intervals_normalise(&digest->host_stalls);
        VEC_EACH (work, digest->host_compute)
            intervals_add_gaps(&digest->compute, &digest->host_stalls, *work);
    }
    intervals_normalise(&digest->compute);
    VEC_FREE(digest->host_compute);
    VEC_FREE(digest->host_stalls);
    VEC_FREE(digest->phases);
}

/* CUPTI gives time 0 to what it failed to time. In a trace that starts near 0 it is just a time. */
static void settle_window(struct digest *digest, string_vec *warnings)
{
    if (digest->window.start > digest->window.end)
        digest->window = (struct interval){0, 0};
    if (digest->zero_time_count == 0)
        return;
    if (digest->window.start < 3600 * SECOND) {
        digest->window.start = min64(digest->window.start, 0);
        return;
    }
    WARN(warnings, "%s: %zu event%s with timestamp 0 left out of the analysis.",
         digest_path(digest), digest->zero_time_count, plural(digest->zero_time_count));
    VEC_KEEP(call, digest->calls, call->start != 0);
    VEC_KEEP(call, digest->exchanges, call->start != 0);
}

struct mover {
    int64_t (*move)(const void *context, int64_t time);
    const void *context;
};

static void move_pair(struct mover mover, int64_t *start, int64_t *end)
{
    *start = *start == UNKNOWN ? UNKNOWN : mover.move(mover.context, *start);
    if (end)
        move_pair(mover, end, NULL);
}

static void move_calls(struct mover mover, call_vec *calls)
{
    VEC_EACH (call, *calls) {
        move_pair(mover, &call->start, &call->end);
        move_pair(mover, &call->issued, NULL);
    }
}

void digest_move_times(struct digest *digest, int64_t (*move)(const void *context, int64_t time),
                       const void *context)
{
    struct mover mover = {move, context};
    struct activity *activity = &digest->activity;
    interval_set *const sets[] = {
        &digest->compute,       &digest->unexplained,          &digest->unsampled,
        &activity->copies,      &activity->garbage_collection, &activity->input,
        &activity->device_waits};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        VEC_EACH (interval, *sets[i])
            move_pair(mover, &interval->start, &interval->end);
    move_calls(mover, &digest->calls);
    move_calls(mover, &digest->exchanges);
    VEC_EACH (step, digest->steps)
        move_pair(mover, &step->start, &step->end);
    VEC_EACH (work, activity->work) {
        move_pair(mover, &work->start, &work->end);
        move_pair(mover, &work->issued, NULL);
    }
    VEC_EACH (tally, activity->tallies)
        move_pair(mover, &tally->time, NULL);
    VEC_EACH (sample, digest->gpu.samples)
        move_pair(mover, &sample->time, NULL);
    move_pair(mover, &digest->window.start, &digest->window.end);
}

static int64_t add_base(const void *base, int64_t time)
{
    return time + *(const int64_t *)base;
}

static void settle_calls(const struct digest *digest, call_vec *calls)
{
    VEC_SORT(*calls, by_call_start);
    VEC_EACH (call, *calls)
        call->step = step_at(digest, call->issued);
}

void digest_finish(struct digest *digest, int64_t time_base, string_vec *warnings)
{
    settle_window(digest, warnings);
    VEC_SORT(digest->steps, by_step_start);
    settle_compute(digest);
    intervals_normalise(&digest->unexplained);
    settle_calls(digest, &digest->calls);
    settle_calls(digest, &digest->exchanges);
    activity_log_finish(digest);
    /* Some tools write absolute times and keep the base. */
    if (time_base > MAX_TIME - max64(digest->window.end, 0))
        time_base = 0;
    digest_move_times(digest, add_base, &time_base);
    digest->sources.items[0].time_base = time_base;
}

static void append_calls(call_vec *calls, const call_vec *later, const size_t *new_group)
{
    VEC_EACH (call, *later) {
        call->group = new_group[call->group];
        VEC_PUSH(*calls, *call);
    }
    VEC_SORT(*calls, by_call_start);
}

void digest_append(struct digest *digest, struct digest *later)
{
    size_t *new_group = xcalloc(later->groups.count, sizeof *new_group);
    for (size_t i = 0; i < later->groups.count; i++)
        new_group[i] = digest_add_group(digest, later->groups.items[i]);
    later->groups.count = 0;
    append_calls(&digest->calls, &later->calls, new_group);
    append_calls(&digest->exchanges, &later->exchanges, new_group);
    free(new_group);
    VEC_EACH (step, later->steps)
        VEC_PUSH(digest->steps, *step);
    VEC_EACH (source, later->sources)
        VEC_PUSH(digest->sources, *source);
    later->sources.count = 0;
    intervals_unite(&digest->compute, &later->compute);
    intervals_unite(&digest->unexplained, &later->unexplained);
    activity_append(&digest->activity, &later->activity);
    digest->event_count += later->event_count;
    digest->window.end = later->window.end;
    digest->soundness = soundness_worse(digest->soundness, later->soundness);
    digest_free(later);
}

void digest_keep_since(struct digest *digest, int64_t time)
{
    VEC_KEEP(call, digest->calls, call->end >= time);
    VEC_KEEP(call, digest->exchanges, call->end >= time);
    VEC_KEEP(step, digest->steps, step->end >= time);
    VEC_KEEP(interval, digest->compute, interval->end >= time);
    VEC_KEEP(interval, digest->unexplained, interval->end >= time);
    digest->window.start = max64(digest->window.start, time);
}

void trace_source_free(struct trace_source *source)
{
    free(source->path);
    string_vec_free(&source->earlier_parts);
    misfits_free(&source->misfits);
}

void gpu_free(struct gpu *gpu)
{
    free(gpu->pci_address);
    free(gpu->uuid);
    free(gpu->model);
    VEC_FREE(gpu->samples);
}

void digest_free(struct digest *digest)
{
    gpu_free(&digest->gpu);
    free(digest->final.range);
    free(digest->final.stuck_kernel);
    free(digest->final.open_calls.items);
    free(digest->unexplained.items);
    free(digest->unsampled.items);
    VEC_EACH (source, digest->sources)
        trace_source_free(source);
    VEC_EACH (group, digest->groups)
        free_group(group);
    free(digest->host);
    free(digest->affinity);
    free(digest->ending);
    free(digest->sources.items);
    free(digest->groups.items);
    free(digest->calls.items);
    free(digest->steps.items);
    free(digest->probes.items);
    free(digest->compute.items);
    free(digest->exchanges.items);
    free(digest->phases.items);
    activity_free(&digest->activity);
    activity_log_free(digest->log);
    free(digest->host_compute.items);
    free(digest->host_stalls.items);
    digest_init(digest);
}
