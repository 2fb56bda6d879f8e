#include "trace/nsight/exported_rank.h"

#include <ctype.h>
#include <inttypes.h>

#include "trace/json/json.h"
#include "trace/kineto/profiler_names.h"
#include "trace/kineto/time_bounds.h"
#include "trace/nsight/nccl_calls.h"
#include "trace/nsight/range_names.h"

#define ROWS_BETWEEN_CHECKS 4096

struct conversion {
    const struct exported_rank *rank;
    const struct chrome_visitor *visitor;
    struct nccl_calls nccl;
    int64_vec foreign_work; /* the correlations of the process's other ranks, sorted */
    struct names streams;
    byte_vec process, thread, args, name;
    size_t rows, untimed;
    const char *exceeded_limit;
};

static void add_number(byte_vec *text, const char *prefix, int64_t number)
{
    char digits[20], *first = digits + sizeof digits;
    uint64_t rest = (uint64_t)max64(number, 0);
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    bytes_add(text, text_of(prefix));
    bytes_add(text, (struct text){first, (size_t)(digits + sizeof digits - first)});
}

static void select_track(struct conversion *conversion, const struct row *row)
{
    bool on_device = row->kind >= ROW_KERNEL;
    conversion->process.count = conversion->thread.count = conversion->args.count = 0;
    add_number(&conversion->process, on_device ? "GPU " : "",
               on_device ? (int64_t)row->device : conversion->rank->process->pid);
    add_number(&conversion->thread, row->kind == ROW_STARTED_RANGE ? "ranges of thread " : "",
               row->track);
}

/* Takes the arguments that have been put together. */
static void emit(struct conversion *conversion, struct trace_event event)
{
    const struct chrome_visitor *visitor = conversion->visitor;
    event.process = text_in(&conversion->process);
    event.thread = text_in(&conversion->thread);
    event.args = conversion->args.count ? text_in(&conversion->args) : (struct text){0};
    if (visitor->times.is_needed)
        time_bounds_enforce(&visitor->times, &event);
    conversion->untimed += event.phase == 'X' && event.duration == UNKNOWN;
    visitor->event(visitor->context, &event, NULL);
    conversion->args.count = 0;
}

static void emit_slice(struct conversion *conversion, const struct row *row, const char *category,
                       struct text name)
{
    emit(conversion, (struct trace_event){'X', .name = name, text_of(category), .start = row->start,
                                          row->end == UNKNOWN ? UNKNOWN : row->end - row->start});
}

static void emit_name(struct conversion *conversion, const char *kind, const char *prefix,
                      struct text name)
{
    bytes_add(&conversion->args, text_of("{\"name\":\""));
    bytes_add(&conversion->args, text_of(prefix));
    bytes_add(&conversion->args, name);
    bytes_add(&conversion->args, text_of("\"}"));
    emit(conversion, (struct trace_event){'M', .name = text_of(kind), .start = UNKNOWN, UNKNOWN});
}

/* One end of the arrow from a launch to its work. */
static void emit_flow(struct conversion *conversion, const struct row *row, char phase)
{
    if (row->correlation < 0 || row->end == UNKNOWN)
        return;
    conversion->name.count = 0;
    add_number(&conversion->name, "", row->correlation);
    emit(conversion, (struct trace_event){phase,
                                          .name = text_of("ac2g"),
                                          text_of("ac2g"),
                                          .id = text_in(&conversion->name),
                                          .start = row->start,
                                          UNKNOWN,
                                          .extra_count = phase == 'f',
                                          {{text_of("bp"), text_of("\"e\"")}}});
}

static void add_member(byte_vec *object, const char *key, struct text value)
{
    struct json_cursor cursor = json_cursor_of(value);
    if (!value.length || json_value(&cursor).length != value.length || cursor.status != JSON_OK)
        return;
    /* It takes the place of the closing brace, or of a whole empty object. */
    object->count = object->count > 2 ? object->count - 1 : 0;
    bytes_add(object, text_of(object->count ? ",\"" : "{\""));
    bytes_add(object, text_of(key));
    bytes_add(object, text_of("\":"));
    bytes_add(object, value);
    VEC_PUSH(*object, '}');
}

