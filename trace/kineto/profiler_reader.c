/* Reads PyTorch profiler (Kineto) traces. */
#include "trace/kineto/profiler_reader.h"

#include "base/limits.h"
#include "trace/json/json.h"
#include "trace/kineto/event_scanner.h"
#include "trace/kineto/profiler_args.h"
#include "trace/kineto/profiler_events.h"
#include "trace/kineto/profiler_names.h"
#include "trace/kineto/profiler_ops.h"
#include "trace/kineto/time_bounds.h"
#include "trace/reader.h"

#define EVENTS_BETWEEN_CHECKS 256

struct reading {
    struct rank_summary *summary;
    struct profiler_events kept;
    struct name_classifier classifier;
    struct size_cache sizes;
    struct time_bounds_finder finder;
    struct overlap_finder slices;
    bool has_too_many_ranks;
};

static void take_comm_kernel(struct reading *reading, const struct comm_kernel *row,
                             struct trace_event *event)
{
    if (row->kind == COMM_OF_NCCL) {
        profiler_calls_add_kernel(reading->kept.calls, event);
        return;
    }
    comm_kernels_add(&reading->kept.other_kernels,
                     (struct comm_kernel_run){row, event->name, event->start,
                                              event->start + event->duration, UNKNOWN,
                                              .correlation = event->correlation});
}

static void note_owner(struct launch_owners *owners, const struct trace_event *event,
                       const struct name_info *info)
{
    if (info->communicates || info->role == ROLE_KERNEL)
        launch_owners_add_kernel(owners, event,
                                 info->communicates && info->communicates->kind == COMM_OF_NCCL);
    else if (info->role == ROLE_LAUNCH)
        launch_owners_add_launch(owners, event);
    else if (info->role == ROLE_OPERATOR || info->role == ROLE_CALL)
        launch_owners_add_span(owners, event);
}

static void note_python_call(struct reading *reading, const struct trace_event *event,
                             const struct name_info *info)
{
    if ((info->is_python || event->role == ROLE_STEP) && !reading->summary->needs.skips_causes)
        python_calls_add(&reading->kept.python, event);
}

/* What all slices of one shape have in common. */
struct __attribute__((may_alias)) slice_memo {
    uint32_t name; /* in the classifier's infos */
    bool is_known;
    struct argument_places arguments;
};
_Static_assert(sizeof(struct slice_memo) <= EVENT_MEMO_WORDS * sizeof(uint64_t), "no room for it");

static struct slice_memo study_slice(struct reading *reading, const struct trace_event *event)
{
    const struct name_info *info = profiler_names_classify(&reading->classifier, event);
    struct slice_memo memo = {(uint32_t)(info - reading->classifier.infos.items), .is_known = true};
    if (info->role == ROLE_OPERATOR && !reading->summary->needs.skips_causes)
        memo.arguments = profiler_args_find_of_operator(event);
    else if (info->role == ROLE_LAUNCH || role_is_on_device(info->role) ||
             (info->communicates && info->communicates->kind != COMM_OF_NCCL))
        memo.arguments = profiler_args_find_of_launch(event);
    return memo;
}

