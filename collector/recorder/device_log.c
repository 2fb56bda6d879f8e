#include "collector/recorder/device_log.h"

/* More than a host can launch while CUPTI holds back one buffer. */
#define LAUNCH_SLOTS (1 << 17)
#define MAX_WAITING (1 << 16)
/* Inputs of changing size make new ones without end. */
#define MAX_SHAPES 16384
#define COPY_REACH 64 /* CUDA calls */
/* Light detail takes the GPU for busy across gaps shorter than this. */
#define SHORTEST_IDLE (100 * MICROSECOND)

static int64_t number_name(struct device_log *log, struct text name, int64_t time)
{
    size_t number = names_intern(&log->names, name);
    if (number == log->communicates.count) {
        VEC_PUSH(log->communicates,
                 comm_kernel_named(name.bytes, name.length, log->comm_kernels)->kind != COMM_NONE);
        rank_writer_add(log->writer, &(struct record){RECORD_KERNEL_NAME,
                                                      time,
                                                      KERNEL_NAME_FIELDS,
                                                      {(int64_t)number},
                                                      name.bytes,
                                                      name.length});
    }
    return (int64_t)number;
}

static void add_to_total(struct device_log *log, const struct record *work, int64_t name,
                         int64_t step)
{
    const int64_t key[] = {step, name};
    size_t index = names_intern(&log->total_keys, (struct text){(const char *)key, sizeof key});
    if (index == log->totals.count)
        VEC_PUSH(log->totals,
                 (struct record){RECORD_KERNEL_TOTAL, work->time, TOTAL_FIELDS,
                                 .fields = {[TOTAL_NAME] = name,
                                            [TOTAL_STEP] = step,
                                            [TOTAL_OF_COPIES] = work->kind == RECORD_COPY}});
    log->totals.items[index].fields[TOTAL_COUNT]++;
    log->totals.items[index].fields[TOTAL_DURATION] += work->fields[0];
}

/* The calls that ask for copies are not recorded, so for a copy the next launch stands in. */
static const struct launch_call *launch_of(const struct device_log *log, const struct record *work)
{
    bool is_copy = work->kind == RECORD_COPY;
    uint32_t first = (uint32_t)work->fields[is_copy ? COPY_CORRELATION : KERNEL_CORRELATION];
    for (uint32_t id = first; log->launches && id - first < (is_copy ? COPY_REACH : 1); id++) {
        const struct launch_call *call = &log->launches[id % LAUNCH_SLOTS];
        if (call->time && call->correlation == id)
            return call;
    }
    return NULL;
}

static void shorten(struct device_log *log, struct record *kernel)
{
    const int64_t *shape = kernel->fields + KERNEL_NAME;
    struct text key = {(const char *)shape, KERNEL_SHAPE_LENGTH * sizeof *shape};
    size_t known = names_count(&log->shapes);
    size_t number =
        known < MAX_SHAPES ? names_intern(&log->shapes, key) : names_find(&log->shapes, key);
    if (number == NO_SUCH_NAME)
        return;
    if (number == known) {
        struct record definition = {RECORD_KERNEL_SHAPE, kernel->time, 1 + KERNEL_SHAPE_LENGTH,
                                    .fields = {(int64_t)number}};
        memcpy(definition.fields + 1, key.bytes, key.length);
        rank_writer_add(log->writer, &definition);
    }
    kernel->kind = RECORD_SHAPED_KERNEL;
    kernel->field_count = SHAPED_KERNEL_FIELDS;
    kernel->fields[SHAPED_KERNEL_SHAPE] = (int64_t)number;
}

static void write_kernel(struct device_log *log, struct record *kernel)
{
    const struct launch_call *launch = launch_of(log, kernel);
    struct detail_change detail_change =
        history_at(log->history, launch ? launch->time : kernel->time);
    int64_t *fields = kernel->fields, duration = fields[KERNEL_DURATION];
    if (detail_change.detail == DETAIL_OFF)
        return;
    if (log->communicates.items[fields[KERNEL_NAME]]) {
        kernel->kind = RECORD_NCCL_KERNEL;
        kernel->field_count = NCCL_KERNEL_FIELDS;
        fields[NCCL_KERNEL_LAUNCH_THREAD] = launch ? launch->thread : 0;
        fields[NCCL_KERNEL_LAUNCH_LEAD] = launch ? kernel->time - launch->time : 0;
    } else if (detail_change.detail == DETAIL_LIGHT && duration >= 0) {
        add_to_total(log, kernel, fields[KERNEL_NAME], detail_change.step);
        intervals_add(&log->busy, kernel->time, kernel->time + duration + SHORTEST_IDLE);
        return;
    } else {
        shorten(log, kernel);
    }
    rank_writer_add(log->writer, kernel);
}

