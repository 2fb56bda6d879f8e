#include "trace/summary.h"

#include "base/error.h"
#include "trace/activity_builder.h"
#include "trace/group_index.h"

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
    else if (role == ROLE_OPERATOR && !activity_builder_has_kernels(summary))
        intervals_add(&summary->host_compute, event->start, end);
    else if (role == ROLE_INPUT || role == ROLE_GC || role == ROLE_BLOCKED || role == ROLE_PAUSE)
        intervals_add(&summary->host_stalls, event->start, end);
    else if (role == ROLE_PHASE)
        intervals_add(&summary->phases, event->start, end);
    else if (role == ROLE_STEP)
        VEC_PUSH(summary->steps, (struct step){event->step, event->start, end});
    activity_builder_add(summary, event);
}

size_t summary_add_group(struct rank_summary *summary, struct group group)
{
    VEC_SORT(group.members, compare_int);
    make_printable(group.name);
    VEC_EACH (known, summary->groups) {
        if (groups_are_equal(known, &group)) {
            group_free(&group);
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

void summary_infer_compute(struct rank_summary *summary)
{
    interval_set busy = {0};
    const call_vec *const lists[] = {&summary->calls, &summary->p2p};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        VEC_EACH (call, *lists[i])
            if (call->end != UNKNOWN)
                intervals_add(&busy, call->start, call->end);
    intervals_normalise(&busy);
    if (busy.count)
        intervals_add_gaps(&summary->compute, &busy,
                           (struct interval){busy.items->start, VEC_LAST(busy).end});
    VEC_FREE(busy);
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

struct series_ids summary_append(struct rank_summary *summary, struct rank_summary *later)
{
    struct series_ids ids = {.frames_before = (uint32_t)summary->stacks.frames.count};
    struct group_index index = {0};
    VEC_EACH (group, later->groups)
        VEC_PUSH(ids.groups, group_index_add(&index, summary, *group));
    group_index_free(&index);
    later->groups.count = 0;
    for (size_t name = 0; name < names_count(&later->activity.names); name++)
        VEC_PUSH(ids.names,
                 names_intern(&summary->activity.names, names_get(&later->activity.names, name)));
    stacks_append_frames(&summary->stacks, &later->stacks);
    series_renumber(later, &ids);
    series_move(summary, later);
    series_sort(summary);
    VEC_EACH (source, later->sources)
        VEC_PUSH(summary->sources, *source);
    later->sources.count = 0;
    if (later->activity.granularity > summary->activity.granularity)
        summary->activity.granularity = later->activity.granularity;
    summary->event_count += later->event_count;
    intervals_add(&summary->untraced, summary->window.end, later->window.start);
    summary->window.end = later->window.end;
    summary->integrity = integrity_worse(summary->integrity, later->integrity);
    summary_free(later);
    return ids;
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
    VEC_FREE(summary->uncombined);
    free(summary->history.periods.items);
    stacks_free(&summary->stacks);
    free(summary->host_readings.items);
    free(summary->unexplained.items);
    free(summary->unsampled.items);
    free(summary->untraced.items);
    VEC_EACH (source, summary->sources)
        trace_source_free(source);
    VEC_EACH (group, summary->groups)
        group_free(group);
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