/* Returns whether the analysis uses it, and can. */
static bool take_slice(struct reading *reading, struct trace_event *event, struct slice_memo *memo)
{
    struct slice_memo own;
    if (!memo || !memo->is_known) {
        memo = memo ? memo : &own;
        *memo = study_slice(reading, event);
    }
    struct name_info *info = &reading->classifier.infos.items[memo->name];
    event->track = event_track_key(event);
    bool is_timed = event->start != UNKNOWN && event->duration != UNKNOWN;
    if (info->role == ROLE_NONE && !info->communicates)
        return false;
    enum slice_class kind = info->communicates || info->role == ROLE_CALL ? SLICE_OF_COMMUNICATION
                            : role_is_on_device(info->role)               ? SLICE_OF_DEVICE
                            : info->role == ROLE_STEP                     ? SLICE_OF_STEP
                                                                          : SLICE_OF_HOST;
    reading->kept.losses.slices[kind].all++;
    reading->kept.losses.slices[kind].untimed += !is_timed;
    if (!is_timed)
        return false;
    event->role = info->role;
    event->name_memo = &info->memo;
    if (memo->arguments.correlation.length || memo->arguments.sizes->length)
        profiler_args_read(&reading->sizes, &memo->arguments, event);
    if (info->communicates)
        take_comm_kernel(reading, info->communicates, event);
    else if (event->role == ROLE_CALL)
        profiler_calls_add_host_span(reading->kept.calls, event);
    else if (event->role == ROLE_STEP)
        event->step = text_to_int(text_after(event->name, strlen(STEP_PREFIX)));
    if (event->role == ROLE_STEP) {
        origin_note_step(&reading->summary->origin, event->step);
        origin_note_id(&reading->summary->origin, event);
    }
    if (event->role == ROLE_STEP || event->role == ROLE_OPERATOR)
        origin_note_process(&reading->summary->origin, event);
    if (info->launches_kernel)
        profiler_calls_add_launch(reading->kept.calls, event);
    if (reading->kept.keeps_owners)
        note_owner(&reading->kept.owners, event, info);
    if (info->is_p2p_operator)
        profiler_calls_add_p2p_operator(reading->kept.calls, event);
    note_python_call(reading, event, info);
    return true;
}

static void take_event(void *context, struct trace_event *event, void *memo)
{
    struct reading *reading = context;
    bool is_used = event->phase == 'X' && take_slice(reading, event, memo);
    if (event->start != UNKNOWN && event->phase != 'M')
        time_bounds_add(&reading->finder, event->start, is_used ? event->duration : 0);
    if (reading->summary->needs.finds_overlaps)
        overlap_finder_add(&reading->slices, event);
    summary_add_event(reading->summary, event);
    if (++reading->summary->event_count % EVENTS_BETWEEN_CHECKS == 0)
        shelf_relieve(&reading->kept.shelf);
}

static void take_property(void *context, struct text key, struct text value)
{
    struct reading *reading = context;
    struct rank_summary *summary = reading->summary;
    if (text_is(key, "baseTimeNanoseconds")) {
        reading->kept.time_base = max64(json_int(value), 0);
    } else if (text_is(key, "host_name") && value.length > 2 && value.bytes[0] == '"') {
        free(summary->host);
        summary->host = make_printable(xstrndup(value.bytes + 1, value.length - 2));
    } else if (text_is(key, "distributedInfo")) {
        int64_t rank = json_int(json_member(value, "rank"));
        int64_t world_size = json_int(json_member(value, "world_size"));
        reading->has_too_many_ranks = rank >= MAX_RANKS || world_size > MAX_RANKS;
        summary->rank = rank >= 0 && rank < MAX_RANKS ? (int)rank : -1;
        summary->world_size = world_size > 0 && world_size <= MAX_RANKS ? (int)world_size : 0;
        profiler_groups_configure(&reading->kept.groups, json_member(value, "pg_config"));
    }
}

static const char *find_exceeded_limit(void *context)
{
    const struct reading *reading = context;
    const struct names *texts = &reading->kept.groups.texts;
    size_t count = names_count(texts), bytes = texts->bytes.count;
    for (enum category category = 0; category < CATEGORY_COUNT; category++) {
        count += names_count(&reading->classifier.names[category]);
        bytes += reading->classifier.names[category].bytes.count;
    }
    return reading->has_too_many_ranks        ? "its rank or world size is over 1,048,576"
           : names_are_too_many(count, bytes) ? TOO_MANY_NAMES
                                              : NULL;
}

/* What only a whole reading shows, and the next must know from its start. */
struct hindsight {
    struct time_bounds bounds;
    bool has_lost_launches;
    bool is_new; /* so the file must be read again */
};

