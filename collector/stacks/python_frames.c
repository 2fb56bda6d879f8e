#include "collector/stacks/python_frames.h"

#include <string.h>

#define AGREEING_WALKS 3
#define MOST_WALKS 8
#define FIRST_SHIM_OWNER 3 /* such frames mark where C called Python */
#define REFERENCE_TAGS 3   /* from 3.14, the low bits of a frame's code */

static uint64_t innermost_frame(struct snapshot *snapshot, const struct python_layout *layout,
                                uint64_t state)
{
    uint64_t frame = snapshot_pointer(snapshot, state + layout->thread_frame);
    bool has_cframe = layout->minor == 11 || layout->minor == 12;
    return has_cframe && frame ? snapshot_pointer(snapshot, frame + layout->cframe_frame) : frame;
}

static void reverse(raw_stack *frames)
{
    for (size_t low = 0, high = frames->count; low + 1 < high; low++, high--) {
        struct raw_frame frame = frames->items[low];
        frames->items[low] = frames->items[high - 1];
        frames->items[high - 1] = frame;
    }
}

static bool walk(struct frame_reader *reader, const struct python_runtime *runtime,
                 struct thread_trail *trail, raw_stack *frames)
{
    const struct python_layout *layout = &runtime->layout;
    struct snapshot *snapshot = &reader->snapshot;
    snapshot_begin(snapshot, runtime->pid, &trail->route);
    if (snapshot_pointer(snapshot, trail->state + layout->thread_interpreter) != trail->interpreter)
        return false;
    reader->pthread = snapshot_pointer(snapshot, trail->state + layout->thread_pthread);
    reader->tid =
        layout->thread_tid ? snapshot_pointer(snapshot, trail->state + layout->thread_tid) : 0;
    frames->count = 0;
    uint64_t frame = innermost_frame(snapshot, layout, trail->state), landmark = 0;
    for (size_t steps = 1; frame && frames->count < DEEPEST_STACK; steps++) {
        if (chain_loops(frame, steps, &landmark))
            return false;
        if (!layout->frame_owner ||
            snapshot_number(snapshot, frame + layout->frame_owner, 1) < FIRST_SHIM_OWNER) {
            struct raw_frame *raw = VEC_ADD(*frames);
            raw->code =
                snapshot_pointer(snapshot, frame + layout->frame_code) & ~(uint64_t)REFERENCE_TAGS;
            raw->instruction = snapshot_number(snapshot, frame + layout->frame_instruction,
                                               layout->code_instructions ? 8 : 4);
            raw->copy =
                layout->frame_copy ? snapshot_number(snapshot, frame + layout->frame_copy, 4) : 0;
        }
        frame = snapshot_pointer(snapshot, frame + layout->frame_caller);
    }
    reverse(frames);
    return !snapshot->failed;
}

static size_t equal_frames(const raw_stack *a, const raw_stack *b)
{
    size_t count = 0;
    while (count < a->count && count < b->count &&
           memcmp(&a->items[count], &b->items[count], sizeof *a->items) == 0)
        count++;
    return count;
}

/* Cuts `frames` to the calls that `other` is in too. The last of them may have moved on. */
static void keep_shared(raw_stack *frames, const raw_stack *other)
{
    size_t count = equal_frames(frames, other);
    frames->count = count + (count < frames->count && count < other->count &&
                             frames->items[count].code == other->items[count].code);
}

/* A frame that has returned stays in memory, and then seems to be called by whatever has taken its
 * caller's place. Dropping each such sample would hide the very code that makes many calls. */
bool frame_reader_read(struct frame_reader *reader, const struct python_runtime *runtime,
                       struct thread_trail *trail, size_t *unchanged)
{
    int agreed = 0;
    for (int walks = 0; walks < MOST_WALKS && agreed < AGREEING_WALKS; walks++) {
        if (!walk(reader, runtime, trail, agreed ? &reader->again : &reader->frames))
            continue;
        bool had_frames = reader->frames.count;
        if (agreed++)
            keep_shared(&reader->frames, &reader->again);
        *unchanged = equal_frames(&reader->frames, &trail->frames);
        if (had_frames && !reader->frames.count)
            agreed = 0;
        else if (walks == 0 && *unchanged == reader->frames.count &&
                 *unchanged == trail->frames.count)
            return true;
    }
    if (agreed < AGREEING_WALKS)
        return false;
    trail->frames.count = 0;
    VEC_EACH (frame, reader->frames)
        VEC_PUSH(trail->frames, *frame);
    return true;
}

void frame_reader_free(struct frame_reader *reader)
{
    snapshot_free(&reader->snapshot);
    VEC_FREE(reader->frames);
    VEC_FREE(reader->again);
}
