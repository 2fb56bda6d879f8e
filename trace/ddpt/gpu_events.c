#include "trace/ddpt/gpu_events.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>

#include "base/error.h"
#include "trace/ddpt/copies.h"
#include "trace/ddpt/nccl_stalls.h"
#include "trace/json/json.h"

#define MAX_GPUS 64

static char *(*demangler)(const char *, char *, size_t *, int *);

/* The C++ library is loaded if it is there, and not linked, since nothing else needs it. */
static void find_demangler(void)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    demangler = library ? dlsym(library, "__cxa_demangle") : NULL;
}

static char *demangle(const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_demangler);
    bool is_mangled = text_starts(text_of(name), "_Z");
    char *plain = demangler && is_mangled ? demangler(name, NULL, NULL, NULL) : NULL;
    return plain ? plain : xstrdup(name[0] ? name : "unnamed kernel");
}

static struct kernel_name *name_entry(struct gpu_events *gpu, int64_t id)
{
    size_t index = names_intern(&gpu->name_ids, (struct text){(const char *)&id, sizeof id});
    if (index == gpu->names.count)
        VEC_PUSH(gpu->names,
                 (struct kernel_name){xstrdup(""), NULL, comm_kernel_named("", 0, NULL), 0});
    return &gpu->names.items[index];
}

static struct text shown_name(struct kernel_name *name)
{
    if (!name->shown) {
        char *plain = demangle(name->given);
        name->shown = json_escape(text_of(plain));
        free(plain);
    }
    return text_of(name->shown);
}

static void take_name(struct gpu_events *gpu, const struct record *record)
{
    struct kernel_name *name = name_entry(gpu, record->fields[KERNEL_NAME_ID]);
    free(name->given);
    name->given = xstrndup(record->text ? record->text : "", record->text_length);
    name->row = comm_kernel_named(name->given, strlen(name->given),
                                  &gpu->events->summary->needs.comm_kernels);
}

static struct known_gpu *gpu_at(struct gpu_events *gpu, int64_t device)
{
    VEC_EACH (known, gpu->gpus)
        if (known->gpu.device == device || gpu->gpus.count == MAX_GPUS)
            return known;
    VEC_PUSH(gpu->gpus, (struct known_gpu){.gpu.device = device});
    return &VEC_LAST(gpu->gpus);
}

static void take_gpu(struct gpu_events *gpu, const struct record *record)
{
    struct gpu *known = &gpu_at(gpu, record->fields[GPU_DEVICE])->gpu;
    if (known->pci_address || !record->text)
        return;
    char *text = make_printable(xstrndup(record->text, record->text_length)), *rest = text;
    known->pci_address = xstrdup(strsep(&rest, " "));
    known->uuid = xstrdup(rest ? strsep(&rest, " ") : "");
    known->model = xstrdup(rest ? rest : "");
    free(text);
}

static uint64_t stream_track(int64_t device, int64_t stream)
{
    return hash_number(hash_number(HASH_SEED, device), stream);
}

static void put_on_stream(struct trace_event *event, struct line tracks[2], int64_t device,
                          int64_t stream)
{
    tracks[0].length = tracks[1].length = 0;
    event->process = line_add(&tracks[0], "GPU %" PRId64, device);
    event->thread = line_add(&tracks[1], "stream %" PRId64, stream);
}

/* The arrow from a launch call to its kernel. */
static void emit_flow(struct gpu_events *gpu, struct trace_event event, char phase,
                      int64_t correlation)
{
    struct line id;
    id.length = 0;
    event.phase = phase;
    event.category = text_of("ddptrace.launch");
    event.name = text_of("launch");
    event.id = line_add(&id, "%" PRId64, correlation);
    event.duration = UNKNOWN;
    event.args = (struct text){0};
    event.extra_count = phase == 'f';
    event.extras[0].key = text_of("bp");
    event.extras[0].value = text_of("\"e\"");
    rank_events_emit(gpu->events, &event);
}

