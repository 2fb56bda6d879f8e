/* Writes out a summary, in a form that does not depend on how it was cut into pieces. It lacks the
 * waits for the device, which are told from the usual length of a launch in each piece. */
#pragma once

#include <inttypes.h>
#include <stdio.h>

#include "tests/unit/unit.h"
#include "trace/summary.h"

#define PRINT_NUMBERS(lines, label, ...)                                                           \
    print_numbers(lines, label, (const int64_t[]){__VA_ARGS__},                                    \
                  sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

static void print_numbers(string_vec *lines, const char *label, const int64_t *numbers,
                          size_t count)
{
    char line[1024];
    int length = snprintf(line, 512, "%.500s", label ? label : "-");
    for (size_t i = 0; i < count; i++)
        length += snprintf(line + length, 24, " %" PRId64, numbers[i]);
    VEC_PUSH(*lines, xstrdup(line));
}

static void print_calls(string_vec *lines, const struct rank_summary *summary,
                        const call_vec *calls)
{
    VEC_EACH (call, *calls)
        PRINT_NUMBERS(lines, summary->groups.items[call->group].name, call->start, call->end,
                      call->issued, call->bytes, call->sequence, call->step, call->root, call->op,
                      call->flags, call->tag);
}

static void print_intervals(string_vec *lines, const char *label, const interval_set *set)
{
    VEC_EACH (span, *set)
        PRINT_NUMBERS(lines, label, span->start, span->end);
}

/* By step and name. */
static void print_totals(string_vec *lines, const struct rank_summary *summary)
{
    struct names keys = {0};
    VEC(struct name_total) sums = {0};
    VEC_EACH (total, summary->activity.totals) {
        struct text name = activity_name(&summary->activity, total->name);
        char *key = xformat(
            "total %zu %d %.*s", VEC_PARTITION(step, summary->steps, step->start <= total->time),
            activity_kind(&summary->activity, total->name), (int)name.length, name.bytes);
        size_t index = names_intern(&keys, (struct text){key, strlen(key) + 1});
        if (index >= sums.count)
            VEC_PUSH(sums, (struct name_total){0});
        sums.items[index].duration += total->duration;
        sums.items[index].count += total->count;
        free(key);
    }
    for (size_t i = 0; i < sums.count; i++)
        PRINT_NUMBERS(lines, names_get(&keys, i).bytes, sums.items[i].duration,
                      sums.items[i].count);
    names_free(&keys);
    VEC_FREE(sums);
}

static void print_final(string_vec *lines, const struct rank_summary *summary)
{
    const struct final_state *final = &summary->final;
    PRINT_NUMBERS(lines, "final", final->time, final->has_end, final->exited_cleanly,
                  final->lacks_start, final->last_loss, final->last_pause, final->earlier_progress,
                  final->gpu_may_wait, final->phase, final->phase_start, final->never_joined,
                  final->setup.kind, (int64_t) final->setups.count, final->failure.time);
    PRINT_NUMBERS(lines, final->range, 0);
    PRINT_NUMBERS(lines, final->stuck_kernel, 1);
    PRINT_NUMBERS(lines, final->failure.exception, final->failure.traceback);
    VEC_EACH (call, final->open_calls)
        PRINT_NUMBERS(lines, summary->groups.items[call->group].name, call->sequence, call->bytes,
                      call->order, call->entered, call->failed_at, call->op, call->progress,
                      call->blocks, call->peer, call->in_graph);
}

static int by_line(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* Sorted. Warnings lose the path that they start with. */
static string_vec summary_lines(const struct rank_summary *summary, const string_vec *warnings)
{
    string_vec all = {0}, *lines = &all;
    PRINT_NUMBERS(lines, "rank", summary->rank, summary->window.start, summary->window.end,
                  summary->unsampled_silence, summary->kernel_count, summary->kernel_time,
                  summary->activity.granularity, (int64_t)summary->stacks.frames.count);
    VEC_EACH (group, summary->groups)
        PRINT_NUMBERS(lines, group->name, group->size, group->miscounted, group->last_order,
                      group->last_entry);
    print_calls(lines, summary, &summary->calls);
    print_calls(lines, summary, &summary->p2p);
    VEC_EACH (step, summary->steps)
        PRINT_NUMBERS(lines, "step", step->number, step->start, step->end);
    VEC_EACH (work, summary->activity.work)
        PRINT_NUMBERS(lines, "work", work->start, work->end, work->issued);
    VEC_EACH (sample, summary->stacks.samples)
        PRINT_NUMBERS(lines, "stack", sample->start, sample->end, sample->frame);
    VEC_EACH (sample, summary->gpu.samples)
        PRINT_NUMBERS(lines, "gpu", sample->time, sample->sm_mhz);
    VEC_EACH (reading, summary->host_readings)
        PRINT_NUMBERS(lines, "host", reading->time, reading->values[0]);
    print_intervals(lines, "compute", &summary->compute);
    print_intervals(lines, "copies", &summary->activity.copies);
    print_intervals(lines, "input", &summary->activity.input);
    print_intervals(lines, "gc", &summary->activity.garbage_collection);
    print_intervals(lines, "unexplained", &summary->unexplained);
    print_intervals(lines, "untraced", &summary->untraced);
    print_intervals(lines, "unsampled", &summary->unsampled);
    print_totals(lines, summary);
    print_final(lines, summary);
    VEC_EACH (warning, *warnings)
        VEC_PUSH(all, xstrdup(strchr(*warning, ' ')));
    VEC_SORT(all, by_line);
    return all;
}

/* Prints the first few lines that only one has, and returns how many there are. Frees `other`. */
static size_t count_differences(const string_vec *whole, string_vec *other)
{
    size_t count = 0;
    for (size_t i = 0, j = 0; i < whole->count || j < other->count;) {
        int order = i == whole->count   ? 1
                    : j == other->count ? -1
                                        : strcmp(whole->items[i], other->items[j]);
        if (order && count++ < 8)
            print_message("%c %s\n", order < 0 ? '-' : '+',
                          order < 0 ? whole->items[i] : other->items[j]);
        i += order <= 0;
        j += order >= 0;
    }
    string_vec_free(other);
    return count;
}
