#include "analysis/where/where.h"

#include <math.h>

#include "analysis/steps/thresholds.h"
#include "base/stats.h"
#include "trace/code_owner.h"

/* A line, or a whole function, wherever it was called from. */
struct place {
    uint32_t frame; /* one that is in it */
    bool is_function;
    enum code_owner owner;
    struct tally tally; /* with all that it calls */
    double depth;       /* summed with the own side's time as the weight */
    uint32_t counted;   /* the last stack that was added, which may hold it twice */
};

struct places {
    const struct call_tree *tree;
    double excess, usual_time;
    VEC(struct place) list;
    size_t (*of_frame)[2]; /* by frame, less one: its line and its function */
};

static struct places places_make(const struct call_tree *tree)
{
    struct places places = {tree, .of_frame =
                                      xcalloc(tree->stacks.frames.count, sizeof *places.of_frame)};
    struct names keys = {0};
    for (uint32_t frame = 1; frame <= tree->stacks.frames.count; frame++) {
        struct frame key = *stacks_frame(&tree->stacks, frame);
        for (int is_function = 0; is_function < 2; is_function++) {
            key.caller = NO_FRAME;
            key.line = is_function ? -1 : key.line;
            size_t index = names_intern(&keys, (struct text){(const char *)&key, sizeof key});
            if (index == places.list.count)
                VEC_PUSH(places.list,
                         (struct place){
                             frame, is_function,
                             .owner = code_owner_of(stacks_location(&tree->stacks, frame).file)});
            places.of_frame[frame - 1][is_function] = index;
        }
    }
    names_free(&keys);
    return places;
}

static struct place *place_of(const struct places *places, uint32_t frame, bool is_function)
{
    return &places->list.items[places->of_frame[frame - 1][is_function]];
}

static uint32_t caller_of(const struct places *places, uint32_t frame)
{
    return stacks_frame(&places->tree->stacks, frame)->caller;
}

/* The innermost frame of a stack that is in the place, or NO_FRAME. */
static uint32_t frame_in(const struct places *places, uint32_t stack, const struct place *place)
{
    while (stack && place_of(places, stack, place->is_function) != place)
        stack = caller_of(places, stack);
    return stack;
}

/* Counts anew: all frames, or only those that were called from one place. */
static void count(struct places *places, const struct place *beneath)
{
    VEC_EACH (place, places->list)
        *place = (struct place){place->frame, place->is_function, .owner = place->owner};
    for (uint32_t stack = 1; stack <= places->tree->self.count; stack++) {
        const struct tally *self = &places->tree->self.items[stack - 1];
        if (self->time[SIDE_OWN] + self->time[SIDE_USUAL] <= 0)
            continue;
        uint32_t top = beneath ? frame_in(places, stack, beneath) : NO_FRAME;
        if (beneath && !top)
            continue;
        int depth = 0;
        for (uint32_t frame = stack; frame != top; frame = caller_of(places, frame))
            depth++;
        for (uint32_t frame = stack; frame != top; frame = caller_of(places, frame), depth--) {
            for (int is_function = 0; is_function < 2; is_function++) {
                struct place *place = place_of(places, frame, is_function);
                if (place->counted == stack)
                    continue;
                place->counted = stack;
                place->depth += depth * self->time[SIDE_OWN];
                tally_add(&place->tally, self);
            }
        }
    }
}

/* Rounded, so that equal depths compare as equal. A line lies within its function. */
static double depth_of(const struct place *place)
{
    return round(place->depth / fmax(place->tally.time[SIDE_OWN], 1)) - 0.5 * place->is_function;
}

/* Whether chance could have given the own side so many of a place's samples. */
static bool may_be_chance(const struct call_tree *tree, const struct tally *tally)
{
    const double *samples = tally->samples, *exposure = tree->exposure;
    if (tree->all.samples[SIDE_OWN] == 0)
        return false;
    if (exposure[SIDE_USUAL] <= 0)
        return samples[SIDE_OWN] < MIN_PLACE_SAMPLES;
    return samples[SIDE_OWN] < MIN_REPEATS ||
           stats_log_binomial_tail(
               (size_t)samples[SIDE_OWN], (size_t)(samples[SIDE_OWN] + samples[SIDE_USUAL]),
               exposure[SIDE_OWN] / (exposure[SIDE_OWN] + exposure[SIDE_USUAL])) >
               log(FALSE_ALARM_RATE);
}