static struct text kernel_args(struct line *args, const int64_t *fields)
{
    const int64_t *grid = fields + KERNEL_GRID, *block = fields + KERNEL_BLOCK;
    line_add(args,
             "{\"device\":%" PRId64 ",\"stream\":%" PRId64 ",\"correlation\":%" PRId64
             ",\"grid\":[%" PRId64 ",%" PRId64 ",%" PRId64 "],\"block\":[%" PRId64 ",%" PRId64
             ",%" PRId64 "]",
             fields[KERNEL_DEVICE], fields[KERNEL_STREAM], fields[KERNEL_CORRELATION], grid[0],
             grid[1], grid[2], block[0], block[1], block[2]);
    if (fields[KERNEL_GRAPH])
        line_add(args, ",\"graph\":%" PRId64, fields[KERNEL_GRAPH]);
    return line_add(args, "%s}", fields[KERNEL_DURATION] < 0 ? ",\"completed\":false" : "");
}

static void note_unfinished(struct gpu_events *gpu, const struct record *kernel)
{
    const struct record *first = &gpu->first_unfinished;
    gpu->unfinished++;
    if (!first->kind || first->fields[KERNEL_CORRELATION] > kernel->fields[KERNEL_CORRELATION])
        gpu->first_unfinished = *kernel;
}

static void count_kernels(struct gpu_events *gpu, int64_t count, int64_t duration)
{
    struct rank_summary *summary = gpu->events->summary;
    summary->kernel_count += min64(max64(count, 0), INT32_MAX);
    summary->kernel_time = min64(summary->kernel_time + duration, MAX_TIME);
}

static void take_kernel(struct gpu_events *gpu, const struct record *record)
{
    const int64_t *fields = record->fields;
    int64_t duration = fields[KERNEL_DURATION];
    struct trace_event event = rank_events_slice("kernel", record->time, duration);
    struct kernel_name *name = name_entry(gpu, fields[KERNEL_NAME]);
    const struct comm_kernel *row = name->row;
    /* The recorder had the user's list from the config. */
    if (record->kind == RECORD_NCCL_KERNEL && row->kind == COMM_NONE)
        row = comm_kernel_of_user();
    event.name = shown_name(name);
    event.name_memo = &name->memo;
    nccl_join_take_kernel(gpu->nccl, record, row, event.name);
    gpu_at(gpu, fields[KERNEL_DEVICE])->kernels++;
    if (duration < 0) {
        note_unfinished(gpu, record);
        event.phase = 'i';
        event.duration = UNKNOWN;
    } else if (record->time > gpu->first_unfinished.time + SECOND) {
        gpu->first_unfinished.kind = 0; /* the GPU went on */
    }
    if (!rank_events_wants(gpu->events, record->time + max64(duration, 0), duration >= 0))
        return;
    if (duration >= 0 && row->kind == COMM_NONE) {
        event.role = ROLE_KERNEL;
        event.track = stream_track(fields[KERNEL_DEVICE], fields[KERNEL_STREAM]);
        event.correlation = fields[KERNEL_CORRELATION];
        event.log_size = rank_events_log_size(fields + KERNEL_GRID, KERNEL_GRAPH - KERNEL_GRID);
        count_kernels(gpu, 1, duration);
    }
    struct line tracks[2], args;
    args.length = 0;
    if (gpu->events->for_timeline) {
        put_on_stream(&event, tracks, fields[KERNEL_DEVICE], fields[KERNEL_STREAM]);
        event.args = kernel_args(&args, fields);
    }
    rank_events_emit(gpu->events, &event);
    if (gpu->events->for_timeline && duration >= 0 && !fields[KERNEL_GRAPH] &&
        (record->kind == RECORD_KERNEL || (fields[KERNEL_CORRELATION] >= gpu->first_correlation &&
                                           fields[KERNEL_CORRELATION] <= gpu->last_correlation)))
        emit_flow(gpu, event, 'f', fields[KERNEL_CORRELATION]);
}

