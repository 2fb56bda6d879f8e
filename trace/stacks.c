#include "trace/stacks.h"

#include "base/numbers.h"

struct location stacks_location(const struct stacks *stacks, uint32_t frame)
{
    const struct frame *at = stacks_frame(stacks, frame);
    return (struct location){names_get(&stacks->names, at->file),
                             names_get(&stacks->names, at->function), at->line};
}

uint32_t stacks_intern(struct stacks *stacks, struct text name)
{
    char *printable = make_printable(xstrndup(name.bytes, name.length));
    size_t index = names_intern(&stacks->names, text_of(printable));
    free(printable);
    return (uint32_t)index;
}

uint32_t stacks_add_frame(struct stacks *stacks, uint32_t caller, struct location location)
{
    uint32_t file = stacks_intern(stacks, location.file);
    uint32_t function = stacks_intern(stacks, location.function);
    VEC_PUSH(stacks->frames, (struct frame){caller, file, function, location.line});
    return (uint32_t)stacks->frames.count;
}

uint32_t stacks_find_or_add_frame(struct stacks *stacks, struct names *keys, struct frame frame)
{
    size_t index = names_intern(keys, (struct text){(const char *)&frame, sizeof frame});
    if (index == stacks->frames.count)
        VEC_PUSH(stacks->frames, frame);
    return (uint32_t)index + 1;
}

const struct stack_sample *stacks_of_main(const struct stacks *stacks, int64_t since, int64_t until,
                                          bool is_native)
{
    unsigned wanted = STACK_IS_MAIN | (is_native ? STACK_IS_NATIVE : 0);
    size_t next = VEC_PARTITION(sample, stacks->samples, sample->end <= until);
    while (next-- && stacks->samples.items[next].end >= since)
        if ((stacks->samples.items[next].flags & ~(unsigned)STACK_HOLDS_GIL) == wanted)
            return &stacks->samples.items[next];
    return NULL;
}

static int by_end(const void *a, const void *b)
{
    return COMPARE(((const struct stack_sample *)a)->end, ((const struct stack_sample *)b)->end);
}

void stacks_finish(struct stacks *stacks)
{
    VEC_SORT(stacks->samples, by_end);
}

void stacks_append_frames(struct stacks *stacks, const struct stacks *later)
{
    uint32_t before = (uint32_t)stacks->frames.count;
    for (uint32_t frame = 1; frame <= later->frames.count; frame++) {
        uint32_t caller = stacks_frame(later, frame)->caller;
        stacks_add_frame(stacks, caller ? caller + before : NO_FRAME,
                         stacks_location(later, frame));
    }
}

void stacks_free(struct stacks *stacks)
{
    names_free(&stacks->names);
    VEC_FREE(stacks->frames);
    VEC_FREE(stacks->samples);
}