/* If everything is slower alike, each place has its usual share of the excess, and is no cause. */
static bool stands_out(const struct places *places, const struct tally *tally)
{
    const struct tally *all = &places->tree->all;
    double excess = places->excess;
    double share = fmin(tally->time[SIDE_USUAL] / fmax(places->usual_time, 1), 1);
    double error =
        all->samples[SIDE_OWN] == 0
            ? 0
            : all->time[SIDE_OWN] *
                  sqrt(share * (1 - share) *
                       (1 / all->samples[SIDE_OWN] + 1 / fmax(all->samples[SIDE_USUAL], 1)));
    return excess > 0 && share < WHOLE_LOOP_SHARE &&
           tally_excess(tally) - share * excess >
               fmax(MIN_PLACE_SHARE * (1 - share) * excess, 2 * error) &&
           !may_be_chance(places->tree, tally);
}

/* Wrappers and a library's private functions tell the user nothing. */
static bool is_public_call(const struct places *places, const struct place *place)
{
    struct text name = stacks_location(&places->tree->stacks, place->frame).function;
    return place->is_function && place->owner != OWNER_USER && !text_starts(name, "_") &&
           !text_starts(name, "<") && !text_has(name, "wrap") && !text_has(name, "decorat") &&
           !text_is(name, "inner");
}

/* Of the places of that owner that stand out, and hold at least half as much as any. */
static const struct place *innermost_standing_out(const struct places *places,
                                                  enum code_owner owner)
{
    const struct place *best = NULL;
    double most = 0;
    for (int pass = 0; pass < 2; pass++) {
        VEC_EACH (place, places->list) {
            double excess = tally_excess(&place->tally);
            if (place->owner != owner || 2 * excess < most || !stands_out(places, &place->tally))
                continue;
            most = fmax(most, excess);
            if (pass &&
                (!best || depth_of(place) > depth_of(best) ||
                 (depth_of(place) == depth_of(best) && excess > tally_excess(&best->tally))))
                best = place;
        }
    }
    return best;
}

/* With `least` 0, one that stands out; otherwise one with that much excess. */
static const struct place *outermost_call(const struct places *places, double least)
{
    const struct place *best = NULL;
    VEC_EACH (place, places->list)
        if (is_public_call(places, place) && (!best || depth_of(place) < depth_of(best)) &&
            (least > 0 ? tally_excess(&place->tally) >= least : stands_out(places, &place->tally)))
            best = place;
    return best;
}

static const struct place *busiest_line(const struct places *places, const struct place *function)
{
    const struct place *best = NULL;
    VEC_EACH (line, places->list)
        if (!line->is_function && place_of(places, line->frame, true) == function &&
            (!best || tally_excess(&line->tally) > tally_excess(&best->tally)))
            best = line;
    return best;
}

/* The stack through a place that has the most excess. */
static uint32_t busiest_stack(const struct places *places, const struct place *place)
{
    const struct tally *self = places->tree->self.items;
    uint32_t best = NO_FRAME;
    for (uint32_t stack = 1; stack <= places->tree->self.count; stack++)
        if ((!best || tally_excess(&self[stack - 1]) > tally_excess(&self[best - 1])) &&
            frame_in(places, stack, place))
            best = stack;
    return best;
}

static void take_place(struct where *where, struct places *places, const struct place *place)
{
    const struct place *line = place->is_function ? busiest_line(places, place) : place;
    /* With nothing to compare, the function around the training loop holds everything. */
    const struct place *shown = where->is_compared ? place : line;
    where->frame = line->frame;
    where->tally = shown->tally;
    where->is_whole_function = shown->is_function;
    count(places, shown);
    const struct place *call = outermost_call(places, fmax(tally_excess(&where->tally) / 2, 1));
    where->call = call ? call->frame : NO_FRAME;
}

