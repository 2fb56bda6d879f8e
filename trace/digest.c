#include "trace/digest.h"

#include "base/error.h"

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
    if (event->role == ROLE_DEVICE_COMPUTE)
        intervals_add(&digest->compute, event->start, end);
    else if (event->role == ROLE_HOST_COMPUTE)
        intervals_add(&digest->host_compute, event->start, end);
    else if (event->role == ROLE_HOST_STALL)
        intervals_add(&digest->host_stalls, event->start, end);
    else if (event->role == ROLE_STEP)
        VEC_PUSH(digest->steps, (struct step){event->step, event->start, end});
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
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(left->issued, right->issued);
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

/* On a GPU the kernels are the compute. Without one it is the host's work, less its stalls. */
static void settle_compute(struct digest *digest)
{
    if (digest->compute.count == 0) {
        intervals_normalise(&digest->host_compute);
        intervals_normalise(&digest->host_stalls);
        VEC_EACH (work, digest->host_compute)
            intervals_add_gaps(&digest->compute, &digest->host_stalls, *work);
    }
    intervals_normalise(&digest->compute);
    VEC_FREE(digest->host_compute);
    VEC_FREE(digest->host_stalls);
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
}

static void shift_intervals(interval_set *set, int64_t shift)
{
    VEC_EACH (interval, *set)
        *interval = (struct interval){interval->start + shift, interval->end + shift};
}

void digest_finish(struct digest *digest, int64_t time_base, string_vec *warnings)
{
    settle_window(digest, warnings);
    settle_compute(digest);
    intervals_normalise(&digest->send_recv);
    intervals_normalise(&digest->unexplained);
    VEC_SORT(digest->calls, by_call_start);
    VEC_SORT(digest->steps, by_step_start);
    /* Some tools write absolute times and keep the base. */
    if (time_base > MAX_TIME - max64(digest->window.end, 0))
        time_base = 0;

    VEC_EACH (call, digest->calls) {
        call->step = step_at(digest, call->issued);
        call->start += time_base;
        call->issued += time_base;
        call->end = call->end == UNKNOWN ? UNKNOWN : call->end + time_base;
    }
    VEC_EACH (step, digest->steps)
        *step = (struct step){step->number, step->start + time_base, step->end + time_base};
    shift_intervals(&digest->compute, time_base);
    shift_intervals(&digest->send_recv, time_base);
    digest->window.start += time_base;
    digest->window.end += time_base;
    digest->sources.items[0].time_base = time_base;
}

static void append_intervals(interval_set *set, const interval_set *more)
{
    VEC_EACH (interval, *more)
        intervals_add(set, interval->start, interval->end);
    intervals_normalise(set);
}

void digest_append(struct digest *digest, struct digest *later)
{
    size_t *new_index = xcalloc(later->groups.count, sizeof *new_index);
    for (size_t i = 0; i < later->groups.count; i++)
        new_index[i] = digest_add_group(digest, later->groups.items[i]);
    later->groups.count = 0;
    VEC_EACH (call, later->calls) {
        call->group = new_index[call->group];
        VEC_PUSH(digest->calls, *call);
    }
    free(new_index);
    VEC_SORT(digest->calls, by_call_start);
    VEC_EACH (step, later->steps)
        VEC_PUSH(digest->steps, *step);
    VEC_EACH (source, later->sources)
        VEC_PUSH(digest->sources, *source);
    later->sources.count = 0;
    append_intervals(&digest->compute, &later->compute);
    append_intervals(&digest->send_recv, &later->send_recv);
    digest->event_count += later->event_count;
    digest->window.end = later->window.end;
    digest_free(later);
}

void digest_keep_since(struct digest *digest, int64_t time)
{
    VEC_KEEP(call, digest->calls, call->end >= time);
    VEC_KEEP(step, digest->steps, step->end >= time);
    VEC_KEEP(interval, digest->compute, interval->end >= time);
    VEC_KEEP(interval, digest->send_recv, interval->end >= time);
    digest->window.start = max64(digest->window.start, time);
}

void trace_source_free(struct trace_source *source)
{
    free(source->path);
    string_vec_free(&source->earlier_parts);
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
    free(digest->send_recv.items);
    free(digest->host_compute.items);
    free(digest->host_stalls.items);
    digest_init(digest);
}