/* Leaves the summary unfinished if it learns something new. */
static bool read_once(const struct event_producer *producer, struct rank_summary *summary,
                      struct hindsight *hindsight, string_vec *warnings, struct error *error)
{
    struct reading reading = {.summary = summary,
                              .classifier.comm_kernels = &summary->needs.comm_kernels};
    profiler_events_init(&reading.kept, summary, hindsight->has_lost_launches);
    struct chrome_visitor visitor = {take_event,
                                     take_property,
                                     &reading,
                                     find_exceeded_limit,
                                     summary->sources.items->times,
                                     .losses = &reading.kept.losses};
    bool read = producer->run(producer->context, summary_path(summary), &visitor, warnings, error);
    summary->sources.items->is_known_sound = !reading.kept.losses.fails_checksum;
    struct overlaps *overlaps = &summary->sources.items->overlaps;
    overlaps_free(overlaps);
    *overlaps = overlap_finder_finish(&reading.slices);
    if (!summary->needs.finds_overlaps)
        overlaps_free(overlaps);
    struct time_bounds bounds = time_bounds_finish(&reading.finder);
    hindsight->is_new = bounds.is_needed && read && !visitor.times.is_needed;
    if (hindsight->is_new)
        hindsight->bounds = bounds;
    if (read && !profiler_events_survey(&reading.kept, warnings))
        hindsight->is_new = hindsight->has_lost_launches = true;
    if (read && !hindsight->is_new)
        read = profiler_events_finish(&reading.kept, warnings, error);
    profiler_names_free(&reading.classifier);
    profiler_events_free(&reading.kept);
    return read;
}

bool profiler_summarize(const struct event_producer *producer, const struct trace_source *source,
                        const struct summary_needs *needs, summary_vec *ranks, string_vec *warnings,
                        struct error *error)
{
    struct hindsight hindsight = {.bounds = source->times};
    size_t earlier_warnings = warnings->count;
    for (;;) {
        struct rank_summary *summary = summary_begin(ranks, source, needs);
        summary->sources.items->times = hindsight.bounds;
        bool read = read_once(producer, summary, &hindsight, warnings, error);
        if (!hindsight.is_new)
            return read;
        string_vec_cut(warnings, earlier_warnings);
        summary_free(&ranks->items[--ranks->count]);
    }
}

static void forward_event(void *context, struct trace_event *event, void *memo)
{
    (void)memo;
    const struct event_sink *sink = context;
    sink->accept(sink->context, event);
}

static void ignore_property(void *context, struct text key, struct text value)
{
    (void)context, (void)key, (void)value;
}

bool profiler_stream(const struct event_producer *producer, const struct trace_source *source,
                     const struct event_sink *sink, struct error *error)
{
    struct chrome_visitor visitor = {forward_event, ignore_property, (void *)sink,
                                     .times = source->times,
                                     .is_known_sound = source->is_known_sound};
    string_vec repeated_warnings = {0};
    bool read = producer->run(producer->context, source->path, &visitor, &repeated_warnings, error);
    string_vec_free(&repeated_warnings);
    return read;
}

static bool read_file(const void *context, const char *path, const struct chrome_visitor *visitor,
                      string_vec *warnings, struct error *error)
{
    (void)context;
    return chrome_stream(path, visitor, warnings, error);
}

const struct event_producer chrome_file_producer = {.run = read_file};

static bool summarize(const struct trace_source *source, const struct summary_needs *needs,
                      summary_vec *ranks, string_vec *warnings, struct error *error)
{
    return profiler_summarize(&chrome_file_producer, source, needs, ranks, warnings, error);
}

static bool stream(const struct trace_source *source, const struct event_sink *sink,
                   struct error *error)
{
    return profiler_stream(&chrome_file_producer, source, sink, error);
}

static bool read_ops(const struct trace_source *source, struct op_events *events,
                     string_vec *warnings, struct error *error)
{
    return profiler_ops_read(&chrome_file_producer, source, events, warnings, error);
}

static bool is_from_pytorch(struct text head)
{
    return text_has(head, "\"schemaVersion\"") || text_has(head, "\"deviceProperties\"") ||
           text_has(head, "\"distributedInfo\"");
}

const struct reader profiler_reader = {
    .name = "profiler",
    .description = "profiler trace (*.json, *.json.gz)",
    .provides = HAS_TIMELINE_EVENT_COUNT,
    .suffixes = {".json", ".gz"},
    .recognizes = chrome_stream_recognizes,
    .summarize = summarize,
    .stream = stream,
    .is_original = is_from_pytorch,
    .read_ops = read_ops,
};