static void take_copy(struct gpu_events *gpu, const struct record *record)
{
    static const char *const names[] = {COPY_KIND_NAMES};
    const int64_t *fields = record->fields;
    size_t kind = (uint64_t)fields[COPY_KIND] < COUNT_OF(names) ? fields[COPY_KIND] : 0;
    struct trace_event event = rank_events_slice(kind == COPY_MEMSET ? "gpu_memset" : "gpu_memcpy",
                                                 record->time, fields[COPY_DURATION]);
    event.role = ROLE_DEVICE_COPY;
    event.name = text_of(names[kind]);
    event.track = stream_track(fields[COPY_DEVICE], fields[COPY_STREAM]);
    event.correlation = fields[COPY_CORRELATION];
    event.log_size = rank_events_log_size(fields + COPY_BYTES, 1);
    struct line tracks[2], args;
    args.length = 0;
    if (gpu->events->for_timeline) {
        put_on_stream(&event, tracks, fields[COPY_DEVICE], fields[COPY_STREAM]);
        event.args = line_add(&args,
                              "{\"device\":%" PRId64 ",\"stream\":%" PRId64
                              ",\"correlation\":%" PRId64 ",\"bytes\":%" PRId64 "}",
                              fields[COPY_DEVICE], fields[COPY_STREAM], fields[COPY_CORRELATION],
                              fields[COPY_BYTES]);
    }
    rank_events_emit(gpu->events, &event);
}

static bool take_cuda_call(struct gpu_events *gpu, const struct record *record)
{
    static const char *const names[] = {CUDA_FUNCTIONS(SECOND_OF_THREE)};
    const int64_t *fields = record->fields;
    int64_t function = fields[CUDA_CALL_FUNCTION];
    if (function < 0 || function >= CUDA_FUNCTION_COUNT)
        return false;
    if (!gpu->last_correlation || fields[CUDA_CALL_CORRELATION] < gpu->first_correlation)
        gpu->first_correlation = fields[CUDA_CALL_CORRELATION];
    gpu->last_correlation = max64(gpu->last_correlation, fields[CUDA_CALL_CORRELATION]);
    struct trace_event event =
        rank_events_slice(function < CUDA_LAUNCH_KERNEL ? "cuda_driver" : "cuda_runtime",
                          record->time, fields[CUDA_CALL_DURATION]);
    event.role = cuda_function_launches(function) ? ROLE_LAUNCH : ROLE_DEVICE_WAIT;
    event.name = text_of(names[function]);
    event.name_memo = &gpu->call_memos[function];
    event.track = fields[CUDA_CALL_THREAD];
    event.correlation = fields[CUDA_CALL_CORRELATION];
    struct line thread, args;
    thread.length = args.length = 0;
    if (gpu->events->for_timeline) {
        event.thread = line_add(&thread, "%" PRId64, fields[CUDA_CALL_THREAD]);
        event.args =
            line_add(&args, "{\"correlation\":%" PRId64 "}", fields[CUDA_CALL_CORRELATION]);
    }
    rank_events_emit(gpu->events, &event);
    if (gpu->events->for_timeline && cuda_function_launches(function) &&
        function != CU_LAUNCH_GRAPH && function != CUDA_LAUNCH_GRAPH)
        emit_flow(gpu, event, 's', fields[CUDA_CALL_CORRELATION]);
    return true;
}

static void take_total(struct gpu_events *gpu, const struct record *record)
{
    const int64_t *fields = record->fields;
    if (!rank_events_wants(gpu->events, record->time, false))
        return;
    struct kernel_name *name = name_entry(gpu, fields[TOTAL_NAME]);
    gpu->events->summary->sums_communication |= name->row->kind != COMM_NONE;
    if (!fields[TOTAL_OF_COPIES])
        count_kernels(gpu, fields[TOTAL_COUNT], fields[TOTAL_DURATION]);
    struct trace_event event = rank_events_slice("ddptrace.total", record->time, UNKNOWN);
    event.name = shown_name(name);
    if (!gpu->events->for_timeline) {
        event.name_memo = &name->memo;
        event.role = fields[TOTAL_OF_COPIES] ? ROLE_DEVICE_COPY : ROLE_KERNEL;
        event.step = fields[TOTAL_STEP];
        event.duration = fields[TOTAL_DURATION];
        held_events_add_total(&gpu->events->held, &event, fields[TOTAL_COUNT]);
        return;
    }
    struct line args = {.length = 0};
    event.phase = 'i';
    event.thread = text_of("kernel totals");
    event.args =
        line_add(&args, "{\"step\":%" PRId64 ",\"count\":%" PRId64 ",\"total_ns\":%" PRId64 "}",
                 fields[TOTAL_STEP], fields[TOTAL_COUNT], fields[TOTAL_DURATION]);
    rank_events_emit(gpu->events, &event);
}