static const char *category_of_range(const struct range_name *parts)
{
    /* gloo's messages outlast the call that pushes their range, so those times mean nothing. */
    if (text_starts(parts->name, "gloo:send") || text_starts(parts->name, "gloo:recv") ||
        text_starts(parts->name, STEP_PREFIX))
        return "nvtx";
    bool is_operator = parts->sequence.length || text_starts(parts->name, "aten::") ||
                       text_starts(parts->name, "c10d::") || text_has(parts->name, "autograd::") ||
                       text_is(parts->name, "record_param_comms");
    return is_operator ? "cpu_op" : "user_annotation";
}

static void take_range(struct conversion *conversion, const struct row *row, struct text text)
{
    const struct process *process = conversion->rank->process;
    struct range_name parts = range_name_split(text);
    int64_t step =
        process->steps > 1 && !process->has_unordered_steps ? range_name_step(parts.name) : UNKNOWN;
    nccl_calls_add_range(&conversion->nccl, row, parts.name);
    add_member(&conversion->args, "Sequence number", parts.sequence);
    add_member(&conversion->args, "Record function id", parts.id);
    add_member(&conversion->args, "Input Dims", parts.sizes);
    if (step == UNKNOWN) {
        emit_slice(conversion, row, category_of_range(&parts), parts.name);
        return;
    }
    conversion->name.count = 0;
    add_number(&conversion->name, STEP_PREFIX, step);
    emit_slice(conversion, row, "user_annotation", text_in(&conversion->name));
}

/* Only a timeline shows it, up to the process's last event. */
static void take_open_range(struct conversion *conversion, struct row row, struct text text)
{
    if (row.start != UNKNOWN)
        row.end = min64(conversion->rank->process->last_time, row.start + MAX_DURATION);
    add_member(&conversion->args, "finished", text_of("false"));
    emit_slice(conversion, &row, "nvtx", range_name_split(text).name);
}

/* From "cudaLaunchKernel_v7000" or "cudaStreamGetCaptureInfo_v2_v11030". */
static struct text without_version(struct text name)
{
    size_t end = name.length;
    while (end && isdigit((unsigned char)name.bytes[end - 1]))
        end--;
    bool has_version = name.length - end >= 4 && end > 2 && name.bytes[end - 2] == '_' &&
                       name.bytes[end - 1] == 'v';
    return (struct text){name.bytes, has_version ? end - 2 : name.length};
}

static bool is_foreign(const struct conversion *conversion, const struct row *row)
{
    const int64_vec *work = &conversion->foreign_work;
    return work->count &&
           bsearch(&row->correlation, work->items, work->count, sizeof *work->items, compare_int64);
}

static void take_cuda_call(struct conversion *conversion, const struct row *row, struct text name)
{
    if (is_foreign(conversion, row))
        return;
    if (row->correlation >= 0) {
        add_number(&conversion->args, "{\"correlation\":", row->correlation);
        VEC_PUSH(conversion->args, '}');
    }
    emit_slice(conversion, row, text_starts(name, "cuda") ? "cuda_runtime" : "cuda_driver",
               without_version(name));
    bool launches = text_has(name, "Launch");
    if (launches)
        nccl_calls_add_launch(&conversion->nccl, row);
    if (launches || text_has(name, "Memcpy") || text_has(name, "Memset"))
        emit_flow(conversion, row, 's');
}

static void add_shape(byte_vec *args, const char *key, const uint32_t *shape)
{
    for (int axis = 0; axis < 3; axis++)
        add_number(args, axis ? "," : key, shape[axis]);
    VEC_PUSH(*args, ']');
}

static void take_work(struct conversion *conversion, const struct row *row, struct text name)
{
    static const char *const categories[] = {[ROW_KERNEL] = "kernel",
                                             [ROW_COPY] = "gpu_memcpy",
                                             [ROW_FILL] = "gpu_memset",
                                             [ROW_GRAPH] = "cuda_graph"};
    byte_vec *args = &conversion->args;
    if (conversion->rank->device != ALL_DEVICES && conversion->rank->device != row->device)
        return;
    const uint32_t key[] = {(uint32_t)row->device, row->track};
    size_t known = names_count(&conversion->streams);
    if (names_intern(&conversion->streams, (struct text){(const char *)key, sizeof key}) == known)
        emit_name(conversion, "thread_name", "stream ", text_in(&conversion->thread));
    add_number(args, "{\"device\":", row->device);
    add_number(args, ",\"stream\":", row->track);
    if (row->correlation >= 0)
        add_number(args, ",\"correlation\":", row->correlation);
    if (row->kind == ROW_KERNEL) {
        add_shape(args, ",\"grid\":[", row->grid);
        add_shape(args, ",\"block\":[", row->block);
        nccl_calls_describe(&conversion->nccl, row, args);
    } else if (row->kind != ROW_GRAPH) {
        add_number(args, ",\"bytes\":", row->bytes);
    }
    VEC_PUSH(*args, '}');
    emit_slice(conversion, row, categories[row->kind], name);
    emit_flow(conversion, row, 'f');
}

