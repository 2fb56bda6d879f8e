#include "trace/summary.h"

#include "base/error.h"
#include "trace/activity_builder.h"

const char *op_name(enum collective_op op)
{
    static const char *const names[] = {COLLECTIVE_OPS(AS_NAME)};
    return names[op];
}

enum collective_op op_from_name(struct text name)
{
    static const struct {
        const char *part;
        enum collective_op op;
    } spellings[] = {
        {"allreduce", OP_ALLREDUCE},
        {"allgather", OP_ALLGATHER},
        {"reducescatter", OP_REDUCE_SCATTER},
        {"alltoall", OP_ALLTOALL},
        {"barrier", OP_BARRIER},
        {"broadcast", OP_BROADCAST},
        {"reduce", OP_REDUCE},
        {"gather", OP_GATHER},
        {"scatter", OP_SCATTER},
        {"send", OP_SEND_RECV},
        {"recv", OP_SEND_RECV},
    };
    char folded[128];
    text_fold_name(name, folded, sizeof folded);
    for (size_t i = 0; folded[0] && i < COUNT_OF(spellings); i++)
        if (strstr(folded, spellings[i].part))
            return spellings[i].op;
    return OP_UNKNOWN;
}

void summary_init(struct rank_summary *summary)
{
    *summary = (struct rank_summary){
        .rank = -1, .window = {INT64_MAX, INT64_MIN}, .final = final_state_empty()};
}

struct rank_summary *summary_begin(summary_vec *ranks, const struct trace_source *source,
                                   const struct summary_needs *needs)
{
    struct trace_source copy = *source;
    copy.path = xstrdup(source->path);
    copy.earlier_parts = (string_vec){0};
    VEC_EACH (part, source->earlier_parts)
        VEC_PUSH(copy.earlier_parts, xstrdup(*part));
    struct rank_summary *summary = VEC_ADD(*ranks);
    summary_init(summary);
    summary->needs = *needs;
    VEC_PUSH(summary->sources, copy);
    return summary;
}

void summary_add_event(struct rank_summary *summary, const struct trace_event *event)
{
    if (event->phase == 'M' || event->start == UNKNOWN)
        return;
    int64_t end = event->start + max64(event->duration, 0);
    if (event->start == 0) {
        summary->zero_time_count++;
    } else {
        summary->window.start = min64(summary->window.start, event->start);
        summary->window.end = max64(summary->window.end, end);
    }
    enum event_role role = event->role;
    if (role == ROLE_NONE)
        return;
    if (role == ROLE_KERNEL || role == ROLE_DEVICE_BUSY)
        intervals_add(&summary->compute, event->start, end);
    else if (role == ROLE_OPERATOR)
        intervals_add(&summary->host_compute, event->start, end);
    else if (role == ROLE_INPUT || role == ROLE_GC || role == ROLE_BLOCKED || role == ROLE_PAUSE)
        intervals_add(&summary->host_stalls, event->start, end);
    else if (role == ROLE_PHASE)
        intervals_add(&summary->phases, event->start, end);
    else if (role == ROLE_STEP)
        VEC_PUSH(summary->steps, (struct step){event->step, event->start, end});
    activity_builder_add(summary, event);
}

static void free_group(struct group *group)
{
    free(group->name);
    VEC_FREE(group->members);
}

