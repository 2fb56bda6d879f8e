#include "trace/load/read_ops.h"

#include "trace/json/json.h"
#include "trace/load/readers.h"

static void take_event(void *context, const struct trace_event *event)
{
    struct op_events *events = context;
    struct text category = event->category;
    enum op_kind kind = op_kind_of(event);
    if (event->role == ROLE_STEP) {
        VEC_PUSH(events->steps,
                 (struct step){event->step, event->start, event->start + event->duration});
    } else if (text_is(category, "ddptrace.total")) {
        struct op_event *entry = op_events_add(events, event, KIND_DEVICE, event->name);
        entry->end = entry->start +
                     min64(max64(json_int(json_member(event->args, "total_ns")), 0), MAX_DURATION);
        entry->calls =
            (uint32_t)min64(max64(json_int(json_member(event->args, "count")), 0), INT32_MAX);
        entry->sequence = json_int(json_member(event->args, "step"));
    } else if (event->phase == 'X' && text_is(category, "collective")) {
        /* Those in flight together do not nest. */
        op_events_add(events, event,
                      text_starts(event->name, "nccl:") ? KIND_COLLECTIVE : KIND_OPERATOR,
                      event->name)
            ->track = events->host.count;
    } else if (event->phase == 'X' && (kind == KIND_DEVICE || kind == KIND_RUNTIME)) {
        op_events_add(events, event, kind == KIND_DEVICE ? kind : KIND_LAUNCH, event->name);
    }
}

/* Only a summary tells the rank, and what the file has lost. */
static bool read_from_stream(const struct trace_source *source, struct op_events *events,
                             string_vec *warnings, struct error *error)
{
    const struct reader *reader = reader_at(source->reader);
    summary_vec ranks = {0};
    bool read = reader->summarize(source, &(struct summary_needs){.skips_causes = true}, &ranks,
                                  warnings, error);
    if (ranks.count == 1) {
        events->rank = ranks.items->rank;
        events->world_size = ranks.items->world_size;
    }
    summaries_free(&ranks);
    return read && reader->stream(source, &(struct event_sink){take_event, events}, error);
}

bool op_events_read(struct op_events *events, const struct trace_source *source,
                    string_vec *warnings, struct error *error)
{
    const struct reader *reader = reader_at(source->reader);
    events->rank = -1;
    return (reader->read_ops ? reader->read_ops : read_from_stream)(source, events, warnings,
                                                                    error);
}