static void take_row(void *context, const struct row *row, struct text name, struct text payload)
{
    struct conversion *conversion = context;
    const struct chrome_visitor *visitor = conversion->visitor;
    if (++conversion->rows % ROWS_BETWEEN_CHECKS == 0 && visitor->exceeded_limit)
        conversion->exceeded_limit = visitor->exceeded_limit(visitor->context);
    if (conversion->exceeded_limit)
        return;
    select_track(conversion, row);
    bytes_add(&conversion->args, payload);
    switch (row->kind) {
    case ROW_THREAD_NAME:
        emit_name(conversion, "thread_name", "", name);
        break;
    case ROW_RANGE:
    case ROW_STARTED_RANGE:
        take_range(conversion, row, name);
        break;
    case ROW_OPEN_RANGE:
        take_open_range(conversion, *row, name);
        break;
    case ROW_MARK:
        emit(conversion, (struct trace_event){'i', .name = name, text_of("nvtx"),
                                              .start = row->start, UNKNOWN});
        break;
    case ROW_NCCL_CALL:
        nccl_calls_add(&conversion->nccl, row, name, payload);
        emit_slice(conversion, row, "nccl", name);
        break;
    case ROW_MPI_CALL:
        emit_slice(conversion, row, payload.length ? "mpi_call" : "mpi_wait", name);
        break;
    case ROW_CUDA_CALL:
        take_cuda_call(conversion, row, name);
        break;
    default:
        take_work(conversion, row, name);
    }
}

static void note_foreign_work(void *context, const struct row *row, struct text name,
                              struct text payload)
{
    struct conversion *conversion = context;
    (void)name, (void)payload;
    if (row->kind >= ROW_KERNEL && row->device != conversion->rank->device && row->correlation >= 0)
        VEC_PUSH(conversion->foreign_work, row->correlation);
}

static bool produce(const void *context, const char *path, const struct chrome_visitor *visitor,
                    string_vec *warnings, struct error *error)
{
    const struct exported_rank *rank = context;
    const struct process *process = rank->process;
    struct conversion conversion = {rank, visitor,
                                    .nccl.has_several_devices = rank->device != ALL_DEVICES};
    if (rank->device != ALL_DEVICES) {
        export_read_rows(rank->export, process, &(struct row_sink){note_foreign_work, &conversion});
        sort64(conversion.foreign_work.items, conversion.foreign_work.count);
    }
    select_track(&conversion, &(struct row){0});
    if (process->name && process->name[0])
        emit_name(&conversion, "process_name", "", text_of(process->name));
    export_read_rows(rank->export, process, &(struct row_sink){take_row, &conversion});
    if (conversion.untimed)
        WARN(warnings, "%s: %zu event%s of process %" PRIu32 " had no usable time.", path,
             conversion.untimed, plural(conversion.untimed), process->pid);
    if (process->loss)
        WARN(warnings, "%s: Nsight Systems says of process %" PRIu32 ": \"%s\".", path,
             process->pid, process->loss);
    if (process->loss && visitor->losses)
        visitor->losses->has_gaps = true;
    nccl_calls_free(&conversion.nccl);
    names_free(&conversion.streams);
    VEC_FREE(conversion.foreign_work);
    VEC_FREE(conversion.process);
    VEC_FREE(conversion.thread);
    VEC_FREE(conversion.args);
    VEC_FREE(conversion.name);
    return !conversion.exceeded_limit || FAIL(error, "%s: %s", path, conversion.exceeded_limit);
}

struct event_producer exported_rank_producer(const struct exported_rank *rank)
{
    return (struct event_producer){produce, rank};
}