static void take_busy(struct gpu_events *gpu, const struct record *record)
{
    struct trace_event event =
        rank_events_slice("ddptrace.busy", record->time, record->fields[BUSY_DURATION]);
    nccl_stalls_take(gpu->nccl, record, NOT_COMMUNICATION);
    event.role = ROLE_DEVICE_BUSY;
    event.name = text_of("kernels");
    if (gpu->events->for_timeline)
        event.thread = rank_events_pick_track(gpu->events, TRACKS_OF_BUSY, &event);
    rank_events_emit(gpu->events, &event);
}

static void emit_counter(struct gpu_events *gpu, const struct record *sample, const char *name,
                         int64_t value)
{
    struct line tracks[2], args = {.length = 0};
    struct trace_event event = rank_events_slice("ddptrace.gpu", sample->time, UNKNOWN);
    put_on_stream(&event, tracks, sample->fields[GPU_SAMPLE_DEVICE], 0);
    event.phase = 'C';
    event.thread = text_of("hardware");
    event.name = text_of(name);
    event.args = line_add(&args, "{\"value\":%" PRId64 "}", value);
    if (value >= 0)
        rank_events_emit(gpu->events, &event);
}

static void take_sample(struct gpu_events *gpu, const struct record *record)
{
    const int64_t *fields = record->fields;
    struct gpu *known = &gpu_at(gpu, fields[GPU_SAMPLE_DEVICE])->gpu;
    if (rank_events_wants(gpu->events, record->time, false))
        VEC_PUSH(known->samples,
                 (struct gpu_sample){record->time, known_or_unknown(fields[GPU_SAMPLE_SM_MHZ]),
                                     known_or_unknown(fields[GPU_SAMPLE_CELSIUS]),
                                     known_or_unknown(fields[GPU_SAMPLE_THROTTLE])});
    emit_counter(gpu, record, "SM clock (MHz)", fields[GPU_SAMPLE_SM_MHZ]);
    emit_counter(gpu, record, "temperature (C)", fields[GPU_SAMPLE_CELSIUS]);
    emit_counter(gpu, record, "throttle reasons (NVML's bits)", fields[GPU_SAMPLE_THROTTLE]);
}

/* For the kinds whose first field is a duration. */
static bool take_timed(struct gpu_events *gpu, const struct record *record)
{
    bool is_kernel = record->kind == RECORD_KERNEL || record->kind == RECORD_NCCL_KERNEL;
    if (record->fields[0] < (is_kernel ? KERNEL_PENDING : 0) || record->fields[0] > MAX_DURATION)
        return false;
    if (is_kernel)
        take_kernel(gpu, record);
    else if (record->kind == RECORD_COPY)
        take_copy(gpu, record);
    else if (record->kind == RECORD_KERNEL_TOTAL)
        take_total(gpu, record);
    else if (record->kind == RECORD_BUSY)
        take_busy(gpu, record);
    else
        return record->kind == RECORD_CUDA_CALL && take_cuda_call(gpu, record);
    return true;
}

static void take_shape(struct gpu_events *gpu, const struct record *record)
{
    struct text id = {(const char *)record->fields, sizeof *record->fields};
    if (names_intern(&gpu->shape_ids, id) == gpu->shapes.count)
        VEC_PUSH(gpu->shapes, *record);
}

/* One whose shape was lost still has its times. */
static bool take_shaped_kernel(struct gpu_events *gpu, struct record kernel)
{
    int64_t *shape = kernel.fields + SHAPED_KERNEL_SHAPE;
    size_t index = names_find(&gpu->shape_ids, (struct text){(const char *)shape, sizeof *shape});
    if (index == NO_SUCH_NAME)
        kernel.fields[KERNEL_NAME] = -1;
    else
        memcpy(shape, gpu->shapes.items[index].fields + 1, KERNEL_SHAPE_LENGTH * sizeof *shape);
    kernel.kind = RECORD_KERNEL;
    return take_timed(gpu, &kernel);
}