static void write_copy(struct device_log *log, const struct record *copy)
{
    static const char *const names[] = {COPY_KIND_NAMES};
    const struct launch_call *launch = launch_of(log, copy);
    struct detail_change detail_change =
        history_at(log->history, min64(launch ? launch->time : INT64_MAX, copy->time));
    const char *name = names[(uint64_t)copy->fields[COPY_KIND] % COUNT_OF(names)];
    if (detail_change.detail == DETAIL_FULL)
        rank_writer_add(log->writer, copy);
    else if (detail_change.detail == DETAIL_LIGHT)
        add_to_total(log, copy, number_name(log, text_of(name), copy->time), detail_change.step);
}

static void write_work(struct device_log *log, struct record *work)
{
    if (work->kind == RECORD_COPY)
        write_copy(log, work);
    else
        write_kernel(log, work);
}

/* Writes those whose launch has come, and the first `overdue` anyway. */
static void release_waiting(struct device_log *log, size_t overdue)
{
    size_t kept = 0;
    for (size_t i = 0; i < log->waiting.count; i++) {
        if (i < overdue || launch_of(log, &log->waiting.items[i]))
            write_work(log, &log->waiting.items[i]);
        else
            log->waiting.items[kept++] = log->waiting.items[i];
    }
    log->waiting.count = log->waiting_overdue = kept;
}

static void take_work(struct device_log *log, struct record *work, bool communicates)
{
    bool needs_launch = communicates || history_at(log->history, work->time).detail != DETAIL_FULL;
    if (!needs_launch || launch_of(log, work))
        write_work(log, work);
    else if (VEC_PUSH(log->waiting, *work) == MAX_WAITING)
        release_waiting(log, MAX_WAITING / 2);
}

static void take_kernel(struct device_log *log, struct record *kernel)
{
    int64_t name = number_name(log, (struct text){kernel->text, kernel->text_length}, kernel->time);
    kernel->fields[KERNEL_NAME] = name;
    kernel->text = NULL;
    kernel->text_length = 0;
    take_work(log, kernel, log->communicates.items[name]);
}

static void take_call(struct device_log *log, const struct record *call)
{
    uint32_t correlation = (uint32_t)call->fields[CUDA_CALL_CORRELATION];
    if (!log->launches)
        log->launches = xcalloc(LAUNCH_SLOTS, sizeof *log->launches);
    if (cuda_function_launches(call->fields[CUDA_CALL_FUNCTION]))
        log->launches[correlation % LAUNCH_SLOTS] =
            (struct launch_call){call->time, correlation, (uint32_t)call->fields[CUDA_CALL_THREAD]};
    if (history_at(log->history, call->time).detail == DETAIL_FULL)
        rank_writer_add(log->writer, call);
}

bool device_log_take(struct device_log *log, struct record *record)
{
    if (record->kind == RECORD_KERNEL)
        take_kernel(log, record);
    else if (record->kind == RECORD_COPY)
        take_work(log, record, false);
    else if (record->kind == RECORD_CUDA_CALL)
        take_call(log, record);
    else
        return false;
    return true;
}

void device_log_write_totals(struct device_log *log)
{
    release_waiting(log, log->waiting_overdue);
    VEC_EACH (total, log->totals)
        rank_writer_add(log->writer, total);
    log->totals.count = 0;
    names_free(&log->total_keys);
    intervals_normalise(&log->busy);
    VEC_EACH (busy, log->busy)
        rank_writer_add(log->writer,
                        &(struct record){RECORD_BUSY, busy->start, BUSY_FIELDS,
                                         .fields = {busy->end - SHORTEST_IDLE - busy->start}});
    log->busy.count = 0;
}

void device_log_close(struct device_log *log)
{
    log->waiting_overdue = log->waiting.count;
    device_log_write_totals(log);
    names_free(&log->names);
    names_free(&log->shapes);
    free(log->launches);
    VEC_FREE(log->communicates);
    VEC_FREE(log->waiting);
    VEC_FREE(log->totals);
    VEC_FREE(log->busy);
}
