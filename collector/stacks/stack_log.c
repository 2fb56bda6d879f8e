#include "collector/stacks/stack_log.h"

#include "base/numbers.h"

#define LONGEST_QUEUE 100000

void stack_log_init(struct stack_log *log, size_t most_frames)
{
    *log = (struct stack_log){most_frames, .lock = PTHREAD_MUTEX_INITIALIZER};
}

char *function_text(const char *name, const char *file)
{
    return xformat("%.*s\n%s", (int)strcspn(name, "\n"), name, file);
}

static bool enqueue(struct stack_log *log, struct record record)
{
    pthread_mutex_lock(&log->lock);
    bool fits = record_is_definition(record.kind) || log->queue.count < LONGEST_QUEUE;
    if (fits)
        VEC_PUSH(log->queue, record);
    pthread_mutex_unlock(&log->lock);
    return fits;
}

void stack_log_note(struct stack_log *log, enum stack_note kind, char *sentence)
{
    if (log->notes & 1U << kind)
        free(sentence);
    else
        enqueue(log, (struct record){RECORD_NOTE, monotonic_ns(), .text = sentence,
                                     .text_length = strlen(sentence)});
    log->notes |= 1U << kind;
}

struct frame_key {
    uint32_t caller, function, line;
};

static struct text as_text(const struct frame_key *key)
{
    return (struct text){(const char *)key, sizeof *key};
}

/* Ids are indices plus 1, which makes NO_SUCH_NAME 0. */
static uint32_t find_frame(const struct stack_log *log, uint32_t caller,
                           const struct named_frame *frame)
{
    struct frame_key key = {caller, (uint32_t)(names_find(&log->functions, frame->function) + 1),
                            (uint32_t)frame->line};
    return (uint32_t)(names_find(&log->frames, as_text(&key)) + 1);
}

static uint32_t add_frame(struct stack_log *log, uint32_t caller, const struct named_frame *frame,
                          bool is_native, int64_t now)
{
    struct text text = frame->function;
    size_t known = names_count(&log->functions);
    struct frame_key key = {caller, (uint32_t)names_intern(&log->functions, text) + 1,
                            (uint32_t)frame->line};
    if (key.function > known)
        enqueue(log, (struct record){RECORD_FUNCTION, now, FUNCTION_FIELDS,
                                     .fields = {key.function, is_native},
                                     xstrndup(text.bytes, text.length), text.length});
    uint32_t id = (uint32_t)names_intern(&log->frames, as_text(&key)) + 1;
    enqueue(log, (struct record){RECORD_FRAME, now, FRAME_FIELDS,
                                 .fields = {id, caller, key.function, key.line}});
    return id;
}

static bool was_refused_before(struct stack_log *log, const named_stack *stack)
{
    uint64_t hash = 0;
    VEC_EACH (frame, *stack)
        hash = text_hash(frame->function, hash + (uint64_t)frame->line);
    uint32_t *slot = &log->refused[hash % COUNT_OF(log->refused)], before = *slot;
    *slot = (uint32_t)(hash >> 32);
    return *slot == before;
}

/* Start-up and compiling make many stacks that never come again, and must not crowd out those of
 * the steps, nor these the one of a hang. */
static bool has_room(struct stack_log *log, const named_stack *stack, size_t added,
                     bool stands_still)
{
    size_t count = names_count(&log->frames) + added, most = log->most_frames;
    return count <= most / 2 || (count <= most && stands_still) ||
           (count <= most - most / 8 && was_refused_before(log, stack));
}

uint32_t stack_log_define(struct stack_log *log, const named_stack *stack, bool is_native,
                          bool stands_still, int64_t now)
{
    uint32_t id = 0, next;
    size_t depth = 0;
    for (; depth < stack->count && (next = find_frame(log, id, &stack->items[depth])); depth++)
        id = next;
    if (depth < stack->count && !has_room(log, stack, stack->count - depth, stands_still)) {
        stack_log_note(log, NOTE_TABLE_FULL,
                       xformat("the job has had %zu distinct stack frames, so from now on rare "
                               "stacks lose their innermost frames.",
                               names_count(&log->frames)));
        return id;
    }
    for (; depth < stack->count; depth++)
        id = add_frame(log, id, &stack->items[depth], is_native, now);
    return id;
}

void stack_log_sample(struct stack_log *log, uint32_t frame, int64_t thread, unsigned flags,
                      int64_t start, int64_t end)
{
    struct record sample = {RECORD_STACK, end, STACK_FIELDS,
                            .fields = {frame, thread, flags, (end - start) / MICROSECOND}};
    if (frame && !enqueue(log, sample))
        stack_log_note(log, NOTE_QUEUE_FULL,
                       xstrdup("stack samples were lost while the recorder could not write."));
}

void stack_log_collect(struct stack_log *log, void (*accept)(void *context, struct record *record),
                       void *context)
{
    pthread_mutex_lock(&log->lock);
    record_vec records = log->queue;
    log->queue = (record_vec){0};
    pthread_mutex_unlock(&log->lock);
    VEC_EACH (record, records) {
        accept(context, record);
        free((char *)record->text);
    }
    VEC_FREE(records);
}

void stack_log_free(struct stack_log *log)
{
    VEC_EACH (record, log->queue)
        free((char *)record->text);
    VEC_FREE(log->queue);
    names_free(&log->functions);
    names_free(&log->frames);
}
