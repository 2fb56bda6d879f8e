#include "analysis/where/call_tree.h"

#include <math.h>

#include "trace/code_owner.h"

#define NOT_YET UINT32_MAX

struct builder {
    struct call_tree tree;
    struct names frame_keys;
    enum threads threads;
    const struct stacks *from; /* the rank being read */
    uint32_t *merged;          /* by its frames: the tree's, or NOT_YET */
};

void tally_add(struct tally *sum, const struct tally *more)
{
    for (int side = 0; side < BOTH_SIDES; side++) {
        sum->time[side] += more->time[side];
        sum->samples[side] += more->samples[side];
    }
    sum->in_other_threads += more->in_other_threads;
}

/* To its author, a comprehension is part of the line that it is in. */
static bool is_part_of_caller(const struct stacks *stacks, uint32_t frame)
{
    const struct frame *own = stacks_frame(stacks, frame);
    struct text name = names_get(&stacks->names, own->function);
    return own->caller && stacks_frame(stacks, own->caller)->file == own->file &&
           (text_is(name, "<genexpr>") || text_has(name, "comp>"));
}

static uint32_t merge(struct builder *builder, uint32_t frame)
{
    if (builder->merged[frame] != NOT_YET)
        return builder->merged[frame];
    struct location location = stacks_location(builder->from, frame);
    if (builder->threads == THREADS_WORKERS && code_owner_starts_process(location))
        return builder->merged[frame] = NO_FRAME;
    uint32_t caller = merge(builder, stacks_frame(builder->from, frame)->caller);
    if (code_owner_is_hook(location.file) || is_part_of_caller(builder->from, frame))
        return builder->merged[frame] = caller;
    struct stacks *stacks = &builder->tree.stacks;
    struct frame own = {caller, stacks_intern(stacks, location.file),
                        stacks_intern(stacks, location.function), location.line};
    builder->merged[frame] = stacks_find_or_add_frame(stacks, &builder->frame_keys, own);
    if (builder->tree.self.count < stacks->frames.count)
        VEC_PUSH(builder->tree.self, (struct tally){0});
    return builder->merged[frame];
}

/* All threads of a process are sampled at one time. */
static const struct stack_sample *gil_holder(const struct stacks *stacks,
                                             const struct stack_sample *main)
{
    if (main->flags & (STACK_HOLDS_GIL | STACK_IS_EXACT))
        return main;
    for (size_t i = VEC_PARTITION(sample, stacks->samples, sample->end < main->end);
         i < stacks->samples.count && stacks->samples.items[i].end == main->end; i++)
        if (stacks->samples.items[i].flags == STACK_HOLDS_GIL)
            return &stacks->samples.items[i];
    return main;
}

/* A main thread's sample tells only of the moment at which it was taken. A worker's stands for all
 * that were equal. */
static double time_within(const interval_set *set, const struct stack_sample *sample)
{
    int64_t length = sample->end - sample->start;
    if (sample->flags & (STACK_IS_EXACT | STACK_OF_WORKER))
        return (double)(length -
                        intervals_uncovered(set, (struct interval){sample->start, sample->end}));
    return intervals_uncovered(set, (struct interval){sample->end, sample->end + 1})
               ? 0
               : (double)length;
}

static bool is_wanted(const struct stack_sample *sample, enum threads threads)
{
    unsigned kind = sample->flags & (STACK_IS_MAIN | STACK_OF_WORKER | STACK_IS_NATIVE);
    return kind == (threads == THREADS_MAIN ? STACK_IS_MAIN : STACK_IS_MAIN | STACK_OF_WORKER);
}

/* How many samples the rank's main thread has in a nanosecond of its steps. */
static double sample_rate(const struct side_rank *rank)
{
    double samples = 0;
    VEC_EACH (sample, rank->summary->stacks.samples)
        samples += is_wanted(sample, THREADS_MAIN) && time_within(&rank->steps, sample) > 0;
    return samples / fmax((double)intervals_length(&rank->steps), 1);
}

/* A rank's other children, such as a logger's, have nothing to do with its data. */
static bool is_loading(const struct stacks *stacks, uint32_t stack)
{
    uint32_t frame = code_owner_user_frame(stacks, stack);
    while (frame && !text_has(stacks_location(stacks, frame).file, "torch/utils/data/"))
        frame = stacks_frame(stacks, frame)->caller;
    return frame;
}

static void add_rank(struct builder *builder, enum side_index side, const struct side_rank *rank)
{
    const struct stacks *stacks = builder->from = &rank->summary->stacks;
    bool of_main = builder->threads == THREADS_MAIN;
    double rate = sample_rate(rank);
    builder->tree.exposure[side] += rate;
    builder->merged = xcalloc(stacks->frames.count + 1, sizeof *builder->merged);
    memset(builder->merged + 1, 0xff, stacks->frames.count * sizeof *builder->merged);
    VEC_EACH (sample, stacks->samples) {
        /* Workers load ahead, whatever the rank does. */
        double time = is_wanted(sample, builder->threads)
                          ? time_within(of_main ? &rank->at_issue : &rank->steps, sample)
                          : 0;
        if (time <= 0)
            continue;
        const struct stack_sample *running = of_main ? gil_holder(stacks, sample) : sample;
        uint32_t frame = merge(builder, running->frame);
        if (!frame || (!of_main && !is_loading(&builder->tree.stacks, frame)))
            continue;
        struct tally *tally = &builder->tree.self.items[frame - 1];
        tally->time[side] += time;
        tally->samples[side] += of_main ? !(sample->flags & STACK_IS_EXACT) : time * rate;
        tally->in_other_threads += side == SIDE_OWN && running != sample ? time : 0;
    }
    free(builder->merged);
}

/* The main thread's time is known exactly, so its samples only share that out. */
static void scale_to_a_step(struct call_tree *tree, enum side_index index,
                            const struct time_side *side, enum threads threads)
{
    double sampled = 0, samples = 0, known = 0, steps = (double)side->step_count;
    VEC_EACH (tally, tree->self) {
        sampled += tally->time[index];
        samples += tally->samples[index];
    }
    VEC_EACH (rank, side->ranks)
        known += (double)intervals_length(&rank->at_issue);
    if (sampled <= 0)
        return;
    double factor = (threads == THREADS_MAIN && samples > 0 ? known / sampled : 1) / steps;
    VEC_EACH (tally, tree->self) {
        tally->time[index] *= factor;
        tally->in_other_threads *= index == SIDE_OWN ? factor : 1;
    }
}

struct call_tree call_tree_make(const struct time_side sides[BOTH_SIDES], enum threads threads)
{
    struct builder builder = {.threads = threads};
    VEC_RESERVE(builder.tree.self, 1);
    for (enum side_index side = 0; side < BOTH_SIDES; side++) {
        VEC_EACH (rank, sides[side].ranks)
            add_rank(&builder, side, rank);
        scale_to_a_step(&builder.tree, side, &sides[side], threads);
        builder.tree.exposure[side] *=
            (double)sides[side].step_count / fmax((double)sides[side].ranks.count, 1);
    }
    VEC_EACH (tally, builder.tree.self)
        tally_add(&builder.tree.all, tally);
    names_free(&builder.frame_keys);
    return builder.tree;
}

void call_tree_free(struct call_tree *tree)
{
    stacks_free(&tree->stacks);
    VEC_FREE(tree->self);
}
