#include "trace/kineto/python_calls.h"

#include "trace/json/json.h"

/* Most calls are briefer. Their time stays with their callers, which is all that is ever named. */
#define SHORTEST_CALL (50 * MICROSECOND)
#define BUILT_IN "<built-in "

void python_calls_add(struct python_calls *calls, const struct trace_event *event)
{
    if (event->role == ROLE_STEP)
        calls->step_track = event->track;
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

struct walk {
    struct stacks *stacks;
    VEC(struct stack_sample) open; /* outermost first; only `end` and `frame` are set */
    int64_t time;
};

static void advance(struct walk *walk, int64_t until)
{
    for (; walk->open.count; walk->open.count--) {
        const struct stack_sample *top = &VEC_LAST(walk->open);
        int64_t end = min64(top->end, until);
        if (end > walk->time)
            VEC_PUSH(walk->stacks->samples,
                     (struct stack_sample){walk->time, end, top->frame,
                                           .flags = STACK_IS_MAIN | STACK_IS_EXACT});
        walk->time = max64(walk->time, end);
        if (top->end > until)
            break;
    }
    walk->time = until;
}

void python_calls_make_stacks(struct python_calls *calls, struct stacks *stacks)
{
    if (calls->list.count == 0)
        return;
    VEC_SORT(calls->list, callers_first);
    /* The thread that starts the profiler is the first to be traced. */
    uint64_t track = calls->step_track ? calls->step_track : calls->list.items->track;
    struct frame *functions = xcalloc(names_count(&calls->names), sizeof *functions);
    for (size_t name = 0; name < names_count(&calls->names); name++)
        functions[name] = parse_name(stacks, names_get(&calls->names, name));
    struct walk walk = {.stacks = stacks};
    struct names keys = {0};
    VEC_EACH (call, calls->list) {
        if (call->track != track)
            continue;
        advance(&walk, call->start);
        struct frame frame = functions[call->name];
        frame.caller = walk.open.count ? VEC_LAST(walk.open).frame : NO_FRAME;
        int64_t end = walk.open.count ? min64(call->end, VEC_LAST(walk.open).end) : call->end;
        if (walk.open.count < MAX_STACK_DEPTH)
            VEC_PUSH(walk.open,
                     (struct stack_sample){
                         .end = end, .frame = stacks_find_or_add_frame(stacks, &keys, frame)});
    }
    advance(&walk, INT64_MAX);
    names_free(&keys);
    VEC_FREE(walk.open);
    free(functions);
}

void python_calls_free(struct python_calls *calls)
{
    names_free(&calls->names);
    VEC_FREE(calls->list);
}