size_t summary_add_group(struct rank_summary *summary, struct group group)
{
    VEC_SORT(group.members, compare_int);
    make_printable(group.name);
    VEC_EACH (known, summary->groups) {
        if (strcmp(known->name, group.name) == 0 && known->size == group.size &&
            known->members.count == group.members.count &&
            (group.members.count == 0 || memcmp(known->members.items, group.members.items,
                                                group.members.count * sizeof(int)) == 0)) {
            free_group(&group);
            return known - summary->groups.items;
        }
    }
    return VEC_PUSH(summary->groups, group);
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

static int64_t step_at(const struct rank_summary *summary, int64_t time)
{
    size_t begun = VEC_PARTITION(step, summary->steps, step->start <= time);
    const struct step *step = begun ? &summary->steps.items[begun - 1] : NULL;
    return step && time <= step->end ? step->number : UNKNOWN;
}

/* In a step whose phases are known, the time between them is no model work. */
static void add_time_between_phases(struct rank_summary *summary)
{
    intervals_normalise(&summary->phases);
    VEC_EACH (step, summary->steps) {
        struct interval span = {step->start, step->end};
        if (intervals_uncovered(&summary->phases, span) < span.end - span.start)
            intervals_add_gaps(&summary->host_stalls, &summary->phases, span);
    }
}

/* On a GPU the kernels are the compute. Without one it is the host's work, less its stalls. */
static void finish_compute(struct rank_summary *summary)
{
    if (summary->compute.count == 0) {
        add_time_between_phases(summary);
        intervals_normalise(&summary->host_compute);
        intervals_normalise(&summary->host_stalls);
        VEC_EACH (work, summary->host_compute)
            intervals_add_gaps(&summary->compute, &summary->host_stalls, *work);
    }
    intervals_normalise(&summary->compute);
    VEC_FREE(summary->host_compute);
    VEC_FREE(summary->host_stalls);
    VEC_FREE(summary->phases);
}

/* CUPTI gives time 0 to what it failed to time. In a trace that starts near 0 it is just a time. */
static void finish_window(struct rank_summary *summary, string_vec *warnings)
{
    if (summary->window.start > summary->window.end)
        summary->window = (struct interval){0, 0};
    if (summary->zero_time_count == 0)
        return;
    if (summary->window.start < 3600 * SECOND) {
        summary->window.start = min64(summary->window.start, 0);
        return;
    }
    WARN(warnings, "%s: %zu event%s with timestamp 0 left out of the analysis.",
         summary_path(summary), summary->zero_time_count, plural(summary->zero_time_count));
    VEC_KEEP(call, summary->calls, call->start != 0);
    VEC_KEEP(call, summary->p2p, call->start != 0);
}

struct time_map {
    int64_t (*move)(const void *context, int64_t time);
    const void *context;
};

static void move_pair(struct time_map time_map, int64_t *start, int64_t *end)
{
    *start = *start == UNKNOWN ? UNKNOWN : time_map.move(time_map.context, *start);
    if (end)
        move_pair(time_map, end, NULL);
}

static void move_calls(struct time_map time_map, call_vec *calls)
{
    VEC_EACH (call, *calls) {
        move_pair(time_map, &call->start, &call->end);
        move_pair(time_map, &call->issued, NULL);
    }
}

void summary_move_times(struct rank_summary *summary,
                        int64_t (*move)(const void *context, int64_t time), const void *context)
{
    struct time_map time_map = {move, context};
    struct activity *activity = &summary->activity;
    interval_set *const sets[] = {&summary->compute,   &summary->unexplained,
                                  &summary->unsampled, &summary->untraced,
                                  &activity->copies,   &activity->garbage_collection,
                                  &activity->input,    &activity->device_waits};
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        VEC_EACH (interval, *sets[i])
            move_pair(time_map, &interval->start, &interval->end);
    move_calls(time_map, &summary->calls);
    move_calls(time_map, &summary->p2p);
    VEC_EACH (step, summary->steps)
        move_pair(time_map, &step->start, &step->end);
    VEC_EACH (work, activity->work) {
        move_pair(time_map, &work->start, &work->end);
        move_pair(time_map, &work->issued, NULL);
    }
    VEC_EACH (total, activity->totals)
        move_pair(time_map, &total->time, NULL);
    VEC_EACH (sample, summary->stacks.samples)
        move_pair(time_map, &sample->start, &sample->end);
    VEC_EACH (reading, summary->host_readings)
        move_pair(time_map, &reading->time, NULL);
    VEC_EACH (sample, summary->gpu.samples)
        move_pair(time_map, &sample->time, NULL);
    move_pair(time_map, &summary->window.start, &summary->window.end);
}

static int64_t add_base(const void *base, int64_t time)
{
    return time + *(const int64_t *)base;
}

static void finish_calls(const struct rank_summary *summary, call_vec *calls)
{
    VEC_SORT(*calls, by_call_start);
    VEC_EACH (call, *calls)
        call->step = step_at(summary, call->issued);
}

void summary_finish(struct rank_summary *summary, int64_t time_base, string_vec *warnings)
{
    finish_window(summary, warnings);
    VEC_SORT(summary->steps, by_step_start);
    finish_compute(summary);
    intervals_normalise(&summary->unexplained);
    activity_builder_tie_launches(summary);
    finish_calls(summary, &summary->calls);
    finish_calls(summary, &summary->p2p);
    activity_builder_finish(summary);
    /* Some tools write absolute times and keep the base. */
    if (time_base > MAX_TIME - max64(summary->window.end, 0))
        time_base = 0;
    summary_move_times(summary, add_base, &time_base);
    summary->sources.items[0].time_base = time_base;
}

static void append_calls(call_vec *calls, const call_vec *later, const size_t *new_group)
{
    VEC_EACH (call, *later) {
        call->group = new_group[call->group];
        VEC_PUSH(*calls, *call);
    }
    VEC_SORT(*calls, by_call_start);
}

void summary_append(struct rank_summary *summary, struct rank_summary *later)
{
    size_t *new_group = xcalloc(later->groups.count, sizeof *new_group);
    for (size_t i = 0; i < later->groups.count; i++)
        new_group[i] = summary_add_group(summary, later->groups.items[i]);
    later->groups.count = 0;
    append_calls(&summary->calls, &later->calls, new_group);
    append_calls(&summary->p2p, &later->p2p, new_group);
    free(new_group);
    VEC_EACH (step, later->steps)
        VEC_PUSH(summary->steps, *step);
    VEC_EACH (source, later->sources)
        VEC_PUSH(summary->sources, *source);
    later->sources.count = 0;
    intervals_unite(&summary->compute, &later->compute);
    intervals_unite(&summary->unexplained, &later->unexplained);
    activity_append(&summary->activity, &later->activity);
    stacks_append(&summary->stacks, &later->stacks);
    summary->event_count += later->event_count;
    intervals_add(&summary->untraced, summary->window.end, later->window.start);
    summary->window.end = later->window.end;
    summary->integrity = integrity_worse(summary->integrity, later->integrity);
    summary_free(later);
}

void trace_source_free(struct trace_source *source)
{
    free(source->path);
    string_vec_free(&source->earlier_parts);
    overlaps_free(&source->overlaps);
}

void gpu_free(struct gpu *gpu)
{
    free(gpu->pci_address);
    free(gpu->uuid);
    free(gpu->model);
    VEC_FREE(gpu->samples);
}

void summary_free(struct rank_summary *summary)
{
    gpu_free(&summary->gpu);
    final_state_free(&summary->final);
    free(summary->history.periods.items);
    stacks_free(&summary->stacks);
    free(summary->host_readings.items);
    free(summary->unexplained.items);
    free(summary->unsampled.items);
    free(summary->untraced.items);
    VEC_EACH (source, summary->sources)
        trace_source_free(source);
    VEC_EACH (group, summary->groups)
        free_group(group);
    free(summary->host);
    free(summary->affinity);
    free(summary->ending);
    free(summary->sources.items);
    free(summary->groups.items);
    free(summary->calls.items);
    free(summary->steps.items);
    free(summary->probes.items);
    free(summary->compute.items);
    free(summary->p2p.items);
    free(summary->phases.items);
    activity_free(&summary->activity);
    activity_builder_free(summary->builder);
    free(summary->host_compute.items);
    free(summary->host_stalls.items);
    summary_init(summary);
}

void summaries_free(summary_vec *ranks)
{
    VEC_EACH (summary, *ranks)
        summary_free(summary);
    VEC_FREE(*ranks);
}