static void take_tracing(struct gpu_events *gpu, const struct record *record)
{
    int64_t pause = min64(max64(record->fields[TRACING_PAUSE], 0), MAX_DURATION);
    gpu->paused = record->fields[TRACING_IS_ON] ? 0 : record->time;
    intervals_add(&gpu->events->summary->unsampled, record->time - pause, record->time);
}

bool gpu_events_take(struct gpu_events *gpu, const struct record *record)
{
    if (record->kind == RECORD_KERNEL_NAME)
        take_name(gpu, record);
    else if (record->kind == RECORD_KERNEL_SHAPE)
        take_shape(gpu, record);
    else if (record->kind == RECORD_SHAPED_KERNEL)
        return take_shaped_kernel(gpu, *record);
    else if (record->kind == RECORD_FORCED_FLUSH)
        gpu->was_stalled = record->fields[FORCED_FLUSH_QUIET] >= SHORTEST_STALL_NS;
    else if (record->kind == RECORD_TRACING)
        take_tracing(gpu, record);
    else if (record->kind == RECORD_GPU)
        take_gpu(gpu, record);
    else if (record->kind == RECORD_GPU_SAMPLE)
        take_sample(gpu, record);
    else
        return take_timed(gpu, record);
    return true;
}

/* Of several, the one that ran the most kernels is the rank's. NULL if none is known. */
static struct gpu *choose_gpu(const struct gpu_events *gpu)
{
    struct known_gpu *chosen = NULL;
    VEC_EACH (known, gpu->gpus)
        if (known->gpu.pci_address && (!chosen || known->kernels > chosen->kernels))
            chosen = known;
    return chosen ? &chosen->gpu : NULL;
}

void gpu_events_add_pause(const struct gpu_events *gpu)
{
    struct rank_summary *summary = gpu->events->summary;
    if (gpu->paused)
        intervals_add(&summary->unsampled, max64(gpu->paused, gpu->events->cut),
                      summary->final.time + 1);
}

void gpu_events_give_samples(struct gpu_events *gpu)
{
    const struct gpu *chosen = choose_gpu(gpu);
    if (chosen)
        gpu->events->summary->gpu.samples = VEC_COPY(chosen->samples);
    VEC_EACH (known, gpu->gpus)
        known->gpu.samples.count = 0;
}

size_t gpu_events_sample_count(const struct gpu_events *gpu)
{
    size_t count = 0;
    VEC_EACH (known, gpu->gpus)
        count += known->gpu.samples.count;
    return count;
}

void gpu_events_finish(struct gpu_events *gpu, string_vec *warnings)
{
    struct rank_summary *summary = gpu->events->summary;
    const struct gpu *chosen = choose_gpu(gpu);
    if (chosen)
        summary->gpu =
            (struct gpu){chosen->device, xstrdup(chosen->pci_address), xstrdup(chosen->uuid),
                         xstrdup(chosen->model), VEC_COPY(chosen->samples)};
    if (gpu->was_stalled && gpu->first_unfinished.kind &&
        name_entry(gpu, gpu->first_unfinished.fields[KERNEL_NAME])->row->kind != COMM_OF_NCCL)
        summary->final.stuck_kernel = make_printable(
            demangle(name_entry(gpu, gpu->first_unfinished.fields[KERNEL_NAME])->given));
    if (gpu->unfinished)
        WARN(warnings,
             "%s: the times of %zu unfinished kernel%s are lost: CUPTI was flushed by force, at "
             "exit or after \"stall_flush_s\" with no progress.",
             summary_path(summary), gpu->unfinished, plural(gpu->unfinished));
    if (summary->sums_communication)
        WARN(warnings,
             "%s: communication kernels were summed up with those that compute, so waits in them "
             "cannot be seen; record again, with any of your own in the config's \"comm_kernels\".",
             summary_path(summary));
}

void gpu_events_free(struct gpu_events *gpu)
{
    VEC_EACH (known, gpu->gpus)
        gpu_free(&known->gpu);
    VEC_FREE(gpu->gpus);
    VEC_EACH (name, gpu->names) {
        free(name->given);
        free(name->shown);
    }
    VEC_FREE(gpu->names);
    names_free(&gpu->name_ids);
    VEC_FREE(gpu->shapes);
    names_free(&gpu->shape_ids);
}