/* A framework may run the whole job beneath one line of the user's. */
static void take_call(struct where *where, const struct places *places, const struct place *call)
{
    uint32_t frame = frame_in(places, busiest_stack(places, call), call);
    uint32_t above = code_owner_user_frame(&where->tree.stacks, caller_of(places, frame));
    where->frame = above ? above : frame;
    where->call = above ? frame : NO_FRAME;
    where->tally = call->tally;
}

static void recognise_library(struct where *where, const struct places *places, uint32_t stack)
{
    for (uint32_t frame = stack; frame; frame = caller_of(places, frame)) {
        struct location location = stacks_location(&where->tree.stacks, frame);
        where->is_in_loader |= text_has(location.file, "torch/utils/data/");
        where->is_in_model |= text_has(location.file, "torch/nn/") ||
                              text_has(location.file, "torch/autograd/") ||
                              text_has(location.file, "torch/optim/");
        where->is_saving |= code_owner_saves(location);
    }
}

/* Not every wait for a GPU is recorded. Where the usual side's time is less short of the own side's
 * than is known, the rest is such a wait. */
static void set_scale(struct places *places, double known_excess)
{
    const struct tally *all = &places->tree->all;
    places->excess = fmax(tally_excess(all), known_excess);
    places->usual_time = fmax(all->time[SIDE_OWN] - places->excess, all->time[SIDE_USUAL] / 10);
}

struct where where_find(const struct time_side sides[BOTH_SIDES], enum threads threads,
                        double excess)
{
    struct where where = {.tree = call_tree_make(sides, threads),
                          .is_compared = sides[SIDE_USUAL].ranks.count > 0};
    const struct call_tree *tree = &where.tree;
    if (tree->exposure[SIDE_OWN] <= 0 || (where.is_compared && tree->exposure[SIDE_USUAL] <= 0))
        return where;
    struct places places = places_make(tree);
    set_scale(&places, where.is_compared ? excess : 0);
    /* Workers with less to do idle, which the tree leaves out. */
    if (threads == THREADS_WORKERS)
        places.usual_time = tree->all.time[SIDE_OWN];
    count(&places, NULL);
    const struct place *place = innermost_standing_out(&places, OWNER_USER);
    const struct place *call = place ? NULL : outermost_call(&places, 0);
    place = place || call ? place : innermost_standing_out(&places, OWNER_PACKAGE);
    if (place || call) {
        recognise_library(&where, &places, busiest_stack(&places, place ? place : call));
        (place ? take_place(&where, &places, place) : take_call(&where, &places, call));
        where.thread = threads == THREADS_WORKERS ? IN_WORKER
                       : 2 * where.tally.in_other_threads > where.tally.time[SIDE_OWN]
                           ? IN_OTHER_THREAD
                           : IN_MAIN_THREAD;
    }
    bool is_exact = tree->all.samples[SIDE_OWN] == 0 && tree->all.time[SIDE_OWN] > 0;
    where.outcome = where.frame ? WHERE_FOUND
                    : is_exact || tree->all.samples[SIDE_OWN] >= SAMPLES_TO_SHOW_SPREAD
                        ? WHERE_SPREAD
                        : WHERE_FEW_SAMPLES;
    VEC_FREE(places.list);
    free(places.of_frame);
    return where;
}

static void scale_tally(struct tally *tally, double factor)
{
    for (enum side_index side = 0; side < BOTH_SIDES; side++)
        tally->time[side] *= factor;
    tally->in_other_threads *= factor;
}

void where_scale(struct where *where, double factor)
{
    scale_tally(&where->tally, factor);
    scale_tally(&where->tree.all, factor);
    VEC_EACH (tally, where->tree.self)
        scale_tally(tally, factor);
}

void where_free(struct where *where)
{
    call_tree_free(&where->tree);
    *where = (struct where){0};
}
