#include "trace/ddpt/stack_slices.h"

#include <inttypes.h>

#include "trace/code_owner.h"
#include "trace/json/json.h"

#define OUR_HOOK (-1)

static void emit(struct rank_events *events, const struct sampled_thread *thread,
                 const struct open_frame *open)
{
    struct location at = stacks_location(&events->summary->stacks, open->frame);
    struct line track = {.length = 0};
    /* As PyTorch's profiler names a Python call. */
    char *name = xformat("%.*s(%d): %.*s", (int)at.file.length, at.file.bytes, at.line,
                         (int)at.function.length, at.function.bytes);
    char *escaped = json_escape(text_of(name));
    struct trace_event event =
        rank_events_slice("python_function", open->start, thread->end - open->start);
    event.name = text_of(escaped);
    event.thread = line_add(&track, "samples of %s %" PRId32,
                            thread->flags & STACK_OF_WORKER ? "worker"
                            : thread->flags & STACK_IS_MAIN ? "main thread"
                                                            : "thread",
                            thread->id);
    rank_events_emit(events, &event);
    free(escaped);
    free(name);
}

static void close_from(struct rank_events *events, struct sampled_thread *thread, size_t depth)
{
    while (thread->open.count > depth)
        emit(events, thread, &thread->open.items[--thread->open.count]);
}

/* The user's frames, and the first of each run of a library's, innermost first. A model's stack has
 * dozens of others, which would outweigh the rest of the timeline. */
static void choose_frames(struct stack_slices *slices, const struct stacks *stacks,
                          const struct stack_sample *sample)
{
    while (slices->owners.count < stacks->frames.count) {
        struct text file = stacks_location(stacks, (uint32_t)slices->owners.count + 1).file;
        VEC_PUSH(slices->owners, code_owner_is_hook(file) ? OUR_HOOK : (int)code_owner_of(file));
    }
    open_frame_vec *shown = &slices->shown;
    bool works =
        !(sample->flags & STACK_OF_WORKER) && sample->flags & (STACK_IS_MAIN | STACK_HOLDS_GIL);
    int last = OWNER_USER;
    shown->count = 0;
    for (uint32_t frame = sample->frame; frame; frame = stacks_frame(stacks, frame)->caller) {
        int owner = slices->owners.items[frame - 1];
        if (sample->flags & STACK_OF_WORKER &&
            code_owner_starts_process(stacks_location(stacks, frame)))
            break;
        if (owner == OUR_HOOK)
            continue;
        shown->count -= owner != OWNER_USER && owner == last;
        VEC_PUSH(*shown, (struct open_frame){frame, 0});
        works |= owner == OWNER_USER || (owner == OWNER_PACKAGE && sample->flags & STACK_OF_WORKER);
        last = owner;
    }
    shown->count = works ? shown->count : 0;
}

void stack_slices_add(struct stack_slices *slices, struct rank_events *events,
                      const struct stack_sample *sample)
{
    size_t index = names_intern(
        &slices->thread_ids, (struct text){(const char *)&sample->thread, sizeof sample->thread});
    if (index == slices->threads.count)
        VEC_PUSH(slices->threads, (struct sampled_thread){sample->thread, .flags = sample->flags});
    struct sampled_thread *thread = &slices->threads.items[index];
    if (sample->end <= max64(thread->end, sample->start))
        return;
    /* Periods are rounded, so samples that follow each other may not quite touch. */
    bool follows = sample->start - thread->end < MILLISECOND;
    choose_frames(slices, &events->summary->stacks, sample);
    const open_frame_vec *shown = &slices->shown;
    size_t same = 0;
    while (follows && same < thread->open.count && same < shown->count &&
           thread->open.items[same].frame == shown->items[shown->count - 1 - same].frame)
        same++;
    close_from(events, thread, same);
    for (; same < shown->count; same++)
        VEC_PUSH(thread->open, (struct open_frame){shown->items[shown->count - 1 - same].frame,
                                                   follows ? thread->end : sample->start});
    thread->end = sample->end;
}

void stack_slices_finish(struct stack_slices *slices, struct rank_events *events)
{
    VEC_EACH (thread, slices->threads) {
        close_from(events, thread, 0);
        VEC_FREE(thread->open);
    }
    names_free(&slices->thread_ids);
    VEC_FREE(slices->threads);
    VEC_FREE(slices->shown);
    VEC_FREE(slices->owners);
}
