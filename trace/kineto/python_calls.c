#include "trace/kineto/python_calls.h"

#include "trace/json/json.h"

/* Most calls are briefer. Their time stays with their callers, which is all that is ever named. */
#define SHORTEST_CALL (50 * MICROSECOND)
#define BUILT_IN "<built-in "

void python_calls_add(struct python_calls *calls, const struct trace_event *event)
{
    if (event->role == ROLE_STEP)
        calls->track = event->track;
    else if (event->duration >= SHORTEST_CALL && event->start > 0 &&
             stacks_is_python_call(event->name))
        VEC_PUSH(calls->list,
                 (struct python_call){event->start, event->start + event->duration, event->track,
                                      names_intern(&calls->names, event->name)});
}

/* "train.py(12): main", where the line is the function's first; or "<built-in method add of ...>"
 */
static struct frame parse_name(struct stacks *stacks, struct text escaped)
{
    char *name = json_unescape(escaped), *end = strstr(name, "): ");
    char *open = end ? memrchr(name, '(', (size_t)(end - name)) : NULL;
    struct location at = {text_of(""), .function = text_of(name)};
    if (open) {
        int64_t line = text_to_int((struct text){open + 1, (size_t)(end - open - 1)});
        at = (struct location){{name, (size_t)(open - name)},
                               text_of(end + strlen("): ")),
                               (int)min64(max64(line, 0), INT32_MAX)};
    } else if (text_starts(at.function, BUILT_IN) && (end = strchr(name + strlen(BUILT_IN), ' '))) {
        at.function = (struct text){end + 1, strcspn(end + 1, " >")};
    }
    struct frame frame = {.file = stacks_intern(stacks, at.file), .line = at.line};
    frame.function = stacks_intern(stacks, at.function);
    free(name);
    return frame;
}

static int callers_first(const void *a, const void *b)
{
    const struct python_call *left = a, *right = b;
    return left->start != right->start ? COMPARE(left->start, right->start)
                                       : COMPARE(right->end, left->end);
}

static void advance(struct python_calls *calls, struct stacks *stacks, int64_t until)
{
    for (; calls->open.count; calls->open.count--) {
        const struct stack_sample *top = &VEC_LAST(calls->open);
        int64_t end = min64(top->end, until);
        if (end > calls->time)
            VEC_PUSH(stacks->samples,
                     (struct stack_sample){calls->time, end, top->frame,
                                           .flags = STACK_IS_MAIN | STACK_IS_EXACT});
        calls->time = max64(calls->time, end);
        if (top->end > until)
            break;
    }
    calls->time = until;
}

static void enter(struct python_calls *calls, struct stacks *stacks, const struct python_call *call)
{
    advance(calls, stacks, call->start);
    struct frame frame = calls->functions[call->name];
    frame.caller = calls->open.count ? VEC_LAST(calls->open).frame : NO_FRAME;
    int64_t end = calls->open.count ? min64(call->end, VEC_LAST(calls->open).end) : call->end;
    if (calls->open.count < MAX_STACK_DEPTH)
        VEC_PUSH(calls->open, (struct stack_sample){.end = end,
                                                    .frame = stacks_find_or_add_frame(
                                                        stacks, &calls->frame_keys, frame)});
}

void python_calls_make_stacks(struct python_calls *calls, const struct stretch *stretch,
                              struct stacks *stacks)
{
    if (!calls->functions) {
        calls->functions = xcalloc(names_count(&calls->names), sizeof *calls->functions);
        for (size_t name = 0; name < names_count(&calls->names); name++)
            calls->functions[name] = parse_name(stacks, names_get(&calls->names, name));
    }
    VEC_SORT(calls->list, callers_first);
    VEC_EACH (call, calls->list) {
        /* The thread that starts the profiler is the first to be traced. */
        calls->track = calls->track ? calls->track : call->track;
        if (call->track == calls->track && stretch_owns(stretch, call->start))
            enter(calls, stacks, call);
    }
    if (stretch_is_last(stretch))
        advance(calls, stacks, INT64_MAX);
}

void python_calls_free(struct python_calls *calls)
{
    names_free(&calls->names);
    names_free(&calls->frame_keys);
    VEC_FREE(calls->list);
    VEC_FREE(calls->open);
    free(calls->functions);
}
